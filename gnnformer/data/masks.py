"""The splits that come with a graph."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gnnformer.data.cells import Spelling, parse_numbers
from gnnformer.data.source import GraphSource
from gnnformer.data.table import Table, factorize, plain_name, sample, values
from gnnformer.errors import InputError
from gnnformer.graph import UNLABELLED, Split

PARTS = ("train", "val", "test")
_PART_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "dev"], "val"),
    **dict.fromkeys(["test", "testing", "holdout"], "test"),
    **dict.fromkeys(["", "na", "nan", "null", "none", "unused", "predict"], ""),
    **dict.fromkeys(["unlabelled", "unlabeled"], ""),
}
_VALIDATION_SHARE = 0.25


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
            val, carved = _carve(train, labels), True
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


def _carve(train: NDArray[np.int64], labels: NDArray[np.int64]) -> NDArray[np.int64]:
    """Take the same share of each class, leaving every class a training node."""
    shuffled = np.random.default_rng(0).permutation(train)
    by_class = [shuffled[labels[shuffled] == label] for label in np.unique(labels[train])]
    taken = [nodes[: int(len(nodes) * _VALIDATION_SHARE + 0.5)] for nodes in by_class]
    return np.sort(np.concatenate([train[:0], *taken]))


def read_masks(
    table: Table, names: list[str], source: GraphSource, spelling: Spelling
) -> tuple[list[str], dict[str, NDArray[Any]]]:
    """Read columns of train, val and test, or else columns such as train_mask."""
    columns = [table.find(column, "--split-column") for column in source.split_column]
    found = [name for name in names if _holds_parts(table, name)]
    flags = {}
    for name in names:
        match = re.fullmatch(r"is(.+)|(.+?)masks?", plain_name(name))
        if match and (part := _PART_NAMES.get(match[1] or match[2])):
            flags[part] = name
    flags = flags if "train" in flags else {}
    # Split columns that are not used as such are still no features.
    taken = list(dict.fromkeys([*columns, *found, *flags.values()]))
    if columns or found:
        parts = np.stack([_parts(table, name) for name in columns or found])
        return taken, {part: parts == i for i, part in enumerate(PARTS)}
    masks = {}
    for part, name in flags.items():
        if (numbers := parse_numbers(table, name, spelling)) is None:
            raise InputError(f"{table.where}: the column {name!r} must hold true or false.")
        masks[part] = np.nan_to_num(numbers)
    return taken, masks


def _holds_parts(table: Table, name: str) -> bool:
    cells = table.columns[name]
    if not pa.types.is_string(cells.type):
        return False
    tally = pc.value_counts(sample(cells))
    if len(tally) > 20:
        return False
    parts = Counter[str | None]()
    for entry in values(tally):
        parts[_PART_NAMES.get(plain_name(entry["values"]))] += entry["counts"]
    return bool(parts["train"] and (parts["val"] or parts["test"])) and (
        parts[None] < 0.1 * parts.total()
    )


def _parts(table: Table, name: str) -> NDArray[np.int8]:
    """Each node's position in `PARTS`, or -1."""
    codes, distinct = factorize(table.text(name))
    lookup = np.full(len(distinct) + 1, -1, np.int8)
    for code, text in enumerate(values(distinct)):
        part = _PART_NAMES.get(plain_name(text))
        if part is None:
            raise InputError(
                f"{table.at(int((codes == code).argmax()), name)}: {text!r} is not a part of a "
                "split. Write train, val or test, or leave the cell empty."
            )
        lookup[code] = PARTS.index(part) if part else -1
    return lookup[codes]
