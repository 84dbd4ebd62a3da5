"""Reading stored records, and telling a damaged one from one that a newer release wrote."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from gnnformer.errors import InputError
from gnnformer.record import Record
from nas.storage.migrations import upgrade

R = TypeVar("R", bound=Record)

# pydantic's names for a key and for a choice that this release does not know.
_UNKNOWN = ("extra_forbidden", "literal_error")


def read_record(file: Path, kind: type[R]) -> R | None:
    """The record in `file`, or None if it is damaged.

    Raises:
        InputError: If it has a later format, or a key or a choice that this release lacks.
    """
    try:
        data = json.loads(file.read_bytes())
    except (ValueError, RecursionError):
        return None
    try:
        return kind.model_validate(upgrade(file, data) if isinstance(data, dict) else data)
    except ValidationError as error:
        for fault in error.errors():
            if fault["type"] in _UNKNOWN:
                field = ".".join(map(str, fault["loc"]))
                raise InputError(
                    f"{file} holds something that this release does not know, at {field!r}. "
                    "Upgrade gnnformer-nas."
                ) from None
        return None


def read_batches(folder: Path, kind: type[R]) -> tuple[dict[str, R], list[str]]:
    """The sound records in a folder's `batches/` by name, and the names of the damaged ones."""
    files = sorted(folder.glob("batches/[!.]*.json"))  # macOS leaves `._` files on other disks
    read = {file.stem: read_record(file, kind) for file in files}
    sound = {name: record for name, record in read.items() if record is not None}
    return sound, [name for name in read if name not in sound]


def batch_path(folder: Path, name: str) -> Path:
    return folder / "batches" / f"{name}.json"


def set_aside(folder: Path, name: str) -> None:
    """Keep a damaged record under a name that is no longer read."""
    file = batch_path(folder, name)
    file.replace(file.with_suffix(".damaged"))


def lost_records(folder: Path, names: list[str], cure: str) -> InputError:
    """The error for records that are missing or damaged."""
    others = f", as are {len(names) - 1} more" if len(names) > 1 else ""
    return InputError(f"{batch_path(folder, names[0])} is missing or damaged{others}. {cure}")
