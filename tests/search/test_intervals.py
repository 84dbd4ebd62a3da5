"""Intervals against simulated models whose true score is known."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.stats import binomtest

from nas.results import intervals
from nas.results.intervals import Scorer
from nas.storage.nodes import TEST

TRIALS = 100


def scorer(labels, metric, splits=1, groups=None):
    nodes = SimpleNamespace(
        labels=labels, roles=np.full((splits, len(labels)), TEST), groups=groups
    )
    return Scorer(nodes, metric, positive=1)


def interval(scorer, outputs):
    return scorer.draws(outputs).interval(scorer.mean(outputs))


def simulated(random, rates, skill, size):
    """Labels, and the outputs of a model that sees each label through Gaussian noise."""
    labels = random.choice(len(rates), size, p=np.divide(rates, sum(rates)))
    seen = random.normal(size=(size, len(rates))) + skill * np.eye(len(rates))[labels]
    return labels, torch.tensor(max(skill, 0.5) * seen + np.log(rates)).float().log_softmax(1)


@pytest.fixture
def few_draws(monkeypatch):
    monkeypatch.setattr(intervals, "_DRAWS", 200)


@pytest.mark.usefixtures("few_draws")
@pytest.mark.parametrize("skill", [0, 1.5, 3])
@pytest.mark.parametrize(
    ("metric", "rates", "size"),
    [
        *(
            (metric, rates, size)
            for metric in ("accuracy", "macro-f1", "roc-auc", "average-precision")
            for rates, size in [((1, 1), 4), ((1, 1), 30), ((19, 1), 20), ((19, 1), 120)]
        ),
        *((metric, (1,) * 20, size) for metric in ("accuracy", "macro-f1") for size in (5, 60)),
    ],
)
def test_an_interval_holds_the_true_score(metric, rates, size, skill):
    random, held = np.random.default_rng(size), []
    labels, outputs = simulated(random, rates, skill, 20_000)
    truth = scorer(labels, metric).mean([outputs])
    while len(held) < TRIALS:
        labels, outputs = simulated(random, rates, skill, size)
        if ends := interval(scorer(labels, metric), [outputs]):
            held.append(ends[0] - 0.002 <= truth <= ends[1] + 0.002)
    assert np.mean(held) >= 0.9  # 95 %, less two standard errors


@pytest.mark.parametrize("metric", ["accuracy", "macro-f1", "roc-auc", "average-precision"])
def test_it_is_no_wider_than_it_must_be_on_a_large_test_set(metric):
    random = np.random.default_rng(0)
    samples = [simulated(random, (2, 1), 1, 1000) for _ in range(200)]
    scores = [scorer(labels, metric).mean([outputs]) for labels, outputs in samples]
    low, high = interval(scorer(samples[0][0], metric), [samples[0][1]])
    assert high - low == pytest.approx(2 * 1.96 * np.std(scores), rel=0.25)


@pytest.mark.parametrize(("right", "size"), [(4, 4), (0, 3), (7, 10), (180, 200)])
def test_for_accuracy_it_is_the_exact_binomial_interval(right, size):
    outputs = torch.eye(2)[(np.arange(size) < right).astype(int)]
    found = interval(scorer(np.ones(size, np.int64), "accuracy"), [outputs])
    assert found == pytest.approx(list(binomtest(right, size).proportion_ci()), abs=0.04)


def test_neither_repeated_rows_nor_splits_that_share_nodes_narrow_it():
    labels, outputs = simulated(np.random.default_rng(0), (1, 1), 1, 25)
    once, rows = interval(scorer(labels, "accuracy"), [outputs]), np.arange(25).repeat(4)
    assert interval(scorer(labels, "accuracy", splits=5), [outputs] * 5) == pytest.approx(once)
    repeated = scorer(labels[rows], "accuracy", groups=4 * rows)
    assert interval(repeated, [outputs[rows]]) == pytest.approx(once)


@pytest.mark.usefixtures("few_draws")
@pytest.mark.parametrize("size", [4, 40])
@pytest.mark.parametrize("metric", ["accuracy", "roc-auc"])
def test_equally_good_models_are_seldom_told_apart(metric, size):
    random, labels, apart = np.random.default_rng(0), np.arange(size) % 2, 0
    judge = scorer(labels, metric)
    for _ in range(3 * TRIALS):
        first, second = torch.tensor(
            random.normal(size=(2, 1, size, 2)) + np.eye(2)[labels]
        ).float()
        gain = judge.mean(first) - judge.mean(second)
        low, high = (judge.draws(first) - judge.draws(second)).interval(gain)
        apart += not low <= 0 <= high
    assert apart / (3 * TRIALS) <= 0.08
