"""Text tables as people save them: any common separator, titles above, blank rows, padding."""

import contextlib
import csv
import io
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Set
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from gnnformer.data.files import open_unpacked, read_unpacked, unpacked_name
from gnnformer.data.limits import MAX_BYTES, MAX_COLUMNS, MAX_LINE, check_limit
from gnnformer.data.table import Column, Table, mask, may_be_padded, plain_name, tidy
from gnnformer.errors import InputError

_SEPARATORS = "\t;,|"  # failing these, runs of spaces
_COMMENTS = ("#", "%", "//", "```")
_SAMPLE_LINES, _SAMPLE_SIZE = 500, 2**20
_BLOCK = 2**22  # bytes that Arrow parses at a time


@contextlib.contextmanager
def long_cells() -> Iterator[None]:
    """Lift the csv module's limit on a cell, which an article can pass, and put it back."""
    usual = csv.field_size_limit(MAX_LINE)
    try:
        yield
    finally:
        csv.field_size_limit(usual)


def read_delimited(
    path: Path, charset: str | None, names: Set[str], max_rows: int, notes: list[str]
) -> Table:
    """Read every cell as text, within `long_cells`.

    A header is taken only if it holds one of the plain `names`.
    """
    check_limit(path, path.stat().st_size, MAX_BYTES, "bytes")
    with _open_lines(path, charset) as lines:
        head = _head(lines)
    separator = _choose_separator(head)
    numbered = [(line, [c.strip() for c in row]) for line, row in _rows(path, head, separator)]
    if not numbered:
        raise InputError(f"{path} is empty. It needs a row for each node or edge.")
    rows = [row for _, row in numbered]
    first, width, headed = _find_start(rows, names)
    check_limit(path, width, MAX_COLUMNS, "columns")
    if titles := [row for row in rows[:first] if not row[0].startswith((*_COMMENTS, "sep="))]:
        title = " ".join(filter(None, titles[0]))[:40]
        notes.append(f"Skipped {len(titles)} line(s) above the table in {path.name}: {title!r}.")

    top = rows[first]
    if separator == " " and top[0] in _COMMENTS:
        top = top[1:]
    # R leaves out the header cell above its row names.
    top = ["", *top] if len(top) == width - 1 == _usual(map(_extent, rows[first:])) - 1 else top
    skip = numbered[first + 1][0] - 1 if rows[first + 1 :] else len(head)
    # Arrow takes a padded quote for a literal one.
    padded = separator != " " and any(f'{separator} "' in line for line in head)
    quoted = any('"' in line for line in head[skip:])
    layout = path, charset, separator, skip, width, max_rows
    body, places = (not padded and _read_quickly(*layout, quoted)) or _read_carefully(*layout)

    columns = []
    for cell in (top + [""] * width)[:width]:  # one at a time, to free each as it is tidied
        columns.append(
            tidy(pa.chunked_array([pa.array([cell or None], "string"), *body.pop(0).chunks]))
        )
    used = [i for i, cells in enumerate(columns) if cells.null_count < len(cells)]
    columns = columns[used[0] : used[-1] + 1]
    table = Table(
        where=str(path),
        columns={str(position): cells for position, cells in enumerate(columns, 1)},
        places=np.insert(places, 0, numbered[first][0]),
        headed=False,
        separator=separator,
    )
    if all(cells.null_count for cells in columns):
        table = table.select(np.logical_or.reduce([mask(cells.is_valid()) for cells in columns]))
    return table.with_header() if headed else table


