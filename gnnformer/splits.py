"""The two protocols: a graph's own `given` splits, or `sealed` ones around one test set."""

from typing import Literal

import numpy as np

from gnnformer.errors import InputError
from gnnformer.graph import UNLABELLED, Graph, Split

Protocol = Literal["given", "sealed"]

MIN_LABELS = 10
_TEST_SHARE = 0.2
_VALIDATION_SHARE = 0.4  # of the rest, which makes 48 / 32 / 20


def choose_splits(
    graph: Graph, protocol: Protocol | None = None, count: int | None = None, seed: int = 0
) -> tuple[Protocol, tuple[Split, ...]]:
    """Use the first `count` given splits where the graph has any, and else seal a test set."""
    if protocol == "sealed" or (protocol is None and not graph.splits):
        return "sealed", sealed_splits(graph.labels, count, seed)
    if not graph.splits:
        raise InputError(f"{graph.name} comes with no splits. Use --splits sealed.")
    if count is not None and count > len(graph.splits):
        raise InputError(
            f"--num-splits is {count}, but {graph.name} comes with {len(graph.splits)}. "
            "Ask for fewer, or use --splits sealed."
        )
    return "given", graph.splits[:count]


def sealed_splits(labels: np.ndarray, count: int | None, seed: int) -> tuple[Split, ...]:
    """Set one stratified test set aside, and resample training and validation from the rest."""
    labelled = np.flatnonzero(labels != UNLABELLED)
    if len(labelled) < MIN_LABELS:
        raise InputError(
            f"Only {len(labelled)} nodes have a label, too few to split into training, validation "
            f"and test sets. Label at least {MIN_LABELS}."
        )
    if count is None:  # the larger a validation set, the less there is to average away
        count = int(np.clip(20_000 // len(labelled), 1, 10))
    random = np.random.default_rng(seed)
    rest, test = _stratify(labelled, labels, _TEST_SHARE, random)
    parts = [_stratify(rest, labels, _VALIDATION_SHARE, random) for _ in range(count)]
    if not len(test) or not all(len(val) for _, val in parts):
        raise InputError("The classes are too small to split. Label more nodes of each class.")
    return tuple(Split(train=train, val=val, test=test) for train, val in parts)


def _stratify(
    nodes: np.ndarray, labels: np.ndarray, share: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Take `share` of each class, rounded, but never its last node: (kept, taken)."""
    nodes = random.permutation(nodes)
    classes = labels[nodes].astype(np.min_scalar_type(labels.max()))  # which sorts fastest
    nodes, sizes = nodes[np.argsort(classes, kind="stable")], np.bincount(classes)
    sizes = sizes[sizes > 0]
    starts = np.cumsum(sizes) - sizes
    # Rounding the running total keeps the overall share right when many classes are small.
    quotas = np.diff(np.round(np.cumsum(sizes) * share), prepend=0)
    quotas = np.minimum(np.maximum(quotas, sizes * share > 0.5), sizes - 1)
    taken = np.arange(len(nodes)) - np.repeat(starts, sizes) < np.repeat(quotas, sizes)
    return np.sort(nodes[~taken]), np.sort(nodes[taken])
