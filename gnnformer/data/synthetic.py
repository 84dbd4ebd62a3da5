"""A generated graph whose homophily can be set apart from its degree and its features."""

import numpy as np
from numpy.typing import NDArray

from gnnformer.data.assembly.arrays import numbered
from gnnformer.data.datasets.catalog import SYNTHETIC
from gnnformer.errors import InputError
from gnnformer.graph import Graph, undirected


def synthetic_graph(
    *,
    nodes: int = 400,
    classes: int = 4,
    features: int = 16,
    degree: float = 8,
    homophily: float = 0.6,
    signal: float = 1.5,
    seed: int = 0,
) -> Graph:
    """Draw a contextual stochastic block model with classes of equal size.

    Args:
        degree: The mean number of neighbours.
        homophily: The share of edges within a class. The others join any two classes alike.
        signal: The distance of a class's mean features from the origin, under unit noise.
        seed: With the same seed, graphs of different homophily share labels and features.
    """
    if not (2 <= classes <= nodes // 2 and features >= 1 and degree >= 0 and 0 <= homophily <= 1):
        raise InputError(
            "A synthetic graph needs two or more classes of two or more nodes, a feature, "
            "a degree of 0 or more and a homophily from 0 to 1."
        )
    size = nodes // classes
    if degree * homophily > size - 1 or degree * (1 - homophily) > size * (classes - 1):
        raise InputError(f"Classes of {size} nodes cannot hold a degree of {degree}. Add nodes.")
    rng = np.random.default_rng(seed)
    # Slot i is in class i % classes; shuffling the slots keeps a node's position uninformative.
    node_at = rng.permutation(nodes)
    labels = np.argsort(node_at) % classes
    means = rng.standard_normal((classes, features))
    means *= signal / np.linalg.norm(means, axis=1, keepdims=True)
    rows = rng.standard_normal((nodes, features), dtype=np.float32)
    rows += means.astype(np.float32)[labels]

    edges = round(nodes * degree / 2)
    within = round(edges * homophily)
    pairs = np.concatenate(
        [
            _draw_pairs(rng, nodes, classes, within, same_class=True),
            _draw_pairs(rng, nodes, classes, edges - within, same_class=False),
        ]
    )
    return Graph(
        name=SYNTHETIC,
        features=rows,
        adjacency=undirected(node_at[pairs // nodes], node_at[pairs % nodes], nodes),
        labels=labels,
        classes=tuple(numbered(classes)),
        ids=numbered(nodes),
    )


def _draw_pairs(
    rng: np.random.Generator, nodes: int, classes: int, count: int, *, same_class: bool
) -> NDArray[np.int64]:
    """Draw exactly `count` distinct pairs of slots, each as `low * nodes + high`."""
    pairs = np.empty(0, np.int64)
    while len(pairs) < count:
        draws = int(1.05 * (count - len(pairs))) + 1000
        first = rng.integers(nodes, size=draws)
        shift = 0 if same_class else rng.integers(1, classes, size=draws)
        second = rng.integers(-(-nodes // classes), size=draws) * classes
        second += (first + shift) % classes
        fresh = np.minimum(first, second) * nodes + np.maximum(first, second)
        pairs = np.sort(np.concatenate([pairs, fresh[(first != second) & (second < nodes)]]))
        pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    return np.delete(pairs, rng.choice(len(pairs), len(pairs) - count, replace=False))
