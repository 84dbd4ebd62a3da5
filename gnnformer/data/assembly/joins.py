"""One node table from several: stacked, side by side, and with one row for each id."""

import dataclasses
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gnnformer.data.assembly.ids import (
    NEO4J_ID,
    are_distinct,
    as_integers,
    distinct_share,
    named_ids,
    overlap,
    rewritten,
    shifted,
)
from gnnformer.data.source import GraphSource
from gnnformer.data.table import (
    WHOLE_DECIMAL,
    Column,
    Table,
    as_text,
    factorize,
    listed,
    mask,
    plain_name,
    sample,
    share,
)
from gnnformer.errors import InputError


def combine(
    tables: list[Table], source: GraphSource, stored: dict[str, Any], notes: list[str]
) -> Table:
    """Stack the tables that have the same columns, and join the others on the id."""
    by_columns: dict[frozenset[str], list[Table]] = {}
    for table in _named_alike(_without_own_row_numbers(tables)):
        by_columns.setdefault(frozenset(table.columns), []).append(table)
    groups = list(by_columns.values())
    stacks = [_stack(group) for group in groups]
    if len(stacks) == 1:
        return stacks[0]
    id_columns = _id_columns(stacks, source.id or stored.get("id"))
    if id_columns is None:
        return _side_by_side(stacks, notes)

    id_column = source.id if source.id in id_columns else id_columns[0]
    for stack, own in zip(stacks[1:], id_columns[1:], strict=True):
        _require_joinable(stacks[0], id_columns[0], stack, own, source)
    renamed = [
        table.renamed(id_column if name == own else name for name in table.columns)
        for group, own in zip(groups, id_columns, strict=True)
        for table in group
    ]
    joined = _stack(renamed)
    samples = (sample(stack.text(own)) for stack, own in zip(stacks, id_columns, strict=True))
    if any(share(ids, WHOLE_DECIMAL) == 1 for ids in samples):
        ids = as_integers(joined.text(id_column))  # 7.0 in one file is 7 in another
        joined = dataclasses.replace(joined, columns=joined.columns | {id_column: ids})
    joined = one_row_each(joined, id_column)
    sizes = ", ".join(f"{len(stack):,} rows of {stack.where}" for stack in stacks)
    notes.append(f"Joined {sizes} on {id_column!r}, into {len(joined):,} nodes.")
    return joined


def _without_own_row_numbers(tables: list[Table]) -> list[Table]:
    """Drop the index that pandas writes, where it starts from 0 in several files beside the ids."""

    def is_numbered(table: Table) -> bool:
        first, *others = table.columns
        return (
            plain_name(first) in ("column1", "unnamed0")
            and table.text(first).equals(table.row_numbers(0))
            and any(_may_be_ids(table.columns[name]) for name in others)
        )

    if len(tables) < 2 or sum(map(is_numbered, tables)) < 2:
        return tables
    return [table.only(*list(table.columns)[is_numbered(table) :]) for table in tables]


def _named_alike(tables: list[Table]) -> list[Table]:
    """Give a column one spelling in all tables, and columns without names a position in all."""
    result: list[Table] = []
    spellings: dict[str, str] = {}
    for table in tables:
        if table.headed:
            names = [
                name if NEO4J_ID.search(name) else spellings.get(plain_name(name), name)
                for name in table.columns
            ]
            table = table.renamed(names) if len(set(names)) == len(names) else table
            spellings |= {plain_name(name): name for name in table.columns if plain_name(name)}
        elif result and not _has_more_rows(table, result[0]):
            width = len({name for earlier in result for name in earlier.columns})
            shared = _shares_ids(table, result[0])  # the first column of each then counts once
            later = (str(width + i + 1) for i in range(len(table.columns) - shared))
            table = table.renamed([*list(result[0].columns)[:shared], *later])
        result.append(table)
    return result


def _shares_ids(table: Table, first: Table) -> bool:
    own, other = (t.text(next(iter(t.columns))) for t in (table, first))
    return len(table.columns) > 1 and _may_be_ids(own) and overlap(sample(own), other) >= 0.5


def _has_more_rows(table: Table, first: Table) -> bool:
    """Whether a table without a header has the same columns as the first, for other nodes."""
    return table.columns.keys() == first.columns.keys() and not _shares_ids(table, first)


def _may_be_ids(cells: Column) -> bool:
    return distinct_share(cells) >= 0.9 and (
        share(as_integers(as_text(sample(cells))), r"^-?\d*[.,]\d") < 0.5
    )


def _id_columns(tables: list[Table], wanted: str | None) -> list[str] | None:
    """Each table's column of ids, or None if the tables have only their order in common."""
    possible = [[n for n, cells in t.columns.items() if _may_be_ids(cells)] for t in tables]
    shared = [name for name in possible[0] if all(name in t.columns for t in tables)]
    found = [
        (wanted and table.lookup(wanted)) or next(iter([*named_ids(table), *shared]), None)
        for table in tables
    ]
    for at, table in enumerate(tables):
        # With no name to go by, ids are the first column of a bare table, or stand beside a label.
        if not any(found) and (not table.headed or len(table.columns) == 2):
            found[at] = next((n for n in list(table.columns)[:1] if n in possible[at]), None)
    known = [table.text(name) for table, name in zip(tables, found, strict=True) if name]
    for at, table in enumerate(tables):
        if found[at] is None and known:  # the column that holds the other tables' ids
            fits = [n for n in possible[at] if overlap(sample(table.text(n)), known[0]) >= 0.5]
            found[at] = fits[0] if len(fits) == 1 else None
    if all(found):
        return list(filter(None, found))
    if sum(map(bool, possible)) <= 1 and len(set(map(len, tables))) == 1:
        return None
    raise InputError(
        f"{listed(table.where for table in tables)} have different columns, and no column of ids "
        "to join them on. Give that column the same name in each file, or name it with --id."
    )


