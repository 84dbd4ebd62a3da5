"""Text tables as people save them: any common separator, titles above, blank rows, padding."""

import contextlib
import csv
import io
import itertools
from collections.abc import Iterable, Iterator, Set
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from gnnformer.data.limits import MAX_BYTES, MAX_LINE, check_limit
from gnnformer.data.readers.files import (
    check_size,
    decoding,
    open_unpacked,
    read_unpacked,
    unpacked_name,
)
from gnnformer.data.readers.sheets import COMMENTS, SAMPLE_ROWS, find_layout, usual
from gnnformer.data.source import GraphSource
from gnnformer.data.table import Column, Table, mask, may_be_padded, plain_name, tidy
from gnnformer.errors import InputError

_SEPARATORS = "\t;,|"  # failing these, runs of spaces
_SAMPLE_SIZE = 2**20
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
    path: Path, source: GraphSource, names: Set[str], max_rows: int, notes: list[str]
) -> Table:
    """Read every cell as text, within `long_cells`. `names` are those that show a header."""
    check_size(path, MAX_BYTES, max_lines=2 * max_rows)  # a row may span lines
    with _open_lines(path, source.charset) as lines:
        head = _head(lines)
    separator = _choose_separator(head, names, source.separator)
    numbered = [(line, [c.strip() for c in row]) for line, row in _rows(path, head, separator)]
    layout = find_layout(str(path), [row for _, row in numbered], names, notes)
    (top_line, _), *below = numbered[layout.first :]
    skip = below[0][0] - 1 if below else len(head)
    # Arrow takes a padded quote for a literal one.
    padded = separator != " " and any(f'{separator} "' in line for line in head)
    quoted = any('"' in line for line in head[skip:])
    shape = path, source.charset, separator, skip, len(layout.top)
    quick = None if padded else _read_quickly(*shape, quoted)
    body, places = quick or _read_carefully(*shape, max_rows)
    places[0] = top_line
    return layout.table(body, places, where=str(path), separator=separator)


@contextlib.contextmanager
def _open_lines(path: Path, charset: str | None) -> Iterator[Iterator[str]]:
    def lines(text: io.TextIOWrapper) -> Iterator[str]:
        while line := text.readline(MAX_LINE + 1):
            check_limit(path, len(line), MAX_LINE, "characters in a line")
            if "\0" in line:
                raise UnicodeError("it holds zero bytes")
            yield line.removeprefix("\ufeff")

    with open_unpacked(path) as stream, decoding(path, charset) as encoding:
        yield lines(io.TextIOWrapper(stream, encoding))


def _head(lines: Iterator[str]) -> list[str]:
    head, size = [], 0
    for line in itertools.islice(lines, SAMPLE_ROWS):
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


def _choose_separator(head: list[str], names: Set[str], chosen: str | None) -> str:
    """Choose the separator that cuts the header, and most lines, alike.

    Tabs are never part of a value. Otherwise the one with more cells wins, since decimal commas
    and lists within a cell also cut lines alike. Spaces must do clearly better than the rest.
    The user's choice holds in every file that it cuts into cells.
    """
    lines = [line for line in head if not line.startswith(COMMENTS)] or head
    scores, tops = {}, {}
    for separator in dict.fromkeys(_SEPARATORS + " " + (chosen or "")):
        rows = [row for _, row in _rows(None, lines, separator)]
        widths = [len(row) for row in rows]
        if (width := usual(widths)) > 1:
            scores[separator] = widths.count(width) / len(widths), width
            tops[separator] = widths.index(width), rows[widths.index(width)]
    if chosen and (chosen in scores or not any(mark in scores for mark in _SEPARATORS)):
        return chosen

    def cuts_header(separator: str) -> bool:
        position, top = tops[separator]
        if separator == " " and (position or set("".join(top)) & set(_SEPARATORS)):
            return False  # a title has spaces too, and so has 'id, label'
        return scores[separator][0] > 0.5 and any(plain_name(cell) in names for cell in top)

    if len(headers := list(filter(cuts_header, scores))) == 1 and headers != [" "]:
        return headers[0]
    spaces = scores.pop(" ", (0, 0))
    best, widest = max(scores.values(), default=(0, 0))
    if not scores or (best < 0.8 * spaces[0] and widest <= spaces[1]):
        return " "
    if headers == [" "] and spaces[0] == 1:
        return " "
    if "\t" in scores:
        return "\t"
    close = [separator for separator, (alike, _) in scores.items() if alike >= 0.8 * best]
    # One that cuts every line, the first included, beats one that the first line lacks.
    if any(scores[separator][0] == 1 for separator in close):
        close = [separator for separator in close if separator in lines[0]] or close
    return max(close, key=lambda separator: scores[separator][1])


