"""From a table of node attributes to a graph's labels, splits and features."""

import dataclasses
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from gnnformer.data.cells import BOOLEANS, GAP_MARKS, Spelling, find_spelling, parse_numbers
from gnnformer.data.encoding import CONSTANT, apply_columns, fit_columns, join_blocks
from gnnformer.data.labels import as_number, check_classes, to_classes
from gnnformer.data.leaks import find_leaks
from gnnformer.data.limits import MAX_CLASSES
from gnnformer.data.masks import PARTS, splits_from_masks
from gnnformer.data.source import GraphSource
from gnnformer.data.structure import FORMAT, fit_structure, structural_features
from gnnformer.data.table import Table, factorize, listed, plain_name, sample, values
from gnnformer.errors import InputError
from gnnformer.graph import UNLABELLED, Graph, Split

_PART_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "dev"], "val"),
    **dict.fromkeys(["test", "testing", "holdout"], "test"),
    **dict.fromkeys(["", "na", "nan", "null", "none", "unused", "predict"], ""),
    **dict.fromkeys(["unlabelled", "unlabeled"], ""),
}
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
    labels, classes = _read_labels(table, label, source, notes)
    chosen = Spelling(decimal=source.decimal, date_order=source.date_order)

    splits: tuple[Split, ...] = ()
    if encoding is None:
        check_classes(f"{table.where}: the label {label!r}", labels, classes)
        spelling = find_spelling(table, chosen)
        left_out = {table.find(column, "--ignore"): _IGNORED for column in source.ignore}
        names = [c for c in table.columns if c not in left_out and c not in (label, roles["id"])]
        split_columns, masks = _read_masks(table, names, source, spelling)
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


def read_weights(edges: Table, name: str, source: GraphSource, notes: list[str]) -> NDArray[Any]:
    only = dataclasses.replace(edges, columns={name: edges.columns[name]})
    weights = parse_numbers(edges, name, find_spelling(only, Spelling(decimal=source.decimal)))
    cells = edges.columns[name]
    filled = cells.is_valid().to_numpy()
    if weights is None:
        weights = pa.array(map(as_number, values(edges.text(name).fill_null(""))), pa.float64())
        weights = weights.to_numpy(zero_copy_only=False)
    for row in np.flatnonzero(filled & ~(weights >= 0)).tolist():
        if str(cells[row].as_py()).casefold() not in GAP_MARKS:
            raise InputError(
                f"{edges.at(row, name)}: {cells[row].as_py()!r} is not a weight. "
                "Write a number of 0 or more, or leave out --weight."
            )
    if len(weights) and np.isnan(weights).all():
        raise InputError(f"{edges.where}: {name!r} is empty for every edge. Check --weight.")
    if gaps := int(np.isnan(weights).sum()):
        notes.append(f"{gaps:,} edge(s) without a weight have weight 1.")
    if zeros := int((weights == 0).sum()):
        notes.append(f"Dropped {zeros:,} edge(s) of weight 0.")
    return np.nan_to_num(weights, nan=1)


def _read_labels(
    table: Table, name: str | None, source: GraphSource, notes: list[str]
) -> tuple[NDArray[np.int64], tuple[str, ...]]:
    if name is None:
        return np.full(len(table), UNLABELLED), ()
    codes, distinct = factorize(table.text(name))
    spellings = values(distinct)
    if len(spellings) > 10 * MAX_CLASSES:  # no classes, as `check_classes` will say: be quick
        return codes.astype(np.int64), tuple(spellings)
    counts = np.bincount(codes[codes >= 0], minlength=len(spellings))
    blank = {text.strip().casefold() for text in source.unlabelled}
    marks = [s for s in spellings if s.casefold() in GAP_MARKS and s.casefold() not in blank]
    others = (s for s in spellings if s.casefold() not in GAP_MARKS | blank)
    # Among numbers NA can only be a gap. Among words it may be North America.
    if all(as_number(s) is not None or s.casefold() in BOOLEANS for s in others):
        blank |= GAP_MARKS
    elif marks:
        notes.append(f"The label {marks[0]!r} is a class. If it means no label, use --unlabelled.")

    # 'Spam' and 'spam' are one class, and so are 1 and 1.0, under the commoner spelling.
    names: list[str | None] = [None] * len(spellings)
    commonest: dict[str, str] = {}
    for at in np.argsort(-counts, kind="stable"):
        text = spellings[at]
        if text.casefold() not in blank:
            names[at] = commonest.setdefault(_label_key(text), text)
    if merged := [(s, n) for s, n in zip(spellings, names, strict=True) if n not in (None, s)]:
        notes.append(
            f"Labels spelled alike are one class, as {merged[0][0]!r} and {merged[0][1]!r}."
        )
    if "-1" in names and "0" in names and "-2" not in names:
        notes.append("The label '-1' is a class. If it means no label, use --unlabelled -1.")
    return to_classes(codes, names)


def _label_key(text: str) -> str:
    """What is left of a label without its spelling. Single letters keep their case."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    text = re.sub(r"^(-?\d+)[.,]0+$|(?<=[^\W\d]{2})\.$", r"\1", text)
    return text.casefold() if len(text) > 1 else text


def _read_masks(
    table: Table, names: list[str], source: GraphSource, spelling: Spelling
) -> tuple[list[str], dict[str, NDArray[Any]]]:
    """Read columns of train, val and test, or else columns such as train_mask."""
    columns = [table.find(column, "--split-column") for column in source.split_column]
    found = [name for name in names if _holds_parts(table, name)]
    flags = {}
    for name in names:
        match = re.fullmatch(r"is(.+)|(.+?)masks?", plain_name(name))
        if match and (part := _PART_NAMES.get(match[1] or match[2])):
            flags[part] = name
    flags = flags if "train" in flags else {}
    # Split columns that are not used as such are still no features.
    taken = list(dict.fromkeys([*columns, *found, *flags.values()]))
    if columns or found:
        parts = np.stack([_parts(table, name) for name in columns or found])
        return taken, {part: parts == i for i, part in enumerate(PARTS)}
    masks = {}
    for part, name in flags.items():
        if (numbers := parse_numbers(table, name, spelling)) is None:
            raise InputError(f"{table.where}: the column {name!r} must hold true or false.")
        masks[part] = np.nan_to_num(numbers)
    return taken, masks


def _holds_parts(table: Table, name: str) -> bool:
    cells = table.columns[name]
    if not pa.types.is_string(cells.type):
        return False
    tally = pc.value_counts(sample(cells))
    if len(tally) > 20:
        return False
    parts = Counter[str | None]()
    for entry in values(tally):
        parts[_PART_NAMES.get(plain_name(entry["values"]))] += entry["counts"]
    return bool(parts["train"] and (parts["val"] or parts["test"])) and (
        parts[None] < 0.1 * parts.total()
    )


def _parts(table: Table, name: str) -> NDArray[np.int8]:
    """Each node's position in `PARTS`, or -1."""
    codes, distinct = factorize(table.text(name))
    lookup = np.full(len(distinct) + 1, -1, np.int8)
    for code, text in enumerate(values(distinct)):
        part = _PART_NAMES.get(plain_name(text))
        if part is None:
            raise InputError(
                f"{table.at(int((codes == code).argmax()), name)}: {text!r} is not a part of a "
                "split. Write train, val or test, or leave the cell empty."
            )
        lookup[code] = PARTS.index(part) if part else -1
    return lookup[codes]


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
