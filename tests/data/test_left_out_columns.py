"""Columns that would flatter the test score, and honest ones that look a little like them."""

import numpy as np
import pandas as pd
import pytest
from frames import nodes, read, saved

from nas.storage.graphs import read_graph
from nas.storage.settings import Evaluation

N, HIDDEN = 400, 100
RANDOM = np.random.default_rng(2)
FRAME = nodes(N, HIDDEN)
CLASSES = nodes(N)["label"].str[1].astype(int).to_numpy()
KNOWN = np.arange(N) < N - HIDDEN
NORMAL, DIGITS = RANDOM.normal(size=N).round(3), RANDOM.integers(10, size=N)


def left_out(folder, frame, **options):
    return read(folder, frame, **options).encoding["left_out"]


SERIALS = {
    "one deleted": np.delete(np.arange(N + 1), 77),
    "a shuffled tenth": RANDOM.choice(10 * N, N, replace=False) + 10**6,
    "in tens, with gaps": 10 * np.cumsum(RANDOM.integers(1, 4, N)),
    "two files joined": np.arange(N) % 250,
    "a stray and a hole": np.r_[np.nan, 10**9, RANDOM.permutation(N - 2)],
}


@pytest.mark.parametrize("numbers", SERIALS.values(), ids=SERIALS)
def test_row_and_serial_numbers_are_left_out(tmp_path, numbers):
    frame = nodes(N, x=numbers)
    assert left_out(tmp_path, frame) == {"x": "identifier"}
    assert left_out(tmp_path, frame, keep=("x",)) == {}


def pending(known, otherwise):
    return np.where(KNOWN, np.array(known, object), otherwise)


DATES = pd.date_range("2020-01-01", periods=N, freq="7h").astype(str)
UNHELPFUL = {
    "a finer label": pending([f"k{c}-{d}" for c, d in zip(CLASSES, DIGITS, strict=True)], ""),
    "an amount": pending(CLASSES + NORMAL, "NA"),
    "nearly empty": np.where(KNOWN | (np.arange(N) > N - 3), NORMAL, np.nan),
    "zero so far": pending(CLASSES * np.abs(NORMAL), 0),
    "a placeholder": pending(CLASSES + NORMAL, 999),
    "a word for it": pending([f"k{d}" for d in DIGITS], "pending"),
    "other values": pending([f"k{d}" for d in DIGITS], [f"new{i // 3}" for i in range(N)]),
    "text": pending([f"we think k{c} is {i % 70} or so" for i, c in enumerate(CLASSES)], "to do"),
    "a vector": pending([f"[{c}, {x}]" for c, x in zip(CLASSES, NORMAL, strict=True)], ""),
    "later": DATES,
    "in a hole": np.where(KNOWN, NORMAL + 20 * np.sign(NORMAL), NORMAL),
    "only there": np.where(KNOWN, np.nan, NORMAL),
}


@pytest.mark.parametrize("cells", UNHELPFUL.values(), ids=UNHELPFUL)
def test_a_column_that_is_not_there_for_the_unlabelled_is_left_out(tmp_path, cells):
    frame = FRAME.assign(x=cells)
    assert "on the unlabelled nodes" in left_out(tmp_path, frame)["x"]
    assert left_out(tmp_path, frame, keep=("x",)) == {}


def test_a_few_unlabelled_nodes_decide_nothing(tmp_path):
    assert left_out(tmp_path, FRAME.assign(x=UNHELPFUL["an amount"])[: N - HIDDEN + 5]) == {}


def test_a_handful_of_labels_condemns_no_word_of_many(tmp_path):
    words = pd.DataFrame(RANDOM.random((200, 300)) < 0.1).add_prefix("w").astype(int)
    assert left_out(tmp_path, nodes(200, 186, classes=5).join(words)) == {}


def test_honest_columns_stay(tmp_path):
    honest = {
        "strong": CLASSES + NORMAL / 20,
        "finer": [f"k{c}-{d % 3}" for c, d in zip(CLASSES, DIGITS, strict=True)],
        "feathers": CLASSES == 1,
        "often right": np.where(DIGITS == 0, 0, CLASSES),
        "prices": RANDOM.integers(10**7, size=N),
        "dense counts": RANDOM.integers(N, size=N),
        "month": np.arange(N) % 12 + 1,
        "shifted": NORMAL + 1.5 * ~KNOWN,
        "one cohort": np.where(KNOWN, 2015 + DIGITS, 2024),
        "one region": pending([f"r{d % 4}" for d in DIGITS], "r1"),
        "half there": np.where(KNOWN | (DIGITS < 4), NORMAL, np.nan),
        "rare": np.arange(N) < 6,
        "rare values": [f"v{v}" for v in RANDOM.integers(N, size=N)],
    }
    assert left_out(tmp_path, FRAME.assign(**honest)) == {}


@pytest.mark.parametrize("classes", [3, 12])
@pytest.mark.parametrize("options", [{}, {"drop_first": True, "dtype": int}])
def test_one_hot_copies_are_left_out_whatever_their_names(tmp_path, classes, options):
    frame = nodes(N, classes=classes)
    dummies = pd.get_dummies(frame["label"], **options)
    dummies.columns = [f"f{i}" for i in range(dummies.shape[1])]
    dummies.iloc[0] = dummies.iloc[1]
    frame = frame.join(dummies)
    assert left_out(tmp_path, frame) == dict.fromkeys(dummies, "copy of the label")
    assert read(tmp_path, frame, keep=tuple(dummies)).num_features == 1 + dummies.shape[1]


def test_a_one_hot_vector_and_a_lone_named_dummy_are_copies(tmp_path):
    copies = {"x": [*map(str, np.eye(3)[CLASSES].tolist())], "is_c1": CLASSES == 1}
    assert left_out(tmp_path, nodes(N, **copies)) == dict.fromkeys(copies, "copy of the label")


def test_no_sealed_test_label_decides_what_is_left_out(tmp_path):
    """The column is a copy but for one seed's test nodes, so only that seed can call it one."""
    frame, settings = nodes(N), Evaluation(seed=5)
    test = read_graph(saved(tmp_path, frame), None, settings)[2][0].test
    hint = CLASSES.copy()
    hint[test] = (hint[test] + 1) % 3
    source = saved(tmp_path, frame.assign(hint=hint))
    for graph in (source, read(tmp_path, frame.assign(hint=hint))):
        blind, _, splits = read_graph(graph, None, settings)
        assert np.array_equal(splits[0].test, test)
        assert (blind.encoding["left_out"], blind.num_features) == (
            {"hint": "copy of the label"},
            1,
        )
    other = read_graph(blind, None, Evaluation(seed=6))[0]
    assert (other.encoding["left_out"], other.num_features, other.notes) == ({}, 2, ())