def _require_joinable(first: Table, name: str, table: Table, own: str, source: GraphSource) -> None:
    """Refuse ids that were meant to match and do not, or that match by accident."""
    ids, others = first.text(name), table.text(own)
    problem = f"The ids in {table.where} do not match those in {first.where}."
    groups = {match[1] for column in (name, own) if (match := NEO4J_ID.search(column))}
    if len(groups) > 1:
        if pc.any(pc.is_in(others, ids.combine_chunks())).as_py():
            raise InputError(
                f"{first.where} and {table.where} use the same ids for different nodes, in "
                f"{name!r} and {own!r}. Give every node an id of its own."
            )
    elif not (first.columns.keys() - {name}) & (table.columns.keys() - {own}):
        matching = max(overlap(sample(others), ids), overlap(sample(ids), others))
        if cause := (matching > 0 and shifted(others, ids)) or rewritten(others, ids):
            raise InputError(f"{problem} {cause}")
        label = source.label or ""
        if matching < 0.5 and any(
            len(t.columns) == 2 and label in t.columns for t in (first, table)
        ):
            raise InputError(f"{problem} Most labelled nodes would have no features. Check --id.")


def _side_by_side(tables: list[Table], notes: list[str]) -> Table:
    columns: dict[str, Column] = {}
    for table in tables:
        for name in columns.keys() & table.columns.keys():
            raise InputError(
                f"{table.where} repeats the column {name!r}, and has no ids to join it on. "
                "Give each file a column of ids, or the same columns."
            )
        columns |= table.columns
    joined = _from_parts(tables, columns, [np.arange(len(table)) for table in tables])
    notes.append(f"{joined.where} share no ids, so their rows were paired in order.")
    return joined


def _stack(tables: list[Table]) -> Table:
    """Put the tables' rows below each other. A column is empty where a table lacks it."""
    if len(tables) == 1:
        return tables[0]
    types = {(name, cells.type) for table in tables for name, cells in table.columns.items()}
    kinds = Counter(name for name, _ in types)  # a column of several types becomes text
    pieces = [
        pa.table({n: as_text(cells) if kinds[n] > 1 else cells for n, cells in t.columns.items()})
        for t in tables
    ]
    stacked = pa.concat_tables(pieces, promote_options="default")
    columns = dict(zip(stacked.column_names, stacked.columns, strict=True))
    starts = np.cumsum([0, *map(len, tables)])
    every = np.arange(starts[-1], dtype=np.int32)
    rows = [np.where(every < starts[i + 1], every - starts[i], -1) for i in range(len(tables))]
    return _from_parts(tables, columns, rows)


def _from_parts(tables: list[Table], columns: dict[str, Column], rows: list[Any]) -> Table:
    parts = [dataclasses.replace(table, columns=dict.fromkeys(table.columns)) for table in tables]
    separators = {table.separator for table in tables}
    return Table(
        where=" + ".join(table.where for table in tables),
        columns=columns,
        places=np.arange(len(rows[0])) + 1,
        unit="row",
        headed=any(table.headed for table in tables),
        separator=separators.pop() if len(separators) == 1 else None,
        parts=tuple(zip(parts, rows, strict=True)),
    )


def one_row_each(nodes: Table, id_column: str) -> Table:
    """Merge the rows that share an id. Their filled cells must agree."""
    if are_distinct(nodes.text(id_column)):
        return nodes
    codes, distinct = factorize(nodes.text(id_column))
    if (codes < 0).any():
        raise InputError(
            f"{nodes.at(int(codes.argmin()), id_column)}: the id is empty. "
            "Give the node an id, or delete the row."
        )

    def first_rows(rows: Any) -> Any:
        """The first of `rows` for each id, or -1."""
        first = np.full(len(distinct), len(nodes))
        np.minimum.at(first, codes[rows], rows)
        return np.where(first < len(nodes), first, -1)

    columns = {}
    for name, cells in nodes.columns.items():
        filled = np.flatnonzero(mask(cells.is_valid()))
        first = first_rows(filled)
        later = filled[first[codes[filled]] != filled]
        before, again = (as_text(cells.take(rows)) for rows in (first[codes[later]], later))
        if (differs := mask(pc.not_equal(as_integers(before), as_integers(again)))).any():
            at = int(differs.argmax())
            row = int(later[at])
            raise InputError(
                f"{nodes.at(row, name)}: the id {distinct[codes[row]].as_py()!r} is also on "
                f"{nodes.place(int(first[codes[row]]), name)}, with {before[at].as_py()!r} "
                f"instead of {again[at].as_py()!r}. Keep one of the rows, or check --id."
            )
        columns[name] = cells.take(pa.array(first, mask=first < 0))
    parts = []
    for part, rows in nodes.parts:
        first = first_rows(np.flatnonzero(rows >= 0))
        parts.append((part, np.where(first >= 0, rows[first], -1)))
    places = nodes.places[first_rows(np.arange(len(nodes)))]
    return dataclasses.replace(nodes, columns=columns, places=places, parts=tuple(parts))
