"""Opening what earlier releases stored. The rest of the code knows only the present format.

A stored JSON file names its format. It is upgraded as it is read, one format at a time, and stays
on disk as it was until a resumed run writes it again.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from gnnformer.errors import InputError

FORMAT = 2

Data = dict[str, Any]


def _manifest_from_1(data: Data) -> Data:
    """Early runs kept their ten best finalists whatever their scores, and raw edge weights."""
    return {"val_nodes": None, "edge_unit": 1.0, **data, "calibrated": False}


# By file name and the format that a step starts from. A file without a step did not change.
_STEPS: dict[tuple[str, int], Callable[[Data], Data]] = {
    ("run.json", 1): _manifest_from_1,
}


def upgrade(file: Path, data: Data) -> Data:
    """Bring the content of `file` to the present format. One without a format is left as it is."""
    if type(stored := data.get("format")) is not int or stored < 1:
        return data
    if stored > FORMAT:
        raise InputError(
            f"{file} has format {stored}, and this release reads up to {FORMAT}. "
            "Upgrade gnnformer-nas."
        )
    for version in range(stored, FORMAT):
        data = _STEPS.get((file.name, version), dict)(data)
    return data | {"format": FORMAT}
