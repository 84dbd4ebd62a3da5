"""The splits that come with a graph."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gnnformer.data.splits import carve_validation
from gnnformer.errors import InputError
from gnnformer.graph import UNLABELLED, Split

PARTS = ("train", "val", "test")
PART_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "dev"], "val"),
    **dict.fromkeys(["test", "testing", "holdout"], "test"),
    **dict.fromkeys(["", "na", "nan", "null", "none", "unused", "predict"], ""),
    **dict.fromkeys(["unlabelled", "unlabeled"], ""),
}
PART_PATTERN = "(?P<part>" + "|".join(name for name, part in PART_NAMES.items() if part) + ")"
_ARRAY_NAME = re.compile(rf"(idx|mask|){PART_PATTERN}(masks?|idx|index|indices|ids?|nodes|)")


def splits_from_masks(
    where: str, masks: dict[str, NDArray[Any]], labels: NDArray[np.int64], notes: list[str]
) -> tuple[Split, ...]:
    """Make splits from each part's mask: of shape (nodes,), (splits, nodes) or (nodes, splits)."""
    if not masks:
        return ()
    rows = [_rows(where, part, masks.get(part), len(labels)) for part in PARTS]
    if len({len(part) for part in rows} - {1}) > 1:
        raise InputError(f"{where}: the train, val and test masks must hold equally many splits.")
    splits, carved = [], False
    for number, parts in enumerate(zip(*np.broadcast_arrays(*rows), strict=True), 1):
        if shared := np.count_nonzero(np.sum(parts, axis=0) > 1):
            raise InputError(
                f"{where}: split {number} has {shared:,} nodes in more than one of train, val "
                "and test. Put each node in one part."
            )
        train, val, test = (np.flatnonzero(part & (labels != UNLABELLED)) for part in parts)
        if not len(val):
            val, carved = carve_validation(train, labels), True
            train = np.setdiff1d(train, val)
        if not len(train) or not len(val):
            raise InputError(
                f"{where}: split {number} has too few labelled training nodes. "
                "Mark more labelled nodes as train."
            )
        splits.append(Split(train=train, val=val, test=test))
    if carved:
        notes.append("No validation nodes were given, so a quarter of the training nodes serve.")
    return tuple(splits)


def _rows(where: str, part: str, mask: NDArray[Any] | None, nodes: int) -> NDArray[np.bool_]:
    if mask is None:
        return np.zeros((1, nodes), bool)
    rows = np.atleast_2d(mask)
    rows = rows if rows.shape[-1] == nodes else rows.T
    if rows.ndim != 2 or rows.shape[1] != nodes or not np.isin(rows, (0, 1)).all():
        raise InputError(
            f"{where}: the {part} mask has shape {mask.shape} and type {mask.dtype}. "
            f"It needs a true or false for each of the {nodes:,} nodes."
        )
    return rows.astype(bool)


def named_masks(
    where: str, names: Iterable[str], read: Callable[[str], NDArray[Any]], nodes: int
) -> dict[str, NDArray[Any]]:
    """Find each part's mask among named arrays, such as `train_mask`, `valid_idx` or `idx_test`.

    An array may be a mask, or may list the part's nodes by number.
    """
    found: dict[str, str] = {}
    for name in sorted(names, key=lambda name: ("mask" not in name, -len(name))):
        if match := _ARRAY_NAME.fullmatch(_letters(name)):
            found.setdefault(PART_NAMES[match["part"]], name)
    if len(found) == 1 and _letters(*found.values()) in PART_NAMES:
        return {}  # a lone `val` or `test` is something else
    masks: dict[str, NDArray[Any]] = {}
    for part, name in found.items():
        array = read(name)
        is_mask = array.dtype == bool or (nodes in array.shape and np.isin(array, (0, 1)).all())
        if is_mask or "mask" in name:
            masks[part] = array
            continue
        rows = np.atleast_2d(array.T if array.shape[1:] == (1,) else array)
        numbered = rows.dtype.kind in "iu" and ((rows >= 0) & (rows < nodes)).all()
        if rows.ndim != 2 or (rows.size and not numbered):
            raise InputError(
                f"{where}: {name} has shape {array.shape} and type {array.dtype}. It needs a true "
                f"or false for each of the {nodes:,} nodes, or node numbers from 0."
            )
        masks[part] = np.zeros((len(rows), nodes), bool)
        np.put_along_axis(masks[part], rows.astype(np.int64), True, axis=1)
    return masks


def _letters(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())
