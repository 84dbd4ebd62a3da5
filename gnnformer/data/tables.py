"""A graph from a node table and an edge table."""

import re
from collections.abc import Set
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gnnformer.data.attributes import attributed_graph
from gnnformer.data.cells import without_gaps
from gnnformer.data.delimited import long_cells, read_delimited
from gnnformer.data.files import unpacked_name
from gnnformer.data.keys import END_NAMES, ID_NAMES, find_keys, locator, mismatch
from gnnformer.data.limits import MAX_EDGES, MAX_NODES
from gnnformer.data.source import GraphSource
from gnnformer.data.table import Table, factorize, listed, mask, plain_name, share
from gnnformer.data.threads import map_threads
from gnnformer.data.weights import read_weights
from gnnformer.errors import InputError
from gnnformer.graph import Graph, undirected

_NUMERAL = r"^[-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?$"


def graph_from_tables(
    node_file: Path, edge_file: Path, source: GraphSource, encoding: dict[str, Any] | None
) -> Graph:
    notes: list[str] = []
    stored = encoding or {}
    wanted = {
        role: getattr(source, role) or stored.get(role)
        for role in ("id", "edge_from", "edge_to", "weight")
    }
    node_names = [wanted["id"], source.label, stored.get("label"), *source.ignore, *source.keep]
    node_names += [entry["name"] for entry in stored.get("columns", ())]
    edge_names = [wanted["edge_from"], wanted["edge_to"], wanted["weight"], "weight"]
    edge_names += [name for pair in END_NAMES for name in pair]
    edge_notes: list[str] = []
    with long_cells(), ThreadPoolExecutor(1) as pool:
        later = pool.submit(_read, edge_file, source, _plain(edge_names), MAX_EDGES, edge_notes)
        nodes = _read(node_file, source, _plain([*node_names, *ID_NAMES]), MAX_NODES, notes)
    edges = later.result()
    notes += edge_notes
    del later  # or it would hold the edges' text to the end
    if not nodes.headed and _starts_with_header(nodes, edges):
        nodes = nodes.with_header()
    if not edges.headed and _starts_with_header(edges, nodes):
        edges = edges.with_header()
    for table in (nodes, edges):
        if not len(table):
            raise InputError(f"{table.where} has a header but no rows. Is the file cut short?")

    weight = wanted["weight"] and edges.find(wanted["weight"], "--weight")
    id_column, *ends = find_keys(nodes, edges, source, stored, weight)
    nodes = _without_repeats(nodes, id_column, notes)
    first, second = _link(nodes, id_column, edges, ends, notes)
    if _ends_in_total(nodes, id_column, first, second):
        notes.append(f"Left out the total on {nodes.unit} {nodes.places[-1]} of {node_file.name}.")
        nodes = nodes.select(np.arange(len(nodes)) < len(nodes) - 1)
    linked = (first >= 0) & (second >= 0)
    weights = read_weights(edges, weight, source, notes)[linked] if weight else None
    if unused := [name for name in edges.columns if name not in (*ends, weight)]:
        hint = "" if weight else " --weight COLUMN weights the edges."
        notes.append(f"Unused edge column(s): {listed(unused)}.{hint}")
    del edges  # its text is as large as the rest of the graph
    with ThreadPoolExecutor(1) as pool:
        adjacency = pool.submit(undirected, first[linked], second[linked], len(nodes), weights)
        return attributed_graph(
            unpacked_name(node_file).stem,
            nodes,
            nodes.text(id_column).to_numpy(),
            adjacency.result,
            source,
            encoding,
            roles={"id": id_column, "edge_from": ends[0], "edge_to": ends[1], "weight": weight},
            unused={},
            notes=notes,
        )


def _ends_in_total(nodes: Table, id_column: str, *ends: NDArray[np.int32]) -> bool:
    """Whether the last row is a spreadsheet's line of sums, which no edge names."""
    last = len(nodes) - 1
    named = plain_name(nodes.text(id_column)[last].as_py()) in ("total", "totals", "grandtotal")
    return named and not any((end == last).any() for end in ends)


