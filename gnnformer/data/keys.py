"""Which column holds the node ids, and which two hold the edges' ends."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gnnformer.data.source import GraphSource
from gnnformer.data.table import Column, Table, as_text, listed, plain_name, positions, sample
from gnnformer.errors import InputError

# Without letter case or punctuation, so these cover Gephi's, Neo4j's and Neptune's too.
ID_NAMES = ("id", "nodeid", "node", "vertexid", "vertex")
END_NAMES = (
    ("source", "target"),
    ("sourceid", "targetid"),
    ("source", "destination"),
    ("src", "dst"),
    ("src", "dest"),
    ("src", "tgt"),
    ("from", "to"),
    ("fromid", "toid"),
    ("fromnodeid", "tonodeid"),
    ("startid", "endid"),
    ("node1", "node2"),
    ("id1", "id2"),
)
_NOT_ENDS = {"id", "edgeid", "weight", "count", "time", "timestamp", "rating", "type", "label"}
_NOT_ENDS |= {"index", "column1", "unnamed0"}  # row numbers that pandas wrote

# How an id gets rewritten on its way through a spreadsheet or a data frame.
_REWRITES: dict[str, Callable[[Column], Column]] = {
    "letter case": pc.utf8_lower,
    "a decimal part, as in 7.0 and 7": lambda ids: pc.replace_substring_regex(ids, r"[.,]0+$", ""),
    "leading zeros, as in 007 and 7": lambda ids: pc.utf8_ltrim(ids, "0"),
    "a prefix, as in n7 and 7": lambda ids: pc.replace_substring_regex(ids, r"^\D+(\d)", r"\1"),
}


def find_keys(
    nodes: Table, edges: Table, source: GraphSource, stored: dict[str, Any], weight: str | None
) -> tuple[str, str, str]:
    """Name the id column and the two end columns: by option, by name, or by their contents."""

    def given(table: Table, role: str) -> str | None:
        if wanted := getattr(source, role):
            return table.find(wanted, "--" + role.replace("_", "-"))
        return stored.get(role) if stored.get(role) in table.columns else None

    id_column = given(nodes, "id")
    ends = [end for role in ("edge_from", "edge_to") if (end := given(edges, role))]
    if len(ends) == 2 and ends[0] == ends[1]:
        raise InputError(f"--edge-from and --edge-to both name {ends[0]!r}. Name two columns.")
    pool = _end_candidates(edges, ends, weight)
    samples = {name: as_text(sample(edges.columns[name], 2000)) for name in pool}

    def holders(column: str) -> list[str]:
        """The edge columns that mostly hold values of a node column."""
        return [name for name in pool if _overlap(samples[name], nodes.text(column)) >= 0.5]

    if id_column is None:
        label = source.label and nodes.lookup(source.label)
        unique = [n for n in nodes.columns if n != label and _mostly_distinct(nodes.columns[n])]
        named = [n for usual in ID_NAMES for n in nodes.columns if plain_name(n) == usual]
        fitting = [name for name in named if len(holders(name)) >= 2]
        fitting = fitting or [name for name in unique if len(holders(name)) >= 2]
        if any(not nodes.text(name).equals(nodes.text(fitting[0])) for name in fitting[1:]):
            raise InputError(
                f"{nodes.where}: the edges fit the ids in each of the columns {listed(fitting)}. "
                "Name the right one with --id."
            )
        id_column = [*fitting, *named, *unique, *nodes.columns][0]
        if not fitting and not named:
            raise InputError(
                f"{nodes.where}: no column holds the ends of the edges in {edges.where}, "
                f"so is there an id column? The likeliest is {id_column!r}. "
                + mismatch(nodes.text(id_column), samples[pool[0]])
            )
    if len(pool) > 2:
        pool = list(dict.fromkeys([*ends, *holders(id_column)]))
    if len(pool) > 2:
        raise InputError(
            f"{edges.where}: the columns {listed(pool)} all hold node ids. "
            "Name the edges' ends with --edge-from and --edge-to."
        )
    if len(pool) < 2:
        suspect = next((cells for name, cells in samples.items() if name not in pool), None)
        raise InputError(
            f"{edges.where}: no two columns hold the ids in column {id_column!r} of {nodes.where}. "
            + (mismatch(nodes.text(id_column), suspect) if suspect else "An edge needs two ends.")
        )
    return id_column, pool[0], pool[1]


def _end_candidates(edges: Table, given: list[str], weight: str | None) -> list[str]:
    if len(given) == 2:
        return given
    by_name = {plain_name(name): name for name in edges.columns}
    pairs = [[by_name[end] for end in pair] for pair in END_NAMES if set(pair) <= by_name.keys()]
    named = list(dict.fromkeys([*given, *(name for pair in pairs for name in pair)]))
    others = [name for name in edges.columns if name != weight]
    likely = [name for name in others if plain_name(name) not in _NOT_ENDS or name in given]
    return named if pairs else likely if len(likely) >= 2 else others


def _mostly_distinct(cells: Column) -> bool:
    if pa.types.is_list(cells.type) or cells.null_count > len(cells) / 2:
        return False
    some = sample(cells)
    return len(some.unique()) >= 0.5 * len(some)


def _overlap(ends: Column, ids: Column) -> float:
    """The share of `ends` that are among `ids`. Only the few ends are hashed."""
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
        if table is not None and (wanted := _plain_integers(ends)) is not None:
            return table.take(wanted, mode="clip")
        return positions(ends, ids.combine_chunks())

    return locate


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


def mismatch(ids: Column, ends: Column) -> str:
    """Say why edge ends might not match the node ids, and what to do."""
    ends = sample(ends)
    before = _overlap(ends, ids)
    for cause, rewrite in _REWRITES.items():
        if _overlap(rewrite(ends), rewrite(ids)) > max(0.5, before + 0.2):
            return f"The two files' ids differ in {cause}. Write them alike: ids are exact text."
    return (
        f"The ids there look like {listed(ids[:3].to_pylist())}. The node table may be incomplete, "
        "or the wrong columns were taken: see --id, --edge-from and --edge-to."
    )
