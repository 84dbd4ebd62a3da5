"""From a table of node attributes to a graph's labels, splits and features."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gnnformer.data.cells import Spelling, find_spelling
from gnnformer.data.encoding import CONSTANT, apply_columns, fit_columns, join_blocks
from gnnformer.data.labels import check_classes, read_labels
from gnnformer.data.leaks import find_leaks
from gnnformer.data.masks import read_masks, splits_from_masks
from gnnformer.data.source import GraphSource
from gnnformer.data.structure import FORMAT, fit_structure, structural_features
from gnnformer.data.table import Table, listed
from gnnformer.errors import InputError
from gnnformer.graph import UNLABELLED, Graph, Split

_ENOUGH_LABELS = 30
_COPY, _IGNORED = "copy of the label", "ignored"


def attributed_graph(
    name: str,
    table: Table,
    ids: NDArray[Any],
    adjacency: Callable[[], sparse.csr_array],
    source: GraphSource,
    encoding: dict[str, Any] | None,
    *,
    roles: dict[str, str | None],
    unused: dict[str, str],
    notes: list[str],
) -> Graph:
    """Build a graph from its nodes' attributes.

    Args:
        adjacency: Called late, so that the edges can be sorted while the columns are read.
        roles: The columns that served as `id`, `edge_from`, `edge_to` and `weight`.
        unused: Columns that the reader would leave out, with its reasons.
    """
    if encoding is None:
        if source.label is None:
            raise InputError(
                f"{table.where}: name the column to predict with --label. "
                f"The choices are: {listed(table.columns, 30) or 'none'}."
            )
        label: str | None = table.find(source.label, "--label")
    elif not encoding:
        raise InputError(
            f"The run was trained on a feature matrix, and {table.where} has named columns. "
            "Give the graph in the form that the run had."
        )
    else:
        label = table.lookup(source.label or encoding.get("label", ""))
        # Without a header, a feature moves into the place of a label column that was removed.
        label = None if label in {entry["name"] for entry in encoding["columns"]} else label
    labels, classes = read_labels(table, label, source, notes)
    chosen = Spelling(decimal=source.decimal, date_order=source.date_order)

    splits: tuple[Split, ...] = ()
    if encoding is None:
        check_classes(f"{table.where}: the label {label!r}", labels, classes)
        spelling = find_spelling(table, chosen)
        left_out = {table.find(column, "--ignore"): _IGNORED for column in source.ignore}
        names = [c for c in table.columns if c not in left_out and c not in (label, roles["id"])]
        split_columns, masks = read_masks(table, names, source, spelling)
        splits = splits_from_masks(table.where, masks, labels, notes)
        if splits and not source.split_column:
            notes.append(f"Took the splits from {listed(split_columns)}.")

        keep = {table.find(column, "--keep") for column in source.keep}
        left_out |= {c: why for c, why in unused.items() if c in names and c not in keep}
        names = [c for c in names if c not in left_out and c not in split_columns]
        visible = labels != UNLABELLED
        # Test labels do not even decide which columns are used. Only where splits overlap so far
        # that few others would be left are the later splits' counted.
        for split in splits:
            if split is splits[0] or np.delete(visible, split.test).sum() >= _ENOUGH_LABELS:
                visible[split.test] = False
        suspects = [column for column in names if column not in keep]
        copies, telling = find_leaks(table, suspects, labels, np.flatnonzero(visible))
        names = [column for column in names if column not in copies]
        entries, blocks, dropped = fit_columns(table, names, keep, spelling, notes)
        left_out |= dict.fromkeys(copies, _COPY) | dropped
        _note_left_out(left_out, [column for column in telling if column not in dropped], notes)
        encoding = {
            "format": FORMAT,
            **roles,
            "label": label,
            "splits": split_columns,
            "spelling": dataclasses.asdict(spelling),
            "columns": entries,
            "left_out": left_out,
        }
        if not entries:
            encoding["structure"] = fit_structure(adjacency(), ids)
            notes.append("No column is a feature, so degree and position in the graph stand in.")
    else:
        spelling = find_spelling(table, chosen, Spelling(**encoding.get("spelling", {})))
        blocks = apply_columns(table, encoding["columns"], spelling, notes)
    if "structure" in encoding:
        blocks.append(structural_features(encoding["structure"], adjacency(), ids).T)
    return Graph(
        name=name,
        features=join_blocks(blocks),
        adjacency=adjacency(),
        labels=labels,
        classes=classes,
        ids=ids,
        splits=splits,
        encoding=encoding,
        notes=tuple(notes),
    )


def _note_left_out(left_out: dict[str, str], telling: list[str], notes: list[str]) -> None:
    groups = [
        f"{listed((name for name, why in left_out.items() if why == reason), 4)} ({reason})"
        for reason in dict.fromkeys(left_out.values())
        if reason not in (_IGNORED, CONSTANT)
    ]
    if groups:
        notes.append(f"Left out {'; '.join(groups)}. --keep COLUMN uses one anyway.")
    if telling:
        notes.append(
            f"The label nearly follows from {listed(telling)}. If that is a leak, use --ignore."
        )
