"""The two protocols: a graph's own `given` splits, or `sealed` ones around one test set."""

from typing import Literal

import numpy as np

from gnnformer.errors import InputError
from gnnformer.graph import UNLABELLED, Graph, Split

Protocol = Literal["given", "sealed"]

MIN_LABELS = 10
_TEST_SHARE = 0.2
_VALIDATION_SHARE = 0.4  # of the rest, which makes 48 / 32 / 20
_CARVED_SHARE = 0.25


def choose_splits(
    graph: Graph, protocol: Protocol | None = None, count: int | None = None, seed: int = 0
) -> tuple[Protocol, tuple[Split, ...]]:
    """Use the first `count` given splits where the graph has any, and else seal a test set."""
    if protocol == "sealed" or (protocol is None and not graph.splits):
        return "sealed", sealed_splits(graph.labels, count, seed, graph.groups)
    if not graph.splits:
        raise InputError(f"{graph.name} comes with no splits. Use --splits sealed.")
    if count is not None and count > len(graph.splits):
        raise InputError(
            f"--num-splits is {count}, but {graph.name} comes with {len(graph.splits)}. "
            "Ask for fewer, or use --splits sealed."
        )
    return "given", graph.splits[:count]


def sealed_splits(
    labels: np.ndarray, count: int | None, seed: int, groups: np.ndarray | None = None
) -> tuple[Split, ...]:
    """Set one stratified test set aside, and resample training and validation from the rest.

    Nodes with the same number in `groups` are always in the same part.
    """
    labelled = np.flatnonzero(labels != UNLABELLED)
    if len(labelled) < MIN_LABELS:
        raise InputError(
            f"Only {len(labelled)} nodes have a label, too few to split into training, validation "
            f"and test sets. Label at least {MIN_LABELS}."
        )
    if count is None:  # the larger a validation set, the less there is to average away
        count = int(np.clip(20_000 // len(labelled), 1, 10))
    unit_of, classes, sizes = _units(labels[labelled], None if groups is None else groups[labelled])

    def nodes(units: np.ndarray) -> np.ndarray:
        chosen = np.zeros(len(classes), bool)
        chosen[units] = True
        return labelled[chosen[unit_of]]

    random = np.random.default_rng(seed)
    rest, test = _stratify(np.arange(len(classes)), classes, sizes, _TEST_SHARE, random)
    rest = np.sort(rest)
    parts = [_stratify(rest, classes, sizes, _VALIDATION_SHARE, random) for _ in range(count)]
    if not len(test) or not all(len(val) for _, val in parts):
        repeats = "" if groups is None else " Repeated rows count once."
        raise InputError(
            f"The classes are too small to split. Label more nodes of each class.{repeats}"
        )
    sealed = nodes(test)
    return tuple(Split(train=nodes(train), val=nodes(val), test=sealed) for train, val in parts)


def carve_validation(train: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Choose a quarter of each class's training nodes, for a given split without validation."""
    ones, random = np.ones(len(labels), np.int32), np.random.default_rng(0)
    return np.sort(_stratify(train, labels, ones, _CARVED_SHARE, random, each_class=True)[1])


def _units(
    labels: np.ndarray, groups: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What is dealt out whole, a group or a lone node: each node's unit, its class and its size."""
    labels = labels.astype(np.min_scalar_type(labels.max()))  # which sorts fastest
    if groups is None:
        return np.arange(len(labels)), labels, np.ones(len(labels), np.int32)
    # A group of several classes counts for its rarest, which could otherwise miss a part.
    by_rarity = np.argsort(np.bincount(labels)[labels], kind="stable")
    first, sizes = np.unique(groups[by_rarity], return_index=True, return_counts=True)[1:]
    return np.unique(groups, return_inverse=True)[1], labels[by_rarity[first]], sizes


def _stratify(
    units: np.ndarray,
    classes: np.ndarray,
    sizes: np.ndarray,
    share: float,
    random: np.random.Generator,
    each_class: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Take `share` of each class's nodes, but never its last unit: (kept, taken).

    The running total is rounded, which keeps the overall share right when many classes are small,
    unless `each_class` is to be rounded by itself.
    """
    units = random.permutation(units)
    own = classes[units]
    units, counts = units[np.argsort(own, kind="stable")], np.bincount(own)
    counts, sizes = counts[counts > 0], sizes[units]
    ends, lasts = np.cumsum(sizes), np.cumsum(counts) - 1
    totals = np.diff(ends[lasts], prepend=0)
    if each_class:
        quotas = np.floor(totals * share + 0.5)
    else:
        quotas = np.maximum(np.diff(np.round(ends[lasts] * share), prepend=0), totals * share > 0.5)
    taken = ends - sizes / 2 < np.repeat(ends[lasts] - totals + quotas, counts)
    # A class's first group is taken even if it overshoots, or few large groups would give none.
    taken[(lasts - counts + 1)[(quotas > 0) & (counts > 2)]] = True
    taken[lasts] = False
    return units[~taken], units[taken]
