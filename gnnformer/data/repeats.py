"""Finding the repeated rows of one entity, which a model could recognise and not predict.

Rows also coincide by chance, when their columns have few values. So equal rows are a group only
if chance would hardly have made them equal.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gnnformer.graph import Features

_MAX_PARTS = 32  # of a row, which are compared one by one
_FALSE_GROUPS = 0.05  # the share of groups that may be chance
_BEYOND_DOUBT = 1e-12
_MIN_DISTINCT = 20  # fewer different rows are the values of a category
_LARGEST, _LARGEST_SHARE = 50, 0.01  # a row that is commoner than both is a default, as all blank


def find_groups(features: Features, entries: Sequence[dict[str, Any]]) -> NDArray[np.int64] | None:
    """Give each node the first node of its group, or return None if there are no groups.

    Args:
        entries: The columns that the features came from, if they came from a table.
    """
    # A feature starts a part of the row, unless it is one of several for the same value.
    starts = np.ones(features.shape[1], bool)
    dated = np.zeros(features.shape[1], bool)
    at = 0
    for entry in entries:
        span = slice(at, at := at + entry["width"])
        starts[span][1:] = entry["kind"] in ("vector", "text")
        dated[span] = entry["kind"] == "date"
    groups = _groups(features, starts)
    # The rows of one entity may differ in when they were written, if enough else is the same.
    if dated.any() and starts[~dated].sum() >= 4 * starts[dated].sum():
        others = np.flatnonzero(~dated)
        undated = _groups(features[:, others], starts[others])
        if undated is not None and (groups is None or _count(undated) < _count(groups)):
            return undated
    return groups


def note_groups(groups: NDArray[np.int64] | None) -> list[str]:
    """What to tell the user, where the splits are not given."""
    if groups is None:
        return []
    repeats = len(groups) - _count(groups)
    return [f"{repeats:,} node(s) repeat another node's row, and stay with it in every split."]


def hash_rows(matrix: Any) -> NDArray[np.uint64]:
    """A number for each row of float32 features: equal for equal rows, and 0 for zeros."""
    weights = _odd_numbers(matrix.shape[1])
    if not sparse.issparse(matrix):
        return np.einsum("ij,j->i", matrix.view(np.uint32), weights)
    bits = matrix.data.view(np.uint32).astype(np.uint64)
    return type(matrix)((bits, matrix.indices, matrix.indptr), matrix.shape) @ weights


def _odd_numbers(count: int) -> NDArray[np.uint64]:
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64) | np.uint64(1)


def _count(groups: NDArray[np.int64]) -> int:
    return int(np.count_nonzero(groups == np.arange(len(groups))))


def _groups(features: Features, starts: NDArray[np.bool_]) -> NDArray[np.int64] | None:
    hashes = hash_rows(features)
    if not _MIN_DISTINCT <= np.count_nonzero(np.diff(np.sort(hashes))) + 1 < len(hashes):
        return None
    _, first, row_of, sizes = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    repeated = (sizes > 1) & (sizes <= max(_LARGEST, _LARGEST_SHARE * len(hashes)))
    chances = np.where(repeated, _chance_of_a_twin(features[first], starts), np.inf)
    # Benjamini and Hochberg's rule, since among many rows a few unlikely twins are to be expected.
    ranked = np.sort(chances)
    passed = ranked[ranked <= _FALSE_GROUPS * np.arange(1, len(ranked) + 1) / len(ranked)]
    if not len(passed):
        return None
    # Where most twins are chance, the rarest few of them are too, unless they are beyond doubt.
    limit = passed[-1] if 2 * len(passed) > repeated.sum() else min(passed[-1], _BEYOND_DOUBT)
    if ranked[0] > limit:
        return None
    return np.where((chances <= limit)[row_of], first[row_of], np.arange(len(hashes)))


def _chance_of_a_twin(rows: Features, starts: NDArray[np.bool_]) -> NDArray[np.float64]:
    """For each of the distinct `rows`, how many others would equal it by chance.

    Parts that go together, as a city and its region do, make a row less rare than it looks. So
    this is the largest of several estimates, which each take less to be independent.
    """
    bounds = np.flatnonzero(np.append(starts, True))
    bounds = bounds[np.linspace(0, len(bounds) - 1, min(len(bounds), _MAX_PARTS + 1)).astype(int)]
    parts = [hash_rows(rows[:, start:end]) for start, end in pairwise(bounds)]
    parts = [part * weight for part, weight in zip(parts, _odd_numbers(len(parts)), strict=True)]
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
