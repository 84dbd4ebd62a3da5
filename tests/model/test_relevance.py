import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from gnnformer.training.relevance import Relevance
from gnnformer.training.task import Labelled


def sample(seed, classes=3):
    random = np.random.default_rng(seed)
    x = (random.normal(size=(40, 6)) * (random.random((40, 6)) < 0.5)).astype(np.float32)
    return x, Labelled(np.arange(0, 40, 2), 2 * random.integers(classes, size=20))


@given(st.integers(0, 1000), st.sampled_from([0.5, 1, 2]), st.booleans())
def test_the_scales_follow_their_equation(seed, power, dense):
    x, train = sample(seed)
    rows = x[train.nodes].astype(float)
    class_means = np.stack([rows[train.labels == label].mean(0) for label in train.labels])
    relevance = class_means.var(0) / (rows.var(0) + rows.var(0).mean())
    expected = (1 + relevance / relevance.mean()) ** power
    expected *= np.linalg.norm(rows) / np.linalg.norm(rows * expected)
    found = Relevance(x if dense else sparse.csr_array(x), train).scales(power)
    assert found == pytest.approx(expected, rel=1e-4)


def test_a_telling_word_outweighs_a_common_one_and_one_seen_once():
    labels = np.arange(40) % 2
    x = np.stack([labels, np.arange(40) < 20, np.arange(40) == 0], 1).astype(np.float32)
    telling, common, rare = Relevance(x, Labelled(np.arange(40), labels)).scales(1)
    assert telling > 3 * common and rare == pytest.approx(common, rel=0.05)


@pytest.mark.parametrize("features", [np.zeros((40, 6)), np.full((40, 6), 0.1), sample(0)[0]])
def test_features_stay_as_they_are_where_nothing_tells_them_apart(features):
    classes = 1 if features.std() > 0.01 else 3
    scales = Relevance(features.astype(np.float32), sample(0, classes)[1]).scales(1)
    assert scales == pytest.approx(np.ones(6))


@pytest.mark.parametrize("change", [lambda x: x * 1e20, lambda x: x + 1e4])
def test_the_unit_and_the_origin_of_the_features_do_not_change_their_order(change):
    x, train = sample(0)
    plain, changed = (Relevance(each, train).scales(1) for each in (x, change(x)))
    assert changed / changed[0] == pytest.approx(plain / plain[0], rel=0.01)
