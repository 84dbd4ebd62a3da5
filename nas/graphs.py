"""A run's graph and splits: read for the first time, or again to resume it."""

from pathlib import Path
from typing import Any

from gnnformer.data.load import load_graph
from gnnformer.data.source import GraphSource
from gnnformer.graph import Graph, Split
from gnnformer.splits import Protocol, choose_splits
from nas.folder.manifest import require_same_graph
from nas.folder.store import Store
from nas.settings import Evaluation


def read_graph(
    source: Any, label: str | None, settings: Evaluation
) -> tuple[Graph, Protocol, tuple[Split, ...]]:
    graph = load_graph(source, label=label)
    return graph, *choose_splits(graph, settings.splits, settings.num_splits, settings.seed)


def read_graph_again(store: Store, source: Any = None) -> tuple[Graph, tuple[Split, ...]]:
    """Read `source`, or else the run's own files, and refuse a graph that has changed."""
    manifest = store.manifest
    graph = load_graph(manifest.source if source is None else source)
    _, splits = choose_splits(graph, manifest.protocol, manifest.num_splits, manifest.settings.seed)
    require_same_graph(manifest.fingerprint, manifest.facts, graph, splits)
    return graph, splits


def stored_source(source: Any, label: str | None = None) -> GraphSource | None:
    """Where to read the graph again, or None for one that was passed in memory."""
    if isinstance(source, str | Path):
        source = GraphSource.parse({"dataset": str(source)} | ({"label": label} if label else {}))
    return source.resolved() if isinstance(source, GraphSource) else None
