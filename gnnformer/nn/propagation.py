"""The matrices that P multiplies by. A is the adjacency, and D the diagonal of its row sums."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array, eye_array


def gcn(adjacency: csr_array) -> csr_array:
    """(D + I)^-1/2 (A + I) (D + I)^-1/2"""
    looped = adjacency + identity(adjacency)
    scaled = _divide_rows(looped, 0.5)
    scaled.data /= np.sqrt(looped.sum(1))[scaled.indices]
    return scaled


def mean(adjacency: csr_array) -> csr_array:
    """D^-1 A, which is zero for a node without neighbours"""
    return _divide_rows(adjacency, 1.0)


def half(adjacency: csr_array) -> csr_array:
    """(I + D^-1 A) / 2"""
    return (identity(adjacency) + mean(adjacency)) * 0.5


def difference(adjacency: csr_array) -> csr_array:
    """I - D^-1 A"""
    return identity(adjacency) - mean(adjacency)


def root(adjacency: csr_array) -> csr_array:
    """D^-1/2 A"""
    return _divide_rows(adjacency, 0.5)


PROPAGATIONS: dict[str, Callable[[csr_array], csr_array]] = {
    "gcn": gcn,
    "mean": mean,
    "half": half,
    "difference": difference,
    "root": root,
    "gated": mean,  # the model then weighs this and the node's own row, channel by channel
}


def identity(like: csr_array) -> csr_array:
    return eye_array(like.shape[0], dtype=like.dtype, format="csr")


def _divide_rows(matrix: csr_array, power: float) -> csr_array:
    divisors = np.repeat(matrix.sum(1) ** power, np.diff(matrix.indptr))
    return csr_array((matrix.data / divisors, matrix.indices, matrix.indptr), shape=matrix.shape)
