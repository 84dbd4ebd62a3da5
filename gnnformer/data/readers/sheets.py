"""Where a table starts in a sheet of text cells, and whether its first row is a header."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Iterable, Set
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gnnformer.data.features.cells import without_gaps
from gnnformer.data.limits import MAX_COLUMNS, check_limit
from gnnformer.data.table import Column, Table, mask, plain_name, share
from gnnformer.errors import InputError

COMMENTS = ("#", "%", "//", "```")
SAMPLE_ROWS = 500
_NUMERAL = r"^[-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?$"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Layout:
    """How a table begins.

    Attributes:
        first: The position of its first row, below any titles.
        top: That row's cells, one for each column.
        headed: Whether that row is surely a header.
    """

    first: int
    top: list[str]
    headed: bool

    def table(self, body: list[Column], places: NDArray[Any], **about: Any) -> Table:
        """Put the tidy columns of `body` below the top row. `places` counts the top row too."""
        columns = [
            pa.chunked_array([[cell or None], *cells.chunks], pa.string())
            for cell, cells in zip(self.top, body, strict=True)
        ]
        used = [i for i, cells in enumerate(columns) if cells.null_count < len(cells)]
        columns = columns[used[0] : used[-1] + 1]
        numbered = {str(position): cells for position, cells in enumerate(columns, 1)}
        table = Table(columns=numbered, places=places, headed=False, **about)
        if all(cells.null_count for cells in columns):
            filled = np.logical_or.reduce([mask(cells.is_valid()) for cells in columns])
            table = table.select(filled)
        return table.with_header() if self.headed else table


def find_layout(where: str, rows: list[list[str]], names: Set[str], notes: list[str]) -> Layout:
    """Find the table in a file's first rows that are not blank.

    A header is taken only if it holds one of the plain `names`.
    """
    if not rows:
        raise InputError(f"{where} is empty. It needs a row for each node or edge.")
    first, width, headed = _find_start(rows, names)
    check_limit(where, width, MAX_COLUMNS, "columns")
    if titles := [row for row in rows[:first] if not row[0].startswith((*COMMENTS, "sep="))]:
        title = " ".join(filter(None, titles[0]))[:40]
        notes.append(f"Skipped {len(titles)} line(s) above the table in {where}: {title!r}.")
    top = rows[first]
    if top[0] in COMMENTS and len(top) > width:  # as in `# source target`
        top = top[1:]
    # R leaves out the header cell above its row names.
    if len(top) == width - 1 == usual(map(_extent, rows[first:])) - 1:
        top = ["", *top]
    return Layout(first=first, top=(top + [""] * width)[:width], headed=headed)


def usual(counts: Iterable[int]) -> int:
    tally = Counter(counts)
    return max(tally, key=lambda count: (tally[count], count), default=0)


def _extent(row: list[str]) -> int:
    """The position of the last filled cell."""
    return next(len(row) - i for i, cell in enumerate(reversed(row)) if cell)


def _filled(row: list[str]) -> int:
    return len(row) - row.count("")


def _find_start(rows: list[list[str]], names: Set[str]) -> tuple[int, int, bool]:
    """Find the table's first row, its width, and whether that row is surely a header."""
    data = [row for row in rows if not row[0].startswith(COMMENTS)] or rows
    width, extent = usual(map(len, data)), usual(map(_extent, data))
    least = min(2, usual(map(_filled, data)))

    def fits(i: int) -> bool:
        row = rows[i]
        # '#1' or '#python' can be an id; '# remark' cannot.
        comment = row[0].split(" ")[0] in COMMENTS
        return not comment and _filled(row) >= least and extent <= len(row) >= _extent(row) <= width

    def is_header(i: int) -> bool:
        row = rows[i][1:] if rows[i][0] in COMMENTS else rows[i]
        below = {cell for later in rows[i + 1 :] if later != rows[i] for cell in later}
        named = any(plain_name(cell) in names and cell not in below for cell in row)
        return named and _filled(row) >= max(least, extent / 2) and len(row) >= extent - 1

    first = next((i for i in range(len(rows)) if fits(i)), 0)
    # A title can look like a row, but is less full than the header below it.
    for i in range(min(len(rows), first + 20)):
        if all(_filled(row) < _filled(rows[i]) for row in rows[first:i]) and is_header(i):
            if i < first and is_header(first):
                continue
            return i, max(width, _extent(rows[i]) - (rows[i][0] in COMMENTS)), True
    return first, width, False


def starts_with_header(table: Table, others: Iterable[Table], labels: Collection[str]) -> bool:
    """Judge a first row that holds no familiar name.

    Args:
        others: The graph's other tables.
        labels: Values that the user has named as labels.
    """
    top = table.row(0)
    counting = [str(i) for i in range(len(top))]
    if (len(top) > 4 and top == counting) or (len(top) > 2 and top == ["", *counting[:-1]]):
        return True  # what pandas calls unnamed columns
    # The rows below, without those that repeat the first, as in files joined end to end.
    columns = list(table.with_header().columns.values())[:200]

    # A name stands alone. Data shares its value with the rows below, or with another table.
    def is_below(position: int) -> bool:
        return bool(pc.any(pc.equal(columns[position], top[position])).as_py())

    def is_elsewhere(cells: list[str]) -> bool:
        texts = (c for t in others for c in t.columns.values() if pa.types.is_string(c.type))
        return any(mask(pc.is_in(column, pa.array(cells))).any() for column in texts)

    # Above a column of numbers, a word is a name and a number is data.
    votes = {}
    for position, cells in enumerate(columns):
        above = without_gaps(pa.chunked_array([[top[position] or None]], pa.string()))
        if above[0].is_valid and share(without_gaps(cells[:200]), _NUMERAL) > 0.9:
            is_word = not share(above, _NUMERAL) and top[position] not in labels
            votes[position] = is_word and not is_below(position)
    if not votes:
        return not any(map(is_below, range(len(columns)))) and not is_elsewhere(top)
    if len(set(votes.values())) == 1:
        return any(votes.values())
    # Names can be years, and a cell can be odd. The first column, usually of ids, settles it.
    if 0 in votes:
        return votes[0] or sum(votes.values()) > len(votes) / 2
    return not is_below(0) and not is_elsewhere(top[:1])
