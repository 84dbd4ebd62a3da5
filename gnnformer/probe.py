"""What a linear model gains from the neighbours' features: a quick sign of whether P will help.

The model is ridge regression on one-hot labels, which is solved in closed form.
"""

import numpy as np
from scipy import sparse

from gnnformer.graph import Features, Graph, Split
from gnnformer.propagation import mean

_MOST_NODES, _MOST_COLUMNS, _FOLDS = 4000, 128, 5
_PENALTIES = 10.0 ** np.arange(-1, 5)


def probe_gain(graph: Graph, split: Split) -> float | None:
    """The points of accuracy, or of ROC AUC for two classes, that the neighbours' mean adds.

    It reads only the labels that `split` trains and validates on. None if those are of one class.
    """
    random = np.random.default_rng(0)
    nodes = random.permutation(np.union1d(split.train, split.val))[:_MOST_NODES]
    classes, labels = np.unique(graph.labels[nodes], return_inverse=True)
    if len(classes) < 2 or not graph.num_features:
        return None
    features, around = graph.features, mean(graph.adjacency[nodes])
    basis = _leading_directions(features[nodes], random)
    if sparse.issparse(features):  # the mean of many sparse rows would be a dense one
        heard = np.unique(around.indices)
        neighbours = around[:, heard] @ (features[heard] @ basis)
    else:
        neighbours = (around @ features) @ basis
    own = _standardised(features[nodes] @ basis)
    both = np.hstack([own, _standardised(neighbours)])
    return round(100 * (_cross_validated(both, labels) - _cross_validated(own, labels)), 2)


def _leading_directions(rows: Features, random: np.random.Generator) -> np.ndarray:
    """An orthonormal basis near the rows' leading singular vectors, by a randomised power step."""
    if (columns := rows.shape[1]) <= _MOST_COLUMNS:
        return np.eye(columns, dtype=np.float32)
    basis = random.standard_normal((columns, _MOST_COLUMNS), np.float32)
    for _ in range(2):
        basis = np.linalg.qr(rows.T @ (rows @ basis)).Q
    return basis


def _standardised(columns: np.ndarray) -> np.ndarray:
    """One scale for all the columns, so that the faint directions stay faint."""
    centred = columns - columns.mean(0, np.float64)
    return centred / (centred.std() or 1)


def _cross_validated(inputs: np.ndarray, labels: np.ndarray) -> float:
    """The mean score over stratified folds, with the best of some penalties."""
    targets, folds = np.eye(labels.max() + 1)[labels], np.empty(len(labels), int)
    folds[labels.argsort(kind="stable")] = np.arange(len(labels)) % _FOLDS
    errors, scores = np.zeros(len(_PENALTIES)), []
    for held in (folds == fold for fold in np.unique(folds)):
        centred = inputs - inputs[~held].mean(0)
        known = centred[~held]
        variances, rotation = np.linalg.eigh(known.T @ known)
        weights = (
            rotation.T @ (known.T @ targets[~held]) / np.add.outer(_PENALTIES, variances)[..., None]
        )
        outputs = targets[~held].mean(0) + centred[held] @ rotation @ weights
        errors += np.square(outputs - targets[held]).sum((1, 2))
        scores.append([_score(each, labels[held]) for each in outputs])
    return float(np.mean(scores, 0)[errors.argmin()])


def _score(outputs: np.ndarray, labels: np.ndarray) -> float:
    """Not `training.metrics`, since describing a graph should not wait for torch to load."""
    if outputs.shape[1] > 2:
        return float(np.mean(outputs.argmax(1) == labels))
    margins = np.subtract.outer(outputs[labels == 1, 1], outputs[labels == 0, 1])
    return float(np.sign(margins).sum() / max(1, margins.size) + 1) / 2
