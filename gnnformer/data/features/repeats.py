"""Finding the repeated rows of one entity, which a model could recognise and not predict.

Rows also coincide by chance, when their columns have few values. So equal rows are a group only
if chance would hardly have made them equal.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gnnformer.graph import Features, spans

_MAX_PARTS = 32  # of a row, which are compared one by one
_FALSE_GROUPS = 0.05  # the share of groups that may be chance
_BEYOND_DOUBT = 1e-9  # twins to be expected
_MANY_COLUMNS = 8
_MIN_DISTINCT = 20  # fewer different rows are the values of a category
_LARGEST, _LARGEST_SHARE = 50, 0.01  # a row that is commoner than both is a default, as all blank


def find_groups(features: Features, entries: Sequence[dict[str, Any]]) -> NDArray[np.int64] | None:
    """Give each node the first node of its group, or return None if there are no groups.

    Args:
        entries: The columns that the features came from, if they came from a table.
    """
    # A feature starts a part of the row, unless it is one of several for the same value.
    starts = np.ones(features.shape[1], bool)
    for entry, span in spans(entries):
        starts[span][1:] = entry["kind"] in ("vector", "text")
    weights = _weights(features.shape[1])
    hashes = hash_rows(features, weights)
    found = [_groups(features, hashes, weights, starts)]
    for own in _own_features(features, entries):
        without = hashes - hash_rows(features[:, own], weights[own])
        found.append(_groups(features, without, weights * ~own, starts))
    return min((groups for groups in found if groups is not None), key=_count, default=None)


def _own_features(
    features: Features, entries: Sequence[dict[str, Any]]
) -> Iterator[NDArray[np.bool_]]:
    """Features that the rows of one entity may differ in, since enough else would be the same.

    These are the dates, which may say when a row was written, or else the most varied number.
    """
    widths, kinds = [e["width"] for e in entries], np.array([e["kind"] for e in entries], object)
    if 0 < 4 * np.count_nonzero(kinds == "date") <= len(entries):
        yield np.repeat(kinds == "date", widths)
    if _MANY_COLUMNS <= len(entries) <= 10 * _MAX_PARTS:
        some = features[:2000]
        variety = [len(np.unique(hash_rows(some[:, span]))) for _, span in spans(entries)]
        most = np.argmax(np.where(kinds == "number", variety, 0))
        if kinds[most] == "number":
            yield np.repeat(np.arange(len(entries)) == most, widths)


def note_groups(groups: NDArray[np.int64] | None) -> list[str]:
    """What to tell the user, where the splits are not given."""
    if groups is None:
        return []
    repeats = len(groups) - _count(groups)
    return [f"{repeats:,} node(s) repeat another node's row, and stay with it in every split."]


def hash_rows(matrix: Any, weights: NDArray[np.uint64] | None = None) -> NDArray[np.uint64]:
    """A number for each row of float32 features: equal for equal rows, and 0 for zeros."""
    weights = _weights(matrix.shape[1]) if weights is None else weights
    if not sparse.issparse(matrix):
        return np.einsum("ij,j->i", matrix.view(np.uint32), weights)
    bits = matrix.data.view(np.uint32).astype(np.uint64)
    return type(matrix)((bits, matrix.indices, matrix.indptr), matrix.shape) @ weights


def _weights(count: int) -> NDArray[np.uint64]:
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64) | np.uint64(1)


def _count(groups: NDArray[np.int64]) -> int:
    return int(np.count_nonzero(groups == np.arange(len(groups))))


def _groups(
    features: Features,
    hashes: NDArray[np.uint64],
    weights: NDArray[np.uint64],
    starts: NDArray[np.bool_],
) -> NDArray[np.int64] | None:
    """Group rows by their `hashes`. Features with a weight of 0 are no part of those."""
    if not _MIN_DISTINCT <= np.count_nonzero(np.diff(np.sort(hashes))) + 1 < len(hashes):
        return None
    _, first, row_of, sizes = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    repeated = (sizes > 1) & (sizes <= max(_LARGEST, _LARGEST_SHARE * len(hashes)))
    chances = np.where(repeated, _chance_of_a_twin(features[first], weights, starts), np.inf)
    # Benjamini and Hochberg's rule, since among many rows a few unlikely twins are to be expected.
    ranked = np.sort(chances)
    passed = ranked[ranked <= _FALSE_GROUPS * np.arange(1, len(ranked) + 1) / len(ranked)]
    if not len(passed):
        return None
    # A handful of twins, or the rarest among many, may show only that the estimate is too low.
    common = len(passed) >= 10 and 2 * len(passed) > repeated.sum()
    limit = passed[-1] if common else min(passed[-1], _BEYOND_DOUBT)
    if ranked[0] > limit:
        return None
    return np.where((chances <= limit)[row_of], first[row_of], np.arange(len(hashes)))


def _chance_of_a_twin(
    rows: Features, weights: NDArray[np.uint64], starts: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """For each of the distinct `rows`, how many others would equal it by chance.

    Parts that go together, as a city and its region do, make a row less rare than it looks. So
    this is the largest of several estimates, which each take less to be independent.
    """
    bounds = np.flatnonzero(np.append(starts, True))
    bounds = bounds[np.linspace(0, len(bounds) - 1, min(len(bounds), _MAX_PARTS + 1)).astype(int)]
    parts = [hash_rows(rows[:, a:b], weights[a:b]) for a, b in pairwise(bounds)]
    whole, count = np.sum(parts, axis=0), rows.shape[0]
    independent, estimate = np.full(count, float(count)), np.zeros(count)
    for part, left in zip(parts, accumulate(parts), strict=True):
        share = _multiplicity(part) / count
        independent *= share
        # From the rows that differ in this part only, and from those equal on one side of it.
        near = (_multiplicity(whole - part) - 1) * share / np.maximum(1 - share, 1 / count)
        halves = (_multiplicity(left) - 1) * (_multiplicity(whole - left) - 1) / count
        estimate = np.maximum.reduce([estimate, near, halves])
    return np.maximum(independent, estimate)


def _multiplicity(values: NDArray[np.uint64]) -> NDArray[np.intp]:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[inverse]
