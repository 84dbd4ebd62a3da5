"""Graphs whose features are a matrix: synthetic, `.npz` and PyG's `Data`."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from gnnformer.data.load import load_graph
from gnnformer.data.source import GraphSource
from gnnformer.data.synthetic import synthetic_graph
from gnnformer.errors import InputError
from gnnformer.homophily import measure_homophily

N = 40
RING = np.stack([np.arange(N), (np.arange(N) + 1) % N], axis=1)
X = np.random.default_rng(0).normal(size=(N, 3))
Y = np.arange(N) % 2


@pytest.fixture
def npz(tmp_path):
    def write(**changes):
        members = {"node_features": X, "node_labels": Y, "edges": RING} | changes
        np.savez(tmp_path / "g.npz", **{k: v for k, v in members.items() if v is not None})
        return tmp_path / "g.npz"

    return write


@given(st.integers(100, 400), st.integers(2, 7), st.floats(0, 1), st.integers(0, 99))
def test_synthetic_hits_its_homophily_with_all_else_fixed(nodes, classes, homophily, seed):
    graph, other = (
        synthetic_graph(nodes=nodes, classes=classes, homophily=share, seed=seed)
        for share in (homophily, 0.5)
    )
    assert graph.num_edges == nodes * 4
    assert measure_homophily(graph).edge == pytest.approx(homophily, abs=1 / graph.num_edges)
    assert np.array_equal(graph.features, other.features)
    assert np.ptp(np.bincount(graph.labels)) <= 1


def test_the_default_synthetic_graph_rewards_using_the_edges():
    graph = load_graph("synthetic")

    def nearest_mean_accuracy(rows):
        means = np.stack([rows[graph.labels == label].mean(0) for label in range(4)])
        return (np.square(rows[:, None] - means).sum(2).argmin(1) == graph.labels).mean()

    alone = nearest_mean_accuracy(graph.features)
    helped = nearest_mean_accuracy(graph.features + 0.5 * graph.adjacency @ graph.features)
    assert 0.5 < alone < helped - 0.05


def test_options_reach_the_synthetic_graph_and_no_other():
    graph = load_graph(GraphSource(dataset="synthetic", homophily=0.2, num_nodes=100))
    assert (graph.num_nodes, measure_homophily(graph).edge) == (100, pytest.approx(0.2))
    with pytest.raises(InputError, match="--homophily does not apply"):
        load_graph(GraphSource(dataset="wisconsin", homophily=0.2))


def test_a_resolved_source_survives_json_and_a_change_of_folder(npz, monkeypatch):
    monkeypatch.chdir(npz().parent)
    stored = GraphSource(dataset="g.npz").resolved().model_dump_json()
    monkeypatch.chdir("/")
    assert load_graph(GraphSource.parse(json.loads(stored))).num_edges == N
    assert GraphSource(dataset="Cora").resolved().dataset == "Cora"


def test_gnn_benchmark_layout_stays_sparse_and_ignores_its_pickled_extras(tmp_path):
    matrices = {"adj": sparse.csr_array((np.ones(N), tuple(RING.T))), "attr": sparse.eye(N).tocsr()}
    parts = ("data", "indices", "indptr", "shape")
    members = {f"{name}_{p}": getattr(m, p) for name, m in matrices.items() for p in parts}
    np.savez(tmp_path / "g.npz", labels=Y, idx_to_node=np.array({0: "a"}), **members)
    graph = load_graph(tmp_path / "g.npz")
    assert (graph.num_edges, graph.features.format, graph.features.dtype) == (N, "csr", np.float32)


@pytest.mark.parametrize(
    ("labels", "classes", "first"),
    [
        (np.tile([-1, 10, 2, 2], 10), ("2", "10"), [-1, 1, 0]),
        (np.tile([1, -1], 20), ("-1", "1"), [1, 0, 1]),
        (np.tile([np.nan, 1, 0, 0], 10), ("0", "1"), [-1, 1, 0]),
        (np.tile(["c10", "", "c9", "c9"], 10), ("c9", "c10"), [1, -1, 0]),
        (np.eye(2)[Y], ("0", "1"), [0, 1, 0]),
    ],
)
def test_array_labels(npz, labels, classes, first):
    graph = load_graph(npz(node_labels=labels))
    assert (graph.classes, graph.labels[:3].tolist()) == (classes, first)


def test_validation_is_carved_from_training_and_unlabelled_nodes_are_in_no_part(npz):
    train = np.arange(N) < 33
    labels = np.where(np.arange(N) == 0, -1, Y)
    graph = load_graph(npz(node_labels=labels, train_masks=train, test_masks=~train))
    (split,) = graph.splits
    assert sorted([*split.train, *split.val]) == list(range(1, 33))
    assert np.bincount(Y[split.val]).tolist() == [4, 4]
    assert split.test.tolist() == list(range(33, N))
    assert "validation" in graph.notes[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"node_features": np.where(X[7, 2] == X, np.inf, X)}, "feature 2 of node 7 is inf"),
        ({"node_features": X[:5]}, "for each of the 40 nodes"),
        ({"node_labels": np.array([{}] * N)}, "pickled"),
        ({"node_labels": np.zeros(N)}, "one class only"),
        ({"node_labels": np.arange(N)}, "an id"),
        ({"edges": RING + 1}, "Number them from 0"),
        ({"edges": None}, "needs the arrays"),
        ({"train_masks": Y, "val_masks": Y}, "more than one of"),
        ({"train_idx": np.array([3, N])}, "node numbers from 0"),
        ({"train_masks": np.arange(5)}, "true or false for each"),
    ],
)
def test_bad_npz(npz, changes, message):
    with pytest.raises(InputError, match=message):
        load_graph(npz(**changes))


def test_truncated_npz(npz):
    path = npz()
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match=r"g\.npz is cut short"):
        load_graph(path)


def test_prediction_needs_no_labels_but_the_same_kind_of_features(npz):
    graph = load_graph(npz(node_labels=None), encoding={})
    assert (graph.classes, graph.num_features, set(graph.labels)) == ((), 3, {-1})
    with pytest.raises(InputError, match="feature matrix"):
        load_graph(npz(node_features=None), encoding={})
    with pytest.raises(InputError, match="format 99"):
        load_graph(npz(), encoding={"format": 99})


@pytest.mark.parametrize("homophily", [0.0, 0.9])
def test_structural_features_carry_position(npz, homophily):
    made = synthetic_graph(classes=2, homophily=homophily)
    edges = np.transpose(made.adjacency.nonzero())
    rows = load_graph(npz(node_features=None, node_labels=made.labels, edges=edges)).features
    direction = np.linalg.lstsq(rows[:200], 2.0 * made.labels[:200] - 1)[0]
    assert ((rows[200:] @ direction > 0) == made.labels[200:]).mean() > 0.9


@pytest.mark.parametrize(
    "split",
    [
        lambda train, val, test: {"train_idx": train, "valid_idx": val, "test_idx": test},
        lambda train, val, test: {"idx_train": train, "idx_val": val, "idx_test": test},
        lambda train, val, test: {"split_idx": {"train": train, "valid": val, "test": test}},
        lambda train, val, test: {
            "train_index": train,
            "valid_mask": np.isin(range(N), val),
            "test_mask": np.isin(range(N), test),
        },
    ],
)
def test_a_split_by_any_usual_name(split, npz):
    import torch
    from torch_geometric.data import Data

    parts = [list(range(20)), list(range(20, 27)), list(range(30, N))]
    members = split(*map(torch.tensor, parts))
    graphs = [Data(edge_index=torch.tensor(RING.T), y=torch.tensor(Y), **members)]
    graphs += [] if "split_idx" in members else [npz(**members)]
    for graph in graphs:
        (found,) = load_graph(graph).splits
        assert [found.train.tolist(), found.val.tolist(), found.test.tolist()] == parts


def test_pyg_data():
    import torch
    from torch_geometric.data import Data

    data = Data(
        x=torch.eye(N).to_sparse(),
        edge_index=torch.tensor(RING.T),
        edge_weight=torch.full((N,), 2.0),
        y=torch.tensor(Y)[:, None],
        kind=torch.arange(N) % 4,
        train_mask=torch.arange(N) < 20,
        val_mask=torch.arange(N) >= 30,
    )
    graph = load_graph(data)
    assert (graph.features.nnz, graph.adjacency.sum(), graph.classes) == (N, 4 * N, ("0", "1"))
    assert graph.splits[0].val.tolist() == list(range(30, N))
    assert len(load_graph(data, label="kind").classes) == 4
    assert load_graph(graph) is graph
    with pytest.raises(InputError, match="type list"):
        load_graph([data])
