"""The splits that come with a graph."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gnnformer.data.cells import BOOLEANS, without_gaps
from gnnformer.data.source import GraphSource
from gnnformer.data.table import Column, Table, factorize, plain_name, positions, sample, values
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
_PART = "(?P<part>" + "|".join(name for name, part in _PART_NAMES.items() if part) + ")"
_FLAG_NAME = re.compile(rf"(?P<before>|is|in|mask|split){_PART}(?P<after>(|masks?|set|split)\d*)")
_ARRAY_NAME = re.compile(rf"(idx|mask|){_PART}(masks?|idx|index|indices|ids?|nodes|)")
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


def named_masks(
    where: str, names: Iterable[str], read: Callable[[str], NDArray[Any]], nodes: int
) -> dict[str, NDArray[Any]]:
    """Find each part's mask among named arrays, such as `train_mask`, `valid_idx` or `idx_test`.

    An array may be a mask, or may list the part's nodes by number.
    """
    found: dict[str, str] = {}
    for name in sorted(names, key=lambda name: ("mask" not in name, -len(name))):
        if match := _ARRAY_NAME.fullmatch(plain_name(name)):
            found.setdefault(_PART_NAMES[match["part"]], name)
    if len(found) == 1 and plain_name(*found.values()) in _PART_NAMES:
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


def read_masks(
    table: Table, names: list[str], source: GraphSource
) -> tuple[list[str], dict[str, NDArray[Any]]]:
    """Read columns that say train, val or test, or else a true-or-false column for each part.

    Returns:
        The columns that hold a split, and each part's mask.
    """
    kept = {table.lookup(column) for column in source.keep}
    names = [name for name in names if name not in kept]
    columns = [table.find(column, "--split-column") for column in source.split_column]
    found = [name for name in names if _holds_parts(table, name)]
    flags = _flag_columns(table, names)
    # Split columns that are not used as such are still no features.
    taken = [*columns, *found, *(name for split in flags for name in split.values())]
    masks: dict[str, NDArray[Any]] = {}
    if columns or found:
        parts = np.stack([_parts(table, name) for name in columns or found])
        masks = {part: parts == i for i, part in enumerate(PARTS)}
    elif flags:
        for part in PARTS:
            masks[part] = np.stack([_flags(table, split.get(part)) for split in flags])
    return list(dict.fromkeys(taken)), masks


def _flag_columns(table: Table, names: list[str]) -> list[dict[str, str]]:
    """For each split, the column of each part. A split's columns are named on one pattern."""
    by_pattern: dict[tuple[str, str], dict[str, str]] = {}
    for name in names:
        if match := _FLAG_NAME.fullmatch(plain_name(name)):
            split = by_pattern.setdefault((match["before"], match["after"]), {})
            split.setdefault(_PART_NAMES[match["part"]], name)

    def is_split(pattern: str, split: dict[str, str]) -> bool:
        if "train" not in split or "mask" in pattern:
            return "train" in split
        # `is_training` alone, or `train` beside `test` on the same rows, describes the nodes.
        if len(split) == 1 or not all(_is_boolean(table, name) for name in split.values()):
            return False
        overlap = np.sum([_flags(table, name) for name in split.values()], axis=0) > 1
        return len(split) == len(PARTS) or not overlap.any()

    return [split for pattern, split in by_pattern.items() if is_split("".join(pattern), split)]


def _truths(table: Table, name: str) -> Column:
    """A column's cells, spelled as the keys of `BOOLEANS` are."""
    return pc.replace_substring_regex(without_gaps(table.text(name)), r"[.,]0+$", "")


def _is_boolean(table: Table, name: str) -> bool:
    return set(values(_truths(table, name).drop_null().unique())) <= BOOLEANS.keys()


def _flags(table: Table, name: str | None) -> NDArray[np.bool_]:
    if name is None:
        return np.zeros(len(table), bool)
    if not _is_boolean(table, name):
        raise InputError(f"{table.where}: the column {name!r} must hold true or false.")
    return positions(_truths(table, name), [word for word in BOOLEANS if BOOLEANS[word]]) >= 0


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
