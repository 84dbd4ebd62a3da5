"""Rows of one entity stay in one part of a sealed split. Rows that merely coincide need not."""

import numpy as np
import pandas as pd
import pytest
from frames import nodes, read
from scipy import sparse

from gnnformer.data.assembly.arrays import Arrays, graph_from_arrays
from gnnformer.data.splits import choose_splits

RANDOM = np.random.default_rng(3)
ENTITIES = 150


def words(kinds, count=ENTITIES):
    return np.char.add("v", RANDOM.integers(kinds, size=count).astype(str))


def measures(count):
    return {f"m{i}": RANDOM.normal(size=ENTITIES).round(2) for i in range(count)}


def assert_together(graph, entity):
    for split in choose_splits(graph)[1]:
        parts = [set(entity[part]) for part in (split.train, split.val, split.test)]
        assert sum(map(len, parts)) == len(set(entity))
        assert len(split.test) == pytest.approx(0.2 * len(entity), rel=0.15)


TABLES = {
    "measures": measures(6),
    "few measures": measures(1) | {"a": words(3), "b": words(4)},
    "many categories": {f"c{i}": words(6) for i in range(12)},
    "an embedding": {"x": [*map(str, RANDOM.normal(size=(ENTITIES, 50)).tolist())]},
    "text": {"x": [" ".join(words(300, 12)) for _ in range(ENTITIES)]},
}


@pytest.mark.parametrize("columns", TABLES.values(), ids=TABLES)
@pytest.mark.parametrize("most", [2, 9])
def test_repeated_rows_stay_together(tmp_path, columns, most):
    entity = RANDOM.permutation(np.arange(ENTITIES).repeat(RANDOM.integers(1, most + 1, ENTITIES)))
    frame = nodes(ENTITIES, **columns).iloc[entity]
    frame = frame.assign(id=[f"n{i}" for i in range(len(frame))], row=range(len(frame)))
    graph = read(tmp_path, frame)
    assert_together(graph, entity)
    assert f"{len(entity) - ENTITIES} node(s) repeat" in graph.notes[0]


@pytest.mark.parametrize(("own", "others"), [("time", 2), ("time", 8), ("measure", 8)])
def test_the_rows_may_differ_in_one_column_of_many(tmp_path, own, others):
    entity = np.arange(ENTITIES).repeat(3)
    frame = nodes(ENTITIES, **measures(others)).iloc[entity]
    cells = RANDOM.normal(size=len(entity))
    if own == "time":
        cells = pd.Timestamp("2024-01-01") + pd.to_timedelta(cells * 30, "D").round("D")
    graph = read(tmp_path, frame.assign(id=[f"n{i}" for i in range(len(frame))], own=cells))
    assert_together(graph, entity)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_feature_matrix_has_repeated_rows_too(form):
    entity = np.r_[np.arange(ENTITIES), 4, 4, 9]
    rows = RANDOM.normal(size=(ENTITIES, 200)) * (RANDOM.random((ENTITIES, 200)) < 0.1)
    arrays = Arrays(
        nodes=len(entity),
        edges=np.array([[0], [1]]),
        features=form(rows[entity]),
        labels=entity % 2,
    )
    assert graph_from_arrays("graph", arrays).groups.tolist() == entity.tolist()


@pytest.mark.parametrize("count", [200, 3000])
@pytest.mark.parametrize("kinds", [(3, 4), (5, 5, 5, 2), (40, 6, 6, 3, 2), (2,) * 16, (300, 10)])
def test_rows_that_coincide_are_no_groups(tmp_path, count, kinds):
    frame = nodes(count, **{f"c{i}": words(k, count) for i, k in enumerate(kinds)})
    frame = frame.drop(columns="noise")
    assert read(tmp_path, frame).groups is None
    # Columns that follow from another make no row rarer.
    size = frame["c0"].str[1:].astype(int)
    assert read(tmp_path, frame.assign(same=frame["c0"] + "x", size=size**1.5)).groups is None
