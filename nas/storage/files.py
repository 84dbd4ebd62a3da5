"""Writing a file so that a reader sees the old one or the new one, whatever happens."""

import os
from contextlib import suppress
from pathlib import Path

from gnnformer.errors import InputError

PARTIAL = ".partial"


class WriteError(InputError):
    """A full disk, or a folder that may not be written."""


def write_atomically(path: Path, content: bytes | str) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        with suppress(OSError):
            partial.unlink()
