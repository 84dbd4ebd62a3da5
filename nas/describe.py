"""Show how a graph was read: `python -m nas.describe [GRAPH] [--json]`."""

import json as jsonlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gnnformer.data.datasets.catalog import BENCHMARKS, SYNTHETIC
from gnnformer.data.source import GraphSource
from gnnformer.errors import InputError, printable
from nas.cli.options import run_command

if TYPE_CHECKING:
    from gnnformer.graph import Graph, Split

_MAX_ROWS = 40


def describe(
    source: GraphSource,
    json: Annotated[bool, typer.Option("--json", help="Print the facts as JSON.")] = False,
) -> None:
    """Show how a graph is read, and what to expect of it. With none, list the named data sets."""
    from gnnformer.data.load import load_graph

    if not source.given:
        _list_data_sets(source, json)
    else:
        (_show_json if json else _show)(load_graph(source))


def _list_data_sets(source: GraphSource, json: bool) -> None:
    from gnnformer.data.datasets.benchmarks import find_benchmark

    rows = [(SYNTHETIC, "a generated graph; see --homophily", "accuracy", 0, True)]
    for name, entry in BENCHMARKS.items():
        on_disk = find_benchmark(name, source.data_dir) is not None
        rows.append((name, entry.about, entry.metric, entry.splits, on_disk))
    header = ("dataset", "about", "metric", "splits", "available")
    if json:
        print(jsonlib.dumps([dict(zip(header, row, strict=True)) for row in rows], indent=2))
    else:
        _print_table([header, *((*r[:3], r[3] or "", "now" if r[4] else "download") for r in rows)])


def _show_json(graph: "Graph") -> None:
    from gnnformer.homophily import measured_facts
    from nas.cli.advice import advice_data, advice_for

    split = None
    with suppress(InputError):  # a graph with too few labels to search can still be counted
        split = _splits(graph)[1][0]
    facts = measured_facts(graph, split)
    print(jsonlib.dumps(facts | advice_data(advice_for(graph, facts)), indent=2))


def _show(graph: "Graph") -> None:
    import numpy as np

    from gnnformer.homophily import measured_facts
    from nas.cli.advice import advice_for, advice_text, nearest_rows
    from nas.results.known_graphs import MEASURES

    protocol, splits = _splits(graph)
    facts = measured_facts(graph, splits[0])
    isolated = int((np.diff(graph.adjacency.indptr) == 0).sum())
    storage = "dense" if isinstance(graph.features, np.ndarray) else "sparse"
    rows = [
        ("graph", graph.name),
        ("nodes", f"{graph.num_nodes:,} ({facts['labelled']:,} labelled, {isolated:,} isolated)"),
        ("edges", f"{graph.num_edges:,} (linked pairs, without self-loops or repeats)"),
        *([("relations", _relations(graph))] if graph.relations else []),
        ("features", f"{graph.num_features:,} ({storage})"),
        ("classes", f"{len(graph.classes):,}"),
        ("splits", _splits_line(protocol, splits)),
        *([("held out", graph.held_out)] if graph.held_out else []),
        *([("metric", graph.metric)] if graph.metric else []),
    ]
    for key, name in {"edge_homophily": "edge homophily", **MEASURES}.items():
        form = "{:+z.1f} points" if key == "probe_gain" else "{:z.3f}"
        rows.append((name, "undefined" if facts[key] is None else form.format(facts[key])))
    _print_table(rows)

    counts = np.bincount(graph.labels[graph.labels >= 0], minlength=len(graph.classes))
    classes = [
        (name, f"{n:,}", f"{n / counts.sum():.1%}")
        for name, n in zip(graph.classes, counts, strict=True)
    ]
    print()
    _print_table([("class", "nodes", "share"), *_shortened(classes)])
    if graph.encoding.get("columns") or "structure" in graph.encoding:
        print()
        _print_table([("column", "treatment", "features"), *_columns(graph.encoding)])
    if notes := list(filter(None, (*graph.notes, graph.direction))):
        print("", *map(printable, notes), sep="\n")
    print()
    if not isinstance(advice := advice_for(graph, facts), str):
        _print_table(nearest_rows(advice))
        print()
    print(advice_text(advice))


def _relations(graph: "Graph") -> str:
    return ", ".join(f"{name}: {matrix.nnz:,}" for name, matrix in graph.relations.items())


def _splits(graph: "Graph") -> tuple[str, Sequence["Split"]]:
    from gnnformer.data.splits import choose_splits

    try:
        return choose_splits(graph)
    except InputError as error:
        raise InputError(f"{graph.name}: {error}") from None


def _splits_line(protocol: str, splits: Sequence["Split"]) -> str:
    first = splits[0]
    sizes = f"{len(first.train):,} train, {len(first.val):,} validation, {len(first.test):,} test"
    return f"{len(splits)} {protocol} ({'the first: ' if splits[1:] else ''}{sizes})"


def _columns(encoding: dict[str, Any]) -> Iterator[tuple[object, ...]]:
    """A row per column, or per treatment where the columns are too many to list."""
    roles = {"id": "node id", "label": "label", "edge_from": "edge end", "edge_to": "edge end"}
    for key, role in (roles | {"weight": "edge weight", "edge_type": "edge kind"}).items():
        if encoding.get(key):
            yield encoding[key], role, ""
    rows = [(name, "split", 0) for name in encoding.get("splits", ())]
    rows += [(entry["name"], _treatment(entry), entry["width"]) for entry in encoding["columns"]]
    rows += [(name, f"left out: {why}", 0) for name, why in encoding.get("left_out", {}).items()]
    for treatment in dict.fromkeys(row[1] for row in rows):
        group = [row for row in rows if row[1] == treatment]
        if len(group) > _MAX_ROWS:
            name = f"{group[0][0]} and {len(group) - 1:,} more"
            group = [(name, treatment, sum(row[2] for row in group))]
        yield from ((name, treatment, f"{width:,}" if width else "") for name, _, width in group)
    if "structure" in encoding:
        yield "(the edges)", "degree and position", ""


def _treatment(entry: dict[str, Any]) -> str:
    from gnnformer.data.features.scales import is_boolean

    scale = entry["scales"][0] if entry["kind"] == "number" else None
    if scale is None:
        treatment = entry["kind"]
    elif is_boolean(scale):
        treatment = "boolean"
    else:
        treatment = "number, log-scaled" if scale["log_unit"] else "number, scaled"
    return treatment + (", gaps filled and marked" if entry.get("gaps") else "")


def _shortened(rows: list[tuple[str, str, str]]) -> list[tuple[str, str, str]]:
    more = len(rows) - _MAX_ROWS
    return rows if more <= 1 else [*rows[:_MAX_ROWS], (f"and {more:,} more", "", "")]


def _print_table(rows: Iterable[Iterable[object]]) -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(48, max(map(len, column))) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


if __name__ == "__main__":
    run_command(describe)
