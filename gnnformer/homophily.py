"""How labels relate across edges, after Platonov et al. (arXiv 2209.06177).

Every measure counts the edges whose two ends are labelled, and ignores their weights.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import sparse

from gnnformer.graph import UNLABELLED, Graph, Split
from gnnformer.probe import probe_gain
from gnnformer.training.task import Task

_MOST_MIDDLES = 20_000  # nodes through which two-hop paths are counted


@dataclass(frozen=True, kw_only=True)
class Homophily:
    """A measure is None where it is undefined: no labelled edge, or all within one class.

    Attributes:
        edge: The share of edges within a class.
        adjusted: `edge` less its chance level, scaled so that 0 is chance and 1 is perfect.
        informativeness: The share of a label's entropy that a neighbour's label explains.
    """

    edge: float | None = None
    adjusted: float | None = None
    informativeness: float | None = None


def measure_homophily(graph: Graph) -> Homophily:
    return _measure(graph.adjacency, graph.labels, len(graph.classes))


def training_homophily(task: Task) -> float | None:
    """The adjusted homophily among the first split's training nodes."""
    known, labels = task.folds[0].train, np.full(task.sizes.nodes, UNLABELLED)
    labels[known.nodes] = known.labels
    return _measure(task.adjacency, labels, task.num_classes).adjusted


def two_hop_homophily(graph: Graph) -> float | None:
    """The adjusted homophily between two different labelled neighbours of one node.

    A node counts once for each such neighbour, not for each pair, or hubs would decide alone.
    """
    random, size = np.random.default_rng(0), len(graph.classes)
    count = min(graph.num_nodes, _MOST_MIDDLES)
    rows = graph.adjacency[random.choice(graph.num_nodes, count, replace=False)]
    middles, labels = rows.tocoo().row, graph.labels[rows.indices]
    known = labels != UNLABELLED
    entries = np.ones(known.sum()), (middles[known], labels[known])
    around = sparse.csr_array(entries, (rows.shape[0], size))
    others = around.sum(1) - 1
    weighed = sparse.diags_array((others > 0) / others.clip(1)) @ around
    return _of_pairs((around.T @ weighed).toarray() - np.diag(weighed.sum(0))).adjusted


def _measure(adjacency: sparse.csr_array, labels: np.ndarray, classes: int) -> Homophily:
    # Class 0 is for the unlabelled. The narrowest type keeps the look-ups in the cache.
    size = classes + 1
    labels = (labels - UNLABELLED).astype(np.min_scalar_type(size**2))
    pairs = np.repeat(labels * size, np.diff(adjacency.indptr))
    pairs += labels[adjacency.indices]
    parts = np.array_split(pairs, 1 + len(pairs) // 2**20)  # bincount widens its input to 64 bits
    flat = reduce(np.add, (np.bincount(part, minlength=size**2) for part in parts))
    return _of_pairs(flat.reshape(size, size)[1:, 1:])


def _of_pairs(counts: np.ndarray) -> Homophily:
    """`counts` has a row for the class at one end, and a column for the class at the other."""
    if not counts.any():
        return Homophily()
    joint = counts / counts.sum()
    shares, edge = joint.sum(1), float(joint.trace())
    if np.count_nonzero(shares) < 2:
        return Homophily(edge=edge)
    chance = float(shares @ shares)
    return Homophily(
        edge=edge,
        adjusted=(edge - chance) / (1 - chance),
        informativeness=2 - _entropy(joint) / _entropy(shares),
    )


def _entropy(shares: np.ndarray) -> float:
    present = shares[shares > 0]
    return float(-(present * np.log(present)).sum())


def graph_facts(graph: Graph) -> dict[str, int | float | None]:
    """Count a graph, and measure its homophily."""
    homophily = measure_homophily(graph)
    return {
        "nodes": graph.num_nodes,
        "edges": graph.num_edges,
        "features": graph.num_features,
        "classes": len(graph.classes),
        "labelled": int((graph.labels != UNLABELLED).sum()),
        "edge_homophily": homophily.edge,
        "adjusted_homophily": homophily.adjusted,
        "label_informativeness": homophily.informativeness,
    }


def measured_facts(graph: Graph, split: Split | None) -> dict[str, int | float | None]:
    """All that `summary.json` and `describe --json` give. The probe needs a split."""
    return graph_facts(graph) | {
        "two_hop_homophily": two_hop_homophily(graph),
        "probe_gain": probe_gain(graph, split) if split else None,
    }
