from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import small_graph

from gnnformer.data.splits import choose_splits, sealed_splits
from gnnformer.errors import InputError
from gnnformer.training.task import Task


@given(st.lists(st.integers(1, 60), min_size=1, max_size=8), st.integers(0, 20), st.integers(0, 99))
def test_sealed_splits_are_stratified_partitions_around_one_test_set(sizes, unlabelled, seed):
    sizes = np.array([20, *sizes])
    labels = np.repeat(np.arange(-1, len(sizes)), [unlabelled, *sizes])
    splits = sealed_splits(labels, 3, seed)
    for split in splits:
        assert np.array_equal(split.test, splits[0].test)
        everyone = np.sort(np.concatenate([split.train, split.val, split.test]))
        assert np.array_equal(everyone, np.flatnonzero(labels >= 0))
        assert set(labels[split.train]) == set(range(len(sizes)))
        for part, share in ((split.test, 0.2), (split.val, 0.32)):
            assert (
                np.abs(np.bincount(labels[part], minlength=len(sizes)) - share * sizes).max() < 1.5
            )
    assert not np.array_equal(splits[0].train, splits[1].train)


def test_larger_graphs_get_fewer_sealed_splits():
    counts = [len(sealed_splits(np.arange(n) % 2, None, 0)) for n in (300, 6000, 50_000)]
    assert counts == [10, 3, 1]


def test_given_splits_are_the_default_where_they_exist():
    graph = small_graph(splits=3)
    assert choose_splits(graph, count=2) == ("given", graph.splits[:2])
    assert choose_splits(graph, "sealed")[0] == choose_splits(small_graph())[0] == "sealed"
    with pytest.raises(InputError, match="comes with 3"):
        choose_splits(graph, count=4)
    with pytest.raises(InputError, match="no splits"):
        choose_splits(small_graph(), "given")


@pytest.mark.parametrize(
    ("labels", "message"), [([0, 1] * 3, "Only 6 nodes"), (range(12), "too small")]
)
def test_too_few_labels_are_refused(labels, message):
    with pytest.raises(InputError, match=message):
        sealed_splits(np.array(labels), None, 0)


def test_the_metric_follows_the_graph():
    two, three = small_graph(classes=2, splits=1), small_graph(splits=1)
    assert Task.of(two, two.splits).metric == "roc-auc"
    assert Task.of(replace(two, metric="accuracy"), two.splits).metric == "accuracy"
    assert Task.of(three, three.splits).metric == "accuracy"
    with pytest.raises(InputError, match="needs two classes"):
        Task.of(three, three.splits, "roc-auc")