def _read_quickly(
    path: Path, charset: str | None, separator: str, skip: int, width: int, quoted: bool
) -> tuple[list[Column], NDArray[np.int32]] | None:
    """Read a regular table with Arrow.

    Returns:
        The columns, and line numbers: the last skipped line's, then each row's. None if anything
        calls for a closer look.
    """
    names = [str(i) for i in range(width)]
    try:
        # Arrow's threads get no Python stream to call back into, which can hang at exit.
        if charset is None and unpacked_name(path) == path:
            stream = pa.OSFile(str(path))
        else:
            content = read_unpacked(path)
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
                    check_utf8=False,
                ),
            )
        columns, rows = table.columns, len(table)
        del table  # so that a column is freed once it is tidied
        # Most columns are visible ASCII, which needs neither a check of its encoding nor trimming.
        unchecked = [i for i, cells in enumerate(columns) if may_be_padded(cells)]
        for i in unchecked:
            columns[i].validate(full=True)
    except (pa.ArrowInvalid, UnicodeError):
        return None
    # An open quote in the last column swallows the rows below without changing the width.
    unsure = (width - 1 in unchecked and mask(pc.match_substring(columns[-1], "\n")).any()) or (
        0 in unchecked and mask(pc.starts_with(columns[0], "# ")).any()
    )
    # Between spaces no cell is empty, so those are runs of spaces.
    if unsure or (separator == " " and len({cells.null_count for cells in columns}) > 1):
        return None
    for i in unchecked:
        columns[i] = tidy(columns[i])
    return columns, np.arange(skip, skip + 1 + rows, dtype=np.int32)


def _read_carefully(
    path: Path, charset: str | None, separator: str, skip: int, width: int, max_rows: int
) -> tuple[list[Column], NDArray[np.int32]]:
    """Read row by row, which allows for comments and ragged rows, and names a faulty line."""
    chunks: list[list[Column]] = [[] for _ in range(width)]
    places, short = [np.array([skip], np.int32)], []

    def ragged(line: int, cells: int) -> InputError:
        cure = "Quote values that hold the separator."
        if cells < width:
            cure = "Fill the row or delete it; if it is the last, the file may be cut short."
        return InputError(f"{path}, line {line} has {cells} cells instead of {width}. {cure}")

    def regular(lines: Iterator[str]) -> Iterator[tuple[int, list[str]]]:
        for line, row in _rows(path, itertools.islice(lines, skip, None), separator, skip):
            if row[0].startswith(COMMENTS) and (len(row) != width or row[0][:2] in ("#", "# ")):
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
            check_limit(path, sum(map(len, places[1:])), max_rows, "rows")
            for chunk, cells in zip(
                chunks, zip(*(row for _, row in batch), strict=True), strict=True
            ):
                chunk.extend(tidy(pa.chunked_array([cells], pa.string())).chunks)
    # Some programs drop every row's trailing empty cells. One or two short rows are an accident.
    if 0 < len(short) < 3:
        raise ragged(*short[0])
    return [pa.chunked_array(chunk, pa.string()) for chunk in chunks], np.concatenate(places)
