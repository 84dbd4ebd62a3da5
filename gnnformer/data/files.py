"""Opening a file that may be compressed."""

import bz2
import contextlib
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from gnnformer.data.limits import check_limit
from gnnformer.errors import InputError


def _open_zip(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files. Unpack it and name one of them.")
        return archive.open(names[0])


_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
}


def unpacked_name(path: Path) -> Path:
    """The path without its compression suffix."""
    return path.with_suffix("") if path.suffix.lower() in _OPENERS else path


@contextlib.contextmanager
def open_unpacked(path: Path) -> Iterator[IO[bytes]]:
    """Open a file for its bytes. Damage found while reading it is an `InputError`."""
    try:
        with _OPENERS.get(path.suffix.lower(), lambda path: path.open("rb"))(path) as stream:
            yield stream
    except PermissionError:
        raise InputError(f"{path} cannot be read. Check its permissions.") from None
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is cut short or damaged ({error}). Copy or save it again."
        ) from None


def read_unpacked(path: Path, limit: int) -> bytearray:
    check_limit(path, path.stat().st_size, limit, "bytes")
    content = bytearray()
    with open_unpacked(path) as stream:
        while chunk := stream.read(2**24):
            content += chunk
            check_limit(path, len(content), limit, "bytes")
    return content