@contextlib.contextmanager
def _open_lines(path: Path, charset: str | None) -> Iterator[Iterator[str]]:
    def lines(text: io.TextIOWrapper) -> Iterator[str]:
        size = 0
        while line := text.readline(MAX_LINE + 1):
            size += len(line)
            check_limit(path, len(line), MAX_LINE, "characters in a line")
            check_limit(path, size, MAX_BYTES, "bytes")
            if "\0" in line:
                raise UnicodeError("it holds zero bytes")
            yield line.removeprefix("\ufeff")

    with open_unpacked(path) as stream:
        try:
            text = io.TextIOWrapper(stream, charset or "utf-8")
        except LookupError:
            raise InputError(f"Unknown --charset {charset!r}. Try cp1252 or utf-16.") from None
        try:
            yield lines(text)
        except UnicodeError as error:
            raise InputError(
                f"{path} is not {charset or 'UTF-8'} text ({error}). Save it as CSV UTF-8, "
                "or name its encoding, as in --charset cp1252 or --charset utf-16."
            ) from None


def _head(lines: Iterator[str]) -> list[str]:
    head, size = [], 0
    for line in itertools.islice(lines, _SAMPLE_LINES):
        head.append(line)
        size += len(line)
        if size > _SAMPLE_SIZE and len(head) > 20:
            break
    return head


def _rows(
    path: Path | None, lines: Iterable[str], separator: str, skipped: int = 0
) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the line that it starts on."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = skipped + 1
    try:
        for row in reader:
            if "".join(row).strip():
                yield line, row
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        if path is not None:
            raise InputError(f"{path}, line {line}: {error}. Is a quote left open?") from None


def _usual(counts: Iterable[int]) -> int:
    tally = Counter(counts)
    return max(tally, key=lambda count: (tally[count], count), default=0)


def _extent(row: list[str]) -> int:
    """The position of the last filled cell."""
    return next(len(row) - i for i, cell in enumerate(reversed(row)) if cell)


def _filled(row: list[str]) -> int:
    return len(row) - row.count("")


def _choose_separator(head: list[str]) -> str:
    """Choose the separator that cuts most lines alike.

    Tabs are never part of a value. Otherwise the one with more cells wins, since decimal commas
    and lists within a cell also cut lines alike. Spaces must do clearly better than the rest.
    """
    lines = [line for line in head if not line.startswith(_COMMENTS)] or head
    scores = {}
    for separator in _SEPARATORS + " ":
        widths = [len(row) for _, row in _rows(None, lines, separator)]
        width = _usual(widths)
        if width > 1:
            scores[separator] = widths.count(width) / len(widths), width
    spaces = scores.pop(" ", (0, 0))
    best, widest = max(scores.values(), default=(0, 0))
    if not scores or (best < 0.8 * spaces[0] and widest <= spaces[1]):
        return " "
    if "\t" in scores:
        return "\t"
    close = [separator for separator, (alike, _) in scores.items() if alike >= 0.8 * best]
    return max(close, key=lambda separator: scores[separator][1])


def _find_start(rows: list[list[str]], names: Set[str]) -> tuple[int, int, bool]:
    """Find the table's first row, its width, and whether that row is surely a header."""
    data = [row for row in rows if not row[0].startswith(_COMMENTS)] or rows
    width, extent = _usual(map(len, data)), _usual(map(_extent, data))
    least = min(2, _usual(map(_filled, data)))

    def fits(i: int) -> bool:
        row = rows[i]
        # '#1' or '#python' can be an id; '# remark' cannot.
        comment = row[0].split(" ")[0] in _COMMENTS
        return not comment and _filled(row) >= least and extent <= len(row) >= _extent(row) <= width

    def is_header(i: int) -> bool:
        row = rows[i][1:] if rows[i][0] in _COMMENTS else rows[i]
        below = {cell for later in rows[i + 1 :] for cell in later}
        named = any(plain_name(cell) in names and cell not in below for cell in row)
        return named and _filled(row) >= max(least, extent / 2) and len(row) >= extent - 1

    first = next((i for i in range(len(rows)) if fits(i)), 0)
    # A title can look like a row, but is less full than the header below it.
    for i in range(min(len(rows), first + 20)):
        if all(_filled(row) < _filled(rows[i]) for row in rows[first:i]) and is_header(i):
            if i < first and is_header(first):
                continue
            return i, max(width, _extent(rows[i]) - (rows[i][0] in _COMMENTS)), True
    return first, width, False


