"""Claiming a folder, and writing a file so that a reader sees the old one or the new one."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from gnnformer.errors import InputError

PARTIAL, _LOCK = ".partial", ".lock"
# What Tune and Optuna leave, for those who watch a run.
TUNE, STUDY = "tune", "study.log"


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


def new_folder(graph_name: str) -> Path:
    """Claim a fresh folder under `runs/`, even if another search starts in the same second."""
    stem = re.sub(r"[^\w-]+", "-", graph_name).strip("-")[:60] or "graph"
    stem += time.strftime("-%Y%m%d-%H%M%S")
    for number in count(1):
        path = Path("runs", stem if number == 1 else f"{stem}-{number}")
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return path


def require_free(path: Path) -> None:
    """Refuse a folder that holds more than the leavings of a run that never began."""
    if (path / "run.json").exists() or (path / "experiment.json").exists():
        raise InputError(f"{path} already holds a run. Choose another --out, or --resume it.")
    if path.exists() and not (
        path.is_dir() and all(f.name == _LOCK or f.suffix == PARTIAL for f in path.iterdir())
    ):
        raise InputError(f"{path} exists and is not an empty folder. Choose another --out.")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a run folder. The system frees the lock when the process ends, however it ends."""
    try:
        lock = FileLock(path / _LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another process is running {path}. Wait for it, or stop it.") from None
    with lock:
        for leftover in path.glob(f"**/.*{PARTIAL}"):
            leftover.unlink()
        yield
