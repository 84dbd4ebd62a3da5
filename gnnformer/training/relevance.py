"""Scaling each input feature by how well it tells the training nodes' classes apart.

Adam gives every weight the same step, so with few labels and thousands of features a model fits
the irrelevant ones as fast as the rest. Scaled down, they are learned last.
"""

import numpy as np
from scipy import sparse

from gnnformer.graph import Features
from gnnformer.training.task import Labelled

_MOST_NODES = 20_000  # enough to judge a feature by, and it bounds the copy of their rows
_ROUNDING = 1e-12  # of a mean square: a variance under it is none


class Relevance:
    """A feature's variance between the classes, over its own variance plus the mean feature's.

    That sum keeps a word seen once from looking decisive.
    """

    def __init__(self, features: Features, train: Labelled) -> None:
        picked = np.random.default_rng(0).permutation(len(train.nodes))[:_MOST_NODES]
        rows, count = features[train.nodes[picked]].astype(np.float64), len(picked)
        _, classes, sizes = np.unique(train.labels[picked], return_inverse=True, return_counts=True)
        totals = sparse.csr_array((np.ones(count), (classes, np.arange(count)))) @ rows
        self._squares, centre = (rows * rows).sum(0) / count, (totals.sum(0) / count) ** 2
        between, variance = 1 / (sizes * count) @ totals**2 - centre, self._squares - centre
        telling = between > _ROUNDING * self._squares
        self._scores = np.divide(
            between, variance + variance.mean(), out=np.zeros_like(between), where=telling
        )

    def scales(self, power: float) -> np.ndarray:
        """(1 + relevance / its mean) ** power, scaled to keep the rows' mean squared length."""
        if not self._scores.any():
            return np.ones_like(self._scores)
        scales = (1 + self._scores / self._scores.mean()) ** power
        return scales * np.sqrt(self._squares.sum() / (self._squares @ scales**2))
