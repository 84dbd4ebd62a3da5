"""The columns of a table that hold a split."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gnnformer.data.features.cells import BOOLEANS, without_gaps
from gnnformer.data.source import GraphSource
from gnnformer.data.table import Column, Table, factorize, listed, plain_name, positions, sample
from gnnformer.data.targets.given_splits import PART_NAMES, PART_PATTERN, PARTS, splits_from_masks
from gnnformer.errors import InputError
from gnnformer.graph import Split

_FLAG_NAME = re.compile(
    rf"(?P<before>|is|in|mask|split){PART_PATTERN}(?P<after>(|masks?|set|split)\d*)"
)


def read_splits(
    table: Table, names: list[str], labels: NDArray[np.int64], source: GraphSource, notes: list[str]
) -> tuple[list[str], tuple[Split, ...]]:
    """Read columns that say train, val or test, or else a true-or-false column for each part.

    Returns:
        The columns that hold a split, and the splits.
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
    taken, splits = list(dict.fromkeys(taken)), splits_from_masks(table.where, masks, labels, notes)
    if splits and not columns:
        notes.append(f"Took the splits from {listed(taken)}.")
    return taken, splits


def _flag_columns(table: Table, names: list[str]) -> list[dict[str, str]]:
    """For each split, the column of each part. A split's columns are named on one pattern."""
    by_pattern: dict[tuple[str, str], dict[str, str]] = {}
    for name in names:
        if match := _FLAG_NAME.fullmatch(plain_name(name)):
            split = by_pattern.setdefault((match["before"], match["after"]), {})
            split.setdefault(PART_NAMES[match["part"]], name)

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
    return set(_truths(table, name).drop_null().unique().to_pylist()) <= BOOLEANS.keys()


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
    tally = {each["values"]: each["counts"] for each in pc.value_counts(sample(cells)).to_pylist()}
    if len(tally) > 20:
        return False
    parts = Counter[str | None]()
    for text, count in tally.items():
        parts[PART_NAMES.get(plain_name(text))] += count
    return bool(parts["train"] and (parts["val"] or parts["test"])) and (
        parts[None] < 0.1 * parts.total()
    )


def _parts(table: Table, name: str) -> NDArray[np.int8]:
    """Each node's position in `PARTS`, or -1."""
    codes, distinct = factorize(table.text(name))
    lookup = np.full(len(distinct) + 1, -1, np.int8)
    for code, text in enumerate(distinct.to_pylist()):
        part = PART_NAMES.get(plain_name(text))
        if part is None:
            raise InputError(
                f"{table.at(int((codes == code).argmax()), name)}: {text!r} is not a part of a "
                "split. Write train, val or test, or leave the cell empty."
            )
        lookup[code] = PARTS.index(part) if part else -1
    return lookup[codes]
