"""Finding columns that give the label away."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gnnformer.data.cells import folded
from gnnformer.data.table import Table, as_text, factorize, sample

_EXPLAINED = 0.9  # of the entropy: a copy may have a stale or mistyped cell in a hundred
_MAX_ROWS, _MIN_ROWS_PER_CLASS = 20_000, 100


def find_leaks(
    table: Table, names: Iterable[str], labels: NDArray[np.int64], rows: NDArray[np.int64]
) -> tuple[list[str], list[str]]:
    """Judge columns on the labelled `rows`.

    Returns:
        The label's copies, whose values and its classes explain each other, and the finer
        columns that explain the label only.
    """
    copies: list[str] = []
    telling: list[str] = []
    if len(rows) < 10:
        return copies, telling
    if len(rows) > _MAX_ROWS:
        # A rare class keeps enough rows to be judged by.
        sizes = np.bincount(labels[rows])[labels[rows]]
        chance = np.maximum(_MAX_ROWS / len(rows), _MIN_ROWS_PER_CLASS / sizes)
        rows = rows[np.random.default_rng(0).random(len(rows)) < chance]
    labels, classes = labels[rows], len(np.unique(labels[rows]))
    for name in names:
        cells = table.columns[name]
        if pa.types.is_list(cells.type) or len(sample(cells).unique()) > max(500, 2 * classes):
            continue
        codes, distinct = factorize(folded(as_text(cells.take(rows))))
        if len(distinct) > max(2 * classes, len(rows) / 10):
            continue
        # A gap may stand for a class, as in a column of ticks, or be a hole in the copy.
        filled = codes >= 0
        views = [_explained(codes + 1, labels)]
        if min(30, len(rows) / 2) <= filled.sum() < len(rows):
            views.append(_explained(codes[filled], labels[filled]))
        if any(min(view) >= _EXPLAINED for view in views):
            copies.append(name)
        elif views[0][0] >= _EXPLAINED:
            telling.append(name)
    return copies, telling


def _explained(codes: NDArray[np.int32], labels: NDArray[np.int64]) -> tuple[float, float]:
    """The share of the label's entropy that the column explains, and the reverse."""
    joint = _entropy(codes * (labels.max() + 1) + labels)
    of_column, of_label = _entropy(codes), _entropy(labels)
    if not of_column or not of_label:
        return 0, 0
    shared = of_column + of_label - joint
    return shared / of_label, shared / of_column


def _entropy(codes: NDArray[np.integer]) -> float:
    shares = np.unique(codes, return_counts=True)[1] / len(codes)
    return float(-(shares * np.log(shares)).sum())
