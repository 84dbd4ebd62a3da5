import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from gnnformer.training.metrics import METRICS

ORACLES = {
    "accuracy": (4, lambda y, out, w, _: metrics.accuracy_score(y, out.argmax(1), sample_weight=w)),
    "macro-f1": (
        4,
        lambda y, out, w, _: metrics.f1_score(y, out.argmax(1), average="macro", sample_weight=w),
    ),
    "roc-auc": (
        2,
        lambda y, out, w, p: metrics.roc_auc_score(
            y == p, out[:, p] - out[:, 1 - p], sample_weight=w
        ),
    ),
    "average-precision": (
        2,
        lambda y, out, w, p: metrics.average_precision_score(
            y == p, out[:, p] - out[:, 1 - p], sample_weight=w
        ),
    ),
}


@pytest.mark.parametrize("name", METRICS)
@given(seed=st.integers(0, 10_000), rows=st.integers(3, 30), positive=st.integers(0, 1))
def test_metrics_match_scikit_learn_with_ties_and_padding(name, seed, rows, positive):
    (classes, oracle), random = ORACLES[name], np.random.default_rng(seed)
    outputs = random.integers(4, size=(3, rows, classes)).astype(float)
    labels, weights = (
        random.integers(classes, size=(3, rows)),
        random.integers(3, size=(3, rows)).astype(float),
    )
    labels[:, :2], weights[:, :2] = (0, 1), 1

    def expected(model, weights):
        real = weights > 0
        return oracle(labels[model][real], outputs[model][real], weights[real], positive)

    packed = METRICS[name](*map(torch.tensor, (outputs, labels, weights)), positive)
    assert packed.tolist() == pytest.approx([expected(i, weights[i]) for i in range(3)])
    resampled = METRICS[name](*map(torch.tensor, (outputs[0], labels[0], weights)), positive)
    assert resampled.tolist() == pytest.approx([expected(0, each) for each in weights])