def _plain(names: list[str | None]) -> set[str]:
    """Names that show a row to be the header. A position shows nothing."""
    return {plain_name(n) for n in names if n and not re.fullmatch(r"-?\d+", n)} - {""}


def _read(
    path: Path, source: GraphSource, names: Set[str], max_rows: int, notes: list[str]
) -> Table:
    with path.open("rb") as stream:
        is_parquet = stream.read(4) == b"PAR1"
    if is_parquet:
        from gnnformer.data.parquet import read_parquet

        return read_parquet(path, max_rows)
    if path.suffix.lower() in {".xlsx", ".xlsm", ".xls", ".ods", ".numbers"}:
        raise InputError(f"{path} is a workbook. Save its sheet as CSV UTF-8.")
    return read_delimited(path, source.charset, names, max_rows, notes)


def _starts_with_header(table: Table, other: Table) -> bool:
    """Judge a first row that holds no familiar name."""
    top = table.row(0)
    counting = [str(i) for i in range(len(top))]
    if (len(top) > 4 and top == counting) or (len(top) > 2 and top == ["", *counting[:-1]]):
        return True  # what pandas calls unnamed columns
    # Above a column of numbers, a word is a name and a number is data.
    votes = []
    for cells in list(table.columns.values())[:200]:
        some = without_gaps(cells[:200])
        if some[0].is_valid and share(some[1:], _NUMERAL) > 0.9:
            votes.append(not share(some[:1], _NUMERAL))
    if votes:
        return 2 * sum(votes) >= len(votes)
    # Names stand alone. A row of data shares a value with the rows below or with the other table.
    below = (pc.equal(cells[1:], cells[0]) for cells in table.columns.values())
    texts = (cells for cells in other.columns.values() if pa.types.is_string(cells.type))
    beside = (pc.is_in(cells, pa.array(top)) for cells in texts)
    return not any(mask(found).any() for group in (below, beside) for found in group)


def _without_repeats(nodes: Table, id_column: str, notes: list[str]) -> Table:
    """Keep one of the rows that repeat a node, if they agree."""
    codes, distinct = factorize(nodes.text(id_column))
    if (codes < 0).any():
        raise InputError(
            f"{nodes.at(int(codes.argmin()), id_column)}: the id is empty. "
            "Give the node an id, or delete the row."
        )
    if len(distinct) == len(nodes):
        return nodes
    first: NDArray[np.int64] = np.unique(codes, return_index=True)[1][codes]
    repeat = first != np.arange(len(nodes))
    rows = np.flatnonzero(repeat)
    for name in nodes.columns:
        cells = nodes.text(name).fill_null("")
        if (differs := mask(pc.not_equal(cells.take(rows), cells.take(first[rows])))).any():
            row = int(rows[differs.argmax()])
            raise InputError(
                f"{nodes.at(row, name)}: the id {distinct[codes[row]].as_py()!r} is also on "
                f"{nodes.unit} {nodes.places[first[row]]}, with {cells[first[row]].as_py()!r} "
                f"instead of {cells[row].as_py()!r}. Keep one of the rows, or check --id."
            )
    notes.append(f"Merged {len(rows):,} repeated node row(s).")
    return nodes.select(~repeat)


def _link(
    nodes: Table, id_column: str, edges: Table, ends: list[str], notes: list[str]
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Find the nodes at each edge's ends, or -1."""
    ids = nodes.text(id_column)
    first, second = map_threads(locator(ids), map(edges.text, ends), len(edges))
    loose = (first < 0) | (second < 0)
    if count := int(loose.sum()):
        row = int(loose.argmax())
        end = ends[int(first[row] >= 0)]
        example = f"{edges.text(end)[row].as_py() or ''!r} ({edges.at(row, end)})"
        if count > len(edges) / 2:
            raise InputError(
                f"{count:,} of {len(edges):,} edges have an end that is not in column "
                f"{id_column!r} of {nodes.where}, as {example}. {mismatch(ids, edges.text(end))}"
            )
        notes.append(f"Dropped {count:,} edge(s) with an end that is not a node, as {example}.")
    return first, second