def _read_quickly(
    path: Path,
    charset: str | None,
    separator: str,
    skip: int,
    width: int,
    max_rows: int,
    quoted: bool,
) -> tuple[list[Column], NDArray[np.int32]] | None:
    """Read a regular table with Arrow. Return None if anything calls for a closer look."""
    names = [str(i) for i in range(width)]
    try:
        # Arrow's threads get no Python stream to call back into, which can hang at exit.
        if charset is None and unpacked_name(path) == path:
            stream = pa.OSFile(str(path))
        else:
            content = read_unpacked(path, MAX_BYTES)
            stream = pa.BufferReader(content.decode(charset).encode() if charset else content)
        with stream:
            table = pyarrow.csv.read_csv(
                stream,
                pyarrow.csv.ReadOptions(skip_rows=skip, column_names=names, block_size=_BLOCK),
                pyarrow.csv.ParseOptions(
                    delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
    except (pa.ArrowInvalid, UnicodeError):
        return None
    check_limit(path, len(table), max_rows, "rows")
    columns = table.columns
    first, last = columns[0], columns[-1]
    # An open quote in the last column swallows the rows below without changing the width.
    unsure = (may_be_padded(last) and mask(pc.match_substring(last, "\n")).any()) or (
        may_be_padded(first) and mask(pc.starts_with(first, "# ")).any()
    )
    # Between spaces no cell is empty, so those are runs of spaces.
    if unsure or (separator == " " and len({cells.null_count for cells in columns}) > 1):
        return None
    return columns, np.arange(skip + 1, skip + 1 + len(table), dtype=np.int32)


def _read_carefully(
    path: Path, charset: str | None, separator: str, skip: int, width: int, max_rows: int
) -> tuple[list[Column], NDArray[np.int32]]:
    """Read row by row, which allows for comments and ragged rows, and names a faulty line."""
    chunks: list[list[Column]] = [[] for _ in range(width)]
    places, short = [np.empty(0, np.int32)], []

    def ragged(line: int, cells: int) -> InputError:
        cure = "Quote values that hold the separator."
        if cells < width:
            cure = "Fill the row or delete it; if it is the last, the file may be cut short."
        return InputError(f"{path}, line {line} has {cells} cells instead of {width}. {cure}")

    def regular(lines: Iterator[str]) -> Iterator[tuple[int, list[str]]]:
        for line, row in _rows(path, itertools.islice(lines, skip, None), separator, skip):
            if row[0].startswith(_COMMENTS) and (len(row) != width or row[0][:2] in ("#", "# ")):
                continue
            swallowed = row[-1].split("\n")[1:]
            if swallowed and all(
                s.count(separator) >= width - 1 for s in swallowed[:-1] or swallowed
            ):
                raise InputError(f"{path}, line {line}: a quote is left open. Close or remove it.")
            if "".join(row[width:]).strip() or (len(row) < width and separator == " "):
                raise ragged(line, len(row))
            if len(row) < width:
                short.append((line, len(row)))
            yield line, row if len(row) == width else (row + [""] * width)[:width]

    with _open_lines(path, charset) as lines:
        rows = regular(lines)
        while batch := list(itertools.islice(rows, 1 + 500_000 // width)):
            places.append(np.array([line for line, _ in batch], np.int32))
            check_limit(path, sum(map(len, places)), max_rows, "rows")
            for chunk, cells in zip(
                chunks, zip(*(row for _, row in batch), strict=True), strict=True
            ):
                chunk.append(pa.array(cells, pa.string()))
    # Some programs drop every row's trailing empty cells. One or two short rows are an accident.
    if 0 < len(short) < 3:
        raise ragged(*short[0])
    return [pa.chunked_array(chunk, pa.string()) for chunk in chunks], np.concatenate(places)
