"""Graphs, the GNNFormer model and its training. Nothing here knows of Optuna or Ray."""

from typing import TYPE_CHECKING

from gnnformer.lazy import lazy_exports

if TYPE_CHECKING:
    from gnnformer.config import Architecture, Candidate, Training
    from gnnformer.data.load import load_graph
    from gnnformer.data.source import GraphSource
    from gnnformer.errors import InputError
    from gnnformer.graph import Graph
    from gnnformer.nn.module import GNNFormer

__all__ = [
    "Architecture",
    "Candidate",
    "GNNFormer",
    "Graph",
    "GraphSource",
    "InputError",
    "Training",
    "load_graph",
]

__getattr__ = lazy_exports(
    __name__,
    Architecture="config",
    Candidate="config",
    GNNFormer="nn.module",
    Graph="graph",
    GraphSource="data.source",
    InputError="errors",
    Training="config",
    load_graph="data.load",
)
