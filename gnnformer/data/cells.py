"""Numbers, booleans and dates, however they are spelled.

Each parser returns float64 values with NaN for a gap, or None if the column holds something else.
"""

import dataclasses
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gnnformer.data.table import (
    Column,
    Table,
    factorize,
    is_numeric,
    mask,
    may_be_padded,
    sample,
    share,
    values,
)
from gnnformer.errors import InputError

# What programs write for a missing value.
GAP_MARKS = frozenset(["na", "n/a", "nan", "null", "<na>", "nat", "#n/a", "\\n", "?", "-", "--"])
BOOLEANS = {
    "true": 1,
    "t": 1,
    "yes": 1,
    "y": 1,
    "1": 1,
    "false": 0,
    "f": 0,
    "no": 0,
    "n": 0,
    "0": 0,
}

_GAPS = pa.array([*GAP_MARKS, "none", "nil", "missing", "unknown", ".", "\u2013", "\u2014"])
_ERROR = r"^#[a-z/0]+[!?]$"  # a spreadsheet's #DIV/0! and its kin
_MOSTLY = 0.9

# With a decimal point, and with a decimal comma. The other mark may group thousands.
_POINT = r"^[-+]?(((\d+|[1-9]\d{0,2}(,\d\d)*(,\d{3})+)(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf(inity)?)$"
_COMMA = r"^[-+]?(((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)(e[-+]?\d+)?|inf(inity)?)$"
_DECORATIONS = (
    (r"^\((.*)\)$", r"-\1"),
    (r"^'|\pZ*(\p{Sc}|%|\b(usd|eur|gbp|chf)\b)\pZ*", ""),
    (r"(\d)[\pZ'\x{2019}](\d{3})", r"\1\2"),
    (r"(\d)[\pZ'\x{2019}](\d{3})", r"\1\2"),  # matches cannot overlap, so millions need two passes
    (r"\x{2212}", "-"),
    (r"^([\d.,]+)-$", r"-\1"),
)

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY_AND_MONTH = r"^(?P<first>\d\d?)(?P<mark>[-./]) ?(?P<second>\d\d?)[-./] ?(\d{4}|\d\d)\b"
_ZONE_NAME = r"(:\d\d(?: ?[AP]M)?) [A-Z]{2,3}T$"  # such as EST, which names no one offset
_DATE = (
    rf"^\d{{4}}([-./]\d\d?[-./]\d\d?([ t]|$)|-\d\d$)|{_DAY_AND_MONTH}( |,|$)"
    rf"|^([a-z]+,? )?(\d\d?(st|nd|rd|th|\.)?[- ]?{_MONTH}|{_MONTH}\.?[- ]\d\d?(st|nd|rd|th)?)"
    r"[-,. ]+(\d{4}|\d\d)\b"
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Spelling:
    """How to read a cell that has two readings, in a column that does not settle the matter."""

    decimal: str | None = None
    date_order: str | None = None


def find_spelling(table: Table, chosen: Spelling, stored: Spelling | None = None) -> Spelling:
    """Take the user's choice, else what the table's clear cells show, else an earlier table's."""
    stored = stored or Spelling()
    texts = [cells for cells in table.columns.values() if pa.types.is_string(cells.type)]
    size = max(20, 100_000 // max(1, len(texts)))
    chunks = [chunk for cells in texts for chunk in sample(cells, size).chunks]
    cells = pc.utf8_lower(pa.chunked_array([pa.chunked_array(chunks, pa.string()).unique()]))
    usual = stored.decimal or (None if table.separator == ";" else "point")
    return Spelling(
        decimal=chosen.decimal or _decimal_mark(*_readings(_undecorated(cells))) or usual,
        date_order=chosen.date_order or _date_order(cells) or stored.date_order,
    )


def parse_numbers(table: Table, name: str, spelling: Spelling) -> NDArray[np.float64] | None:
    cells = table.columns[name]
    numbers = None
    if is_numeric(cells) or (spelling.decimal == "point" and _castable(sample(cells))):
        numbers = _cast(cells)
    if numbers is None and pa.types.is_string(cells.type):
        numbers = _spelled_numbers(table, name, spelling)
    if numbers is not None and (infinite := np.abs(numbers) > np.finfo(np.float32).max).any():
        row = int(infinite.argmax())
        raise InputError(
            f"{table.at(row, name)}: {cells[row].as_py()!r} is infinite or too large. "
            "Empty the cell, write a finite number, or leave the column out with --ignore."
        )
    return numbers


def _castable(cells: Column) -> bool:
    return _cast(cells) is not None


def _cast(cells: Column) -> NDArray[np.float64] | None:
    try:
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def folded(cells: Column) -> Column:
    """Text without differences of letter case, of Unicode form or in the spaces between words."""
    if may_be_padded(cells):
        cells = pc.replace_substring_regex(pc.utf8_normalize(cells, "NFKC"), r"\s\s+|[\t\r\n]", " ")
    return pc.utf8_lower(cells)


def without_gaps(cells: Column) -> Column:
    """Lower the case, and empty the cells that say that there is no value."""
    lower = folded(cells)
    gaps = pc.or_(pc.is_in(lower, _GAPS), pc.match_substring_regex(lower, _ERROR))
    return pc.if_else(gaps, None, lower)


def _undecorated(cells: Column) -> Column:
    if share(cells, r"[^-\d.,e]|-$"):
        for pattern, replacement in _DECORATIONS:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def _readings(cells: Column) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    point, comma = (mask(pc.match_substring_regex(cells, p)) for p in (_POINT, _COMMA))
    return point, comma


def _decimal_mark(point: NDArray[np.bool_], comma: NDArray[np.bool_]) -> str | None:
    lead = int(point.sum()) - int(comma.sum())
    return "point" if lead > 0 else "comma" if lead < 0 else None


def _spelled_numbers(table: Table, name: str, spelling: Spelling) -> NDArray[np.float64] | None:
    cells = table.columns[name]
    some = without_gaps(sample(cells)).drop_null()
    if _are_booleans(set(values(some.unique()))):
        at = pc.index_in(pc.utf8_lower(cells), pa.array(BOOLEANS))
        return _cast(pa.array(BOOLEANS.values(), pa.float64()).take(at))
    if len(some) and np.logical_or(*_readings(_undecorated(some))).mean() < _MOSTLY:
        return None
    bare = _undecorated(folded(cells))
    point, comma = _readings(bare)
    decimal = _decimal_mark(point, comma) or spelling.decimal
    if decimal is None:
        unclear = point & comma & mask(pc.match_substring_regex(bare, "[.,]"))
        # If every value has the same two readings, they differ in scale alone.
        if unclear.any() and (point & ~unclear).any():
            row = int(unclear.argmax())
            raise InputError(
                f"{table.at(row, name)}: {cells[row].as_py()!r} may have a decimal mark or a "
                "thousands mark. Say which is decimal, with --decimal point or --decimal comma."
            )
    as_comma = pa.array(comma if decimal == "comma" else comma & ~point)
    swapped = pc.replace_substring(pc.replace_substring(bare, ".", ""), ",", ".")
    plain = pc.if_else(as_comma, swapped, pc.replace_substring(bare, ",", ""))
    return _cast(pc.if_else(pa.array(point | comma), plain, None))


def _are_booleans(words: set[str]) -> bool:
    """Digits alone may be the small end of a count, and 'f' beside 'n' is a code."""
    letters = words & set("tfyn")
    paired = letters <= set("tf") or letters <= set("yn")
    return paired and bool(words - set("01")) and words <= BOOLEANS.keys()


def _date_order(cells: Column) -> str | None:
    dates = cells.filter(pc.match_substring_regex(cells, _DAY_AND_MONTH + "( |,|$)"))
    pattern = _DAY_AND_MONTH.replace(r"(\d{4}", r"(?:\d{4}")
    parts = pc.extract_regex(dates, pattern)
    first, second = (_cast(pc.struct_field(parts, field)) for field in ("first", "second"))
    assert first is not None and second is not None
    if (first > 12).any() != (second > 12).any():
        return "dmy" if (first > 12).any() else "mdy"
    dotted = mask(pc.equal(pc.struct_field(parts, "mark"), "."))
    return "dmy" if len(dotted) and dotted.all() else None


def parse_dates(table: Table, name: str, spelling: Spelling) -> NDArray[np.float64] | None:
    """Read dates and times, as days since 1970 in UTC."""
    cells = table.columns[name]
    if not pa.types.is_string(cells.type) or share(without_gaps(sample(cells)), _DATE) < _MOSTLY:
        return None
    codes, distinct = factorize(cells)
    order = _date_order(distinct) or spelling.date_order
    two_ways = mask(pc.match_substring_regex(distinct, _DAY_AND_MONTH))
    if order is None and two_ways.any():
        row = int((codes == two_ways.argmax()).argmax())
        raise InputError(
            f"{table.at(row, name)}: {cells[row].as_py()!r} may have the day or the month first. "
            "Say which, with --date-order dmy or --date-order mdy."
        )
    # Put the month first, as pandas expects: its `dayfirst` would also turn 2024-01-02 around.
    swap = r"\3/\1/\4" if order == "dmy" else r"\1/\3/\4"
    local = pc.replace_substring_regex(distinct, _ZONE_NAME, r"\1")
    texts = np.array(values(pc.replace_substring_regex(local, _DAY_AND_MONTH, swap)), object)
    dated = mask(pc.match_substring_regex(pc.utf8_lower(distinct), _DATE))
    days = np.full(len(texts) + 1, np.nan)
    for format_ in ("ISO8601", "%m/%d/%Y", "%m/%d/%Y %H:%M:%S", "%m/%d/%Y %H:%M", "mixed"):
        if len(left := np.flatnonzero(dated & np.isnan(days[:-1]))):
            days[left] = _days(texts[left], format_)
    return days[codes] if np.isnan(days[:-1][dated]).mean() < 1 - _MOSTLY else None


def _days(texts: NDArray[Any], format_: str) -> NDArray[np.float64]:
    import pandas as pd

    times = pd.to_datetime(texts, format=format_, utc=True, errors="coerce")
    seconds = times.tz_localize(None).to_numpy().astype("datetime64[s]")
    return (seconds - np.datetime64(0, "s")) / np.timedelta64(1, "D")


def parse_vectors(table: Table, name: str) -> NDArray[np.float64] | None:
    """Read equally long lists of numbers, such as embeddings, with a row per component."""
    cells = table.columns[name]
    if pa.types.is_string(cells.type):
        number = r"[-+]?[\d.]+([eE][-+]?\d+)?"
        if share(sample(cells), rf"^[\[(]?\s*{number}([,;\s]+{number})+\s*[\])]?$") < 1:
            return None
        cells = pc.split_pattern_regex(pc.utf8_trim(cells, "[]() \n"), r"[,;\s]+")
    if not pa.types.is_list(cells.type):
        return None
    lengths = pc.list_value_length(cells).drop_null().unique()
    flat = _cast(pc.list_flatten(cells))
    if len(lengths) != 1 or flat is None or not len(flat):
        return None
    vectors = np.full((len(cells), lengths[0].as_py()), np.nan)
    vectors[mask(cells.is_valid())] = flat.reshape(-1, vectors.shape[1])
    if (infinite := (np.abs(vectors) > np.finfo(np.float32).max).any(1)).any():
        raise InputError(
            f"{table.at(int(infinite.argmax()), name)} holds an infinite number. "
            "Replace it, or leave the column out with --ignore."
        )
    return vectors.T
