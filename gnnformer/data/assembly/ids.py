"""Node ids: finding them among each other, and saying why two sets of them do not match."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gnnformer.data.table import (
    WHOLE_DECIMAL,
    Column,
    Table,
    mask,
    plain_name,
    positions,
    sample,
    share,
)

ID_NAMES = ("id", "nodeid", "node", "vertexid", "vertex")  # without letter case or punctuation
NEO4J_ID = re.compile(r":ID(\(.*\))?$")  # as in personId:ID(Person)

# How an id gets rewritten on its way through a spreadsheet or a data frame.
_REWRITES: dict[str, Callable[[Column], Column]] = {
    "letter case": pc.utf8_lower,
    "a decimal part, as in 7,00 and 7": lambda ids: pc.replace_substring_regex(ids, "[.,]0+$", ""),
    "leading zeros, as in 007 and 7": lambda ids: pc.utf8_ltrim(ids, "0"),
    "a prefix, as in n7 and 7": lambda ids: pc.replace_substring_regex(ids, r"^\D+(\d)", r"\1"),
}


def named_ids(table: Table) -> list[str]:
    """The columns whose names say that they hold ids, the likeliest first."""
    usual = [name for wanted in ID_NAMES for name in table.columns if plain_name(name) == wanted]
    return list(dict.fromkeys([*filter(NEO4J_ID.search, table.columns), *usual]))


def distinct_share(cells: Column) -> float:
    """About what share of the cells differ from each other. Lists and mostly gaps count as none."""
    if pa.types.is_list(cells.type) or cells.null_count > len(cells) / 2:
        return 0
    some = sample(cells)
    return len(some.unique()) / max(1, len(some))


def as_integers(cells: Column) -> Column:
    """Write 7.0 and 7.3e+01 as 7 and 73: NumPy and pandas write whole numbers so."""
    decimal = pc.match_substring_regex(cells, WHOLE_DECIMAL)
    if not pc.any(decimal).as_py():
        return cells
    numbers = pc.if_else(decimal, cells, None).cast(pa.float64())
    exact = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), 2.0**53))
    return pc.coalesce(pc.if_else(exact, numbers, None).cast(pa.int64()).cast(pa.string()), cells)


def overlap(ends: Column, ids: Column) -> float:
    """The share of a few `ends` that are among `ids`. Only the ends are hashed."""
    ends = as_integers(ends)
    ids = as_integers(ids) if share(sample(ids), WHOLE_DECIMAL) else ids
    found = ids.filter(pc.is_in(ids, ends.unique())).unique()
    return pc.mean(pc.is_in(ends, found)).as_py() or 0.0


def locator(ids: Column) -> Callable[[Column], NDArray[np.int32]]:
    """Make the function that finds each of many ends' position among distinct `ids`, or -1."""
    numbers = _plain_integers(ids)
    table = None
    # Most large graphs number their nodes, and an array is ten times quicker than a hash table.
    if numbers is not None and numbers.max() < 20 * len(numbers):
        table = np.full(numbers.max() + 2, -1, np.int32)
        table[numbers] = np.arange(len(numbers))

    def locate(ends: Column) -> NDArray[np.int32]:
        found, done = np.empty(len(ends), np.int32), 0
        for chunk in ends.chunks:  # each fits the cache
            if table is None or (wanted := _plain_integers(chunk)) is None:
                found[done:] = _look_up(ends[done:], ids)
                break
            table.take(wanted, mode="clip", out=found[done : done + len(chunk)])
            done += len(chunk)
        return found

    return locate


def _look_up(ends: Column, ids: Column) -> NDArray[np.int32]:
    """Find each end as it is written, or else as the same whole number."""
    found = positions(ends, ids.combine_chunks())
    if len(lost := np.flatnonzero(found < 0)):
        found = found.copy()
        found[lost] = positions(as_integers(ends.take(lost)), as_integers(ids).combine_chunks())
    return found


def are_distinct(ids: Column) -> bool:
    """Whether every cell is filled and differs from the others."""
    if (numbers := _plain_integers(ids)) is not None:  # sorting these beats hashing text
        return bool(np.diff(np.sort(numbers)).all())
    return not ids.null_count and len(ids.unique()) == len(ids)


def _plain_integers(cells: Column) -> NDArray[np.int32] | None:
    """The cells as integers, if that loses nothing: 7 is one, but 007 and +7 are not."""
    if cells.null_count or not pc.all(pc.ascii_is_decimal(cells)).as_py():
        return None
    lengths = pc.binary_length(cells)
    if (longest := pc.max(lengths).as_py()) > 9:
        return None
    numbers = cells.cast(pa.int32()).to_numpy()
    # Any leading zero makes the text longer than the numbers' digits.
    digits = len(numbers) + sum(np.count_nonzero(numbers >= 10**k) for k in range(1, longest))
    return numbers if digits == pc.sum(lengths).as_py() else None


def rewritten(ends: Column, ids: Column) -> str | None:
    """The difference of spelling that keeps `ends` from matching `ids`, if that is the cause."""
    ends = sample(ends)
    before = overlap(ends, ids)
    for cause, rewrite in _REWRITES.items():
        if overlap(rewrite(ends), rewrite(ids)) > max(0.5, before + 0.2):
            return f"The two files' ids differ in {cause}. Write them alike: ids are exact text."
    return None


def shifted(ends: Column, ids: Column) -> str | None:
    """Say so if `ends` fit `ids` once each is moved by one, and do not fit as they are."""
    ends, ids = as_integers(ends.drop_null().unique()), as_integers(ids.drop_null())
    if not len(ids):
        return None
    prefix = re.sub(r"\d+$", "", ids[0].as_py())  # as in n0, n1, ...
    have, want = _numbers(ids, prefix), _numbers(ends, prefix)
    if len(have) < 0.9 * len(ids) or len(want) < max(1, 0.5 * len(ends)):
        return None
    want = want[(want >= have[0] - 2) & (want <= have[-1] + 2)]  # far strays say nothing
    lost = np.count_nonzero(~np.isin(want, have))
    few_unnamed = np.isin(have, want).mean() >= 0.95
    for shift, near, far in ((1, have[0], have[-1]), (-1, have[-1], have[0])) if lost else ():
        moved = want - shift
        still_lost = np.count_nonzero(~np.isin(moved, have))
        same_range = (moved[0], moved[-1]) == (have[0], have[-1])
        # With nodes missing as well, the mark of a shift is that it skips the id at one extreme.
        skips = few_unnamed and near not in want and far + shift in want and still_lost < lost
        if still_lost <= lost / 10 or same_range or skips:
            return (
                f"They are shifted by one: these run from {want[0]} to {want[-1]}, and the ids "
                f"from {have[0]} to {have[-1]}. Does one file count from 0 and the other from 1? "
                f"If so, {'subtract 1 from' if shift > 0 else 'add 1 to'} each of these. "
                "If not, add the missing nodes or delete the rows that name them."
            )
    return None


def _numbers(cells: Column, prefix: str) -> NDArray[np.int64]:
    """The distinct integers that follow `prefix` in any cells, in order."""
    rest = pc.utf8_slice_codeunits(cells.filter(pc.starts_with(cells, prefix)), len(prefix))
    digits = rest.filter(mask(pc.match_substring_regex(rest, r"^-?\d{1,18}$")))
    return np.sort(digits.cast(pa.int64()).unique().to_numpy())
