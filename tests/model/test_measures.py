"""Two-hop homophily and the probe, on graphs whose truth is known."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from support import small_graph

from gnnformer.data.splits import choose_splits
from gnnformer.data.synthetic import synthetic_graph
from gnnformer.graph import UNLABELLED
from gnnformer.homophily import two_hop_homophily
from gnnformer.probe import probe_gain


def gain(graph):
    return probe_gain(graph, choose_splits(graph)[1][0])


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_two_hop_homophily_counts_pairs_of_different_labelled_neighbours(seed):
    graph = small_graph(seed=seed)
    labels = np.where(np.random.default_rng(seed).random(90) < 0.3, UNLABELLED, graph.labels)
    pairs = np.zeros((3, 3))
    for row in graph.adjacency.toarray():
        around = labels[(row > 0) & (labels != UNLABELLED)]
        for pair in permutations(around, 2):
            pairs[pair] += 1 / (len(around) - 1)
    chance = np.square(pairs.sum(1) / pairs.sum()).sum()
    expected = (pairs.trace() / pairs.sum() - chance) / (1 - chance)
    assert two_hop_homophily(replace(graph, labels=labels)) == pytest.approx(expected)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_probe_gains_where_neighbours_tell_whether_they_agree_or_not(classes):
    levels = 0, 1 / classes, 0.95
    differ, random, agree = (
        gain(synthetic_graph(nodes=1000, classes=classes, homophily=h, signal=0.7)) for h in levels
    )
    assert differ > 5 and abs(random) < 3 and agree > 10


@pytest.mark.parametrize("columns", [3, 500])
def test_the_probe_gains_nothing_from_noise_even_with_more_columns_than_labels(columns):
    def of(seed):
        words = np.random.default_rng(seed).random((200, columns)) < 0.2
        graph = synthetic_graph(nodes=200, classes=2, homophily=0.5, seed=seed)
        return gain(replace(graph, features=sparse.csr_array(words, dtype=np.float32)))

    assert abs(np.mean([of(seed) for seed in range(20)])) < 4


def test_the_probe_reads_no_test_label_and_takes_sparse_features_as_dense_ones():
    graph = small_graph()
    split, labels = choose_splits(graph)[1][0], graph.labels.copy()
    labels[split.test] = 0
    other = replace(graph, labels=labels, features=sparse.csr_array(graph.features))
    assert probe_gain(other, split) == probe_gain(graph, split) != 0
