"""From a table of node attributes to a graph's labels, splits and features."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gnnformer.data.features.cells import Spelling
from gnnformer.data.features.encoding import Encoded, apply_columns, fit_columns, join_blocks
from gnnformer.data.features.kinds import KINDS
from gnnformer.data.features.leaks import IGNORED, without_leaks
from gnnformer.data.features.repeats import find_groups, note_groups
from gnnformer.data.features.screening import Console
from gnnformer.data.features.spellings import Dialect
from gnnformer.data.features.structure import FORMAT, structural_features
from gnnformer.data.source import GraphSource
from gnnformer.data.splits import sealed_splits
from gnnformer.data.table import Table, listed
from gnnformer.data.targets.classes import check_classes
from gnnformer.data.targets.given_splits import splits_from_masks
from gnnformer.data.targets.labels import read_labels
from gnnformer.data.targets.masks import read_masks
from gnnformer.errors import InputError, unknown
from gnnformer.graph import Graph, Split


def attributed_graph(
    name: str,
    table: Table,
    ids: NDArray[Any],
    adjacency: Callable[[], sparse.csr_array],
    source: GraphSource,
    encoding: dict[str, Any] | None,
    *,
    roles: dict[str, Any],
    unused: dict[str, str],
    notes: list[str],
) -> Graph:
    """Build a graph from its nodes' attributes: as `encoding` says, or else by the evidence.

    Args:
        adjacency: Called late, so that the edges can be sorted while the columns are read.
        roles: The columns that served as `id`, `edge_from`, `edge_to` and `weight`.
        unused: Columns that the reader would leave out, with its reasons.
    """
    training, label = encoding is None, _find_label(table, source, encoding)
    labels, classes = read_labels(table, label, source, notes, training=training)
    chosen = Spelling(decimal=source.decimal, date_order=source.date_order)
    dialect = Dialect(table, chosen, Spelling(**encoding.get("spelling", {})) if encoding else None)

    splits: tuple[Split, ...] = ()
    if encoding is None:
        check_classes(f"{table.where}: the label {label!r}", labels, classes)
        left_out = {table.find(column, "--ignore"): IGNORED for column in source.ignore}
        names = [c for c in table.columns if c not in left_out and c not in (label, roles["id"])]
        split_columns, masks = read_masks(table, names, source)
        splits = splits_from_masks(table.where, masks, labels, notes)
        if splits and not source.split_column:
            notes.append(f"Took the splits from {listed(split_columns)}.")

        keep = [table.find(column, "--keep") for column in source.keep]
        left_out |= {c: why for c, why in unused.items() if c in names and c not in keep}
        names = [c for c in names if c not in left_out and c not in split_columns]
        kinds = _given_kinds(table, source, names)
        columns, faults = fit_columns(
            table, ids, names, dialect, Console(labels), keep=keep, kinds=kinds
        )
        encoding = {
            "format": FORMAT,
            **roles,
            "label": label,
            "splits": split_columns,
            "spelling": dataclasses.asdict(dialect.usual),
            "columns": [column.entry for column in columns],
            "kept": keep,
            "left_out": left_out | faults,
        }
    else:
        _require_stored_kinds(table, source, encoding["columns"])
        columns = apply_columns(table, ids, encoding["columns"], dialect)
        encoding = encoding | {"columns": [column.entry for column in columns]}
    sample = {} if training else {column.entry["name"]: column.sample for column in columns}
    blocks = _take_blocks(columns, notes)
    if "structure" in encoding:
        blocks.append(structural_features(encoding["structure"], adjacency(), ids).T)
    features = join_blocks(blocks) if blocks else np.empty((len(table), 0), np.float32)
    groups = find_groups(features, encoding["columns"]) if training else None
    notes += [] if splits else note_groups(groups)
    graph = Graph(
        name=name,
        features=features,
        groups=groups,
        adjacency=adjacency(),
        labels=labels,
        classes=classes,
        label=label,
        ids=ids,
        splits=splits,
        encoding=encoding,
        notes=tuple(notes),
        sample=sample,
    )
    if not training:
        return graph
    # These are the default splits. Whoever chooses others calls `without_leaks` again.
    with contextlib.suppress(InputError):  # too few labels to split, so there is no test set
        splits = splits or sealed_splits(labels, 1, 0, graph.groups)
    return without_leaks(dataclasses.replace(graph, unscreened=graph), splits)


def _find_label(table: Table, source: GraphSource, encoding: dict[str, Any] | None) -> str | None:
    if encoding is None:
        if source.label is None:
            raise InputError(
                f"{table.where}: name the column to predict with --label. "
                f"The choices are: {listed(table.columns, 30) or 'none'}."
            )
        return table.find(source.label, "--label")
    if not encoding:
        raise InputError(
            f"The run was trained on a feature matrix, and {table.where} has named columns. "
            "Give the graph in the form that the run had."
        )
    label = table.lookup(source.label or encoding.get("label", ""))
    # Without a header, a feature moves into the place of a label column that was removed.
    return None if label in {entry["name"] for entry in encoding["columns"]} else label


def _typed(source: GraphSource) -> list[tuple[str, str]]:
    """Each `--type`, as a column and a kind."""
    pairs = []
    for option in source.type:
        column, _, kind = option.rpartition("=")
        if not column:
            raise InputError(f"--type takes COLUMN=KIND, such as zip=category, not {option!r}.")
        if (kind := kind.strip().lower()) not in (choices := sorted([*KINDS, "boolean"])):
            raise InputError(f"--type {option!r}: {unknown('kind', kind, choices)}")
        pairs.append((column.strip(), kind))
    return pairs


def _given_kinds(table: Table, source: GraphSource, features: list[str]) -> dict[str, str]:
    kinds: dict[str, str] = {}
    for column, kind in _typed(source):
        if (name := table.find(column, "--type")) not in features:
            raise InputError(f"--type does not apply to {name!r}, which is no feature.")
        if kinds.setdefault(name, kind) != kind:
            raise InputError(f"--type calls {name!r} both {kinds[name]} and {kind}. Give one.")
    return kinds


def _require_stored_kinds(table: Table, source: GraphSource, entries: list[dict[str, Any]]) -> None:
    stored = {entry["name"]: entry["kind"] for entry in entries}
    for column, kind in _typed(source):
        name = table.lookup(column) or column
        if stored.get(name) not in (None, "number" if kind == "boolean" else kind):
            raise InputError(
                f"The run read {name!r} as a {stored[name]}, and --type cannot change that. "
                "Leave the option out, or start a new run."
            )


def _take_blocks(columns: list[Encoded], notes: list[str]) -> list[Any]:
    """Empty the list, so that each block can be freed once it is in the matrix."""
    if strays := [column.stray for column in columns if column.stray]:
        notes.append(
            f"Unreadable cells in {len(strays)} column(s) count as gaps, as {strays[0]}. "
            "--type COLUMN=category would keep them."
        )
    blocks = [column.block for column in columns]
    columns.clear()
    return blocks
