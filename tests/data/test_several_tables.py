"""Graphs in several files, folders and workbooks, and what the edges' ends refer to."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gnnformer.data.load import load_graph
from gnnformer.data.source import GraphSource
from gnnformer.errors import InputError

N = 30
_rng = np.random.default_rng(0)
NODES = pd.DataFrame(
    {
        "id": range(N),
        "age": _rng.integers(5, 25, N),
        "score": _rng.normal(size=N).round(2),
        "label": _rng.choice(["a", "b", "c"], N),
    }
)
EDGES = pd.DataFrame({"source": [*range(N)] * 2, "target": np.r_[1 : N + 1, 7 : N + 7] % N})


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Read frames, each saved as CSV unless it is already a path or a file's text."""
    folder = tmp_path_factory.mktemp("tables")

    def save(name, table):
        if not isinstance(table, pd.DataFrame | str):
            return table
        (folder / name).write_text(table if isinstance(table, str) else table.to_csv(index=False))
        return folder / name

    def read(nodes=NODES, edges=EDGES, encoding=None, label="label", **options):
        for role, tables in {"nodes": nodes, "edges": edges}.items():
            tables = tables if isinstance(tables, list) else [tables]
            options[role] = [save(f"{role}{i}.csv", table) for i, table in enumerate(tables)]
        return load_graph(GraphSource(**options, label=label), encoding=encoding)

    return read


def bare(frame):
    return frame.to_csv(index=False, header=False)


def assert_same(graph, other, ids=None):
    """Compare two graphs node by node. `ids` are what the first calls the other's nodes."""
    order = pd.Index(graph.ids).get_indexer([str(i) for i in (other.ids if ids is None else ids)])
    assert sorted(order) == list(range(other.num_nodes)) == list(range(graph.num_nodes))
    assert (graph.classes, graph.labels[order].tolist()) == (other.classes, other.labels.tolist())
    assert (graph.adjacency[order][:, order] != other.adjacency).nnz == 0
    np.testing.assert_allclose(graph.features[order], other.features, atol=1e-5)


FEATURES, LABELS = NODES.drop(columns="label"), NODES[["id", "label"]]
SPLIT_UP = {
    "rows": [NODES[:10], NODES[10:].iloc[:, ::-1].rename(columns=str.upper)],
    "overlapping rows": [NODES[:20], NODES[10:]],
    "a header once": [NODES[:10], bare(NODES[10:])],
    "a header apart": [NODES[:0], bare(NODES)],
    "columns": [FEATURES, LABELS[::-1]],
    "both": [LABELS[::-1], FEATURES[:10], FEATURES[10:]],
    "another name": [FEATURES, LABELS[::-1].rename(columns={"id": "tx"})],
    "no usual name": [t.rename(columns={"id": "tx"}) for t in (FEATURES, LABELS[::-1])],
    "ids as floats": [FEATURES, LABELS[::-1].astype({"id": float})],
    "no ids": [NODES[["age", "score"]], NODES[["label"]]],
    "each with an index": [t.reset_index(drop=True).to_csv() for t in (FEATURES, LABELS[::-1])],
    "rows with an index": [t.reset_index(drop=True).to_csv() for t in (NODES[:9], NODES[9:])],
    "no name in common": [bare(FEATURES), LABELS[::-1].rename(columns={"id": "tx"})],
    "features without a header": [bare(FEATURES), LABELS[::-1]],
}


@pytest.mark.parametrize("tables", SPLIT_UP.values(), ids=SPLIT_UP)
def test_node_files_stack_or_join(read, tables):
    assert_same(read(tables), read())


def test_node_files_without_headers(read):
    assert_same(read([bare(FEATURES), bare(LABELS[::-1])], label="-1"), read())
    assert_same(read([bare(NODES[:9]), bare(NODES[9:])], label="-1"), read())
    assert_same(read([bare(NODES[["id", "score"]]), bare(LABELS)], label="3"), read(ignore=["age"]))


def test_nodes_that_no_file_labels_are_predicted(read):
    expected = read(NODES.assign(label=NODES.label[:20]))
    assert_same(read([FEATURES, LABELS[:20]]), expected)
    assert_same(read([NODES[:20], FEATURES[20:]]), expected)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ([NODES, NODES[5:6].assign(age=99)], r"nodes1\.csv, line 2.*also on line 7 of .*nodes0"),
        ([FEATURES, LABELS.assign(id=NODES.id + 1)], "shifted by one"),
        ([FEATURES, LABELS.assign(id=NODES.id + 500)], "would have no features"),
        ([FEATURES, LABELS.assign(id=[f"{i:03}" for i in range(N)])], "leading zeros"),
        ([FEATURES, NODES[["label"]][:9]], "no column of ids"),
        ([t.rename(columns={"id": f":ID({len(t.T)})"}) for t in (FEATURES, LABELS)], "same ids"),
    ],
)
def test_node_files_that_do_not_fit(read, tables, message):
    with pytest.raises(InputError, match=message):
        read(tables)


def test_edge_files_add_up(read):
    renamed = EDGES[20:40].set_axis(["from", "to"], axis=1).assign(kind="x")
    assert_same(read(NODES, [EDGES[:20], renamed, EDGES[:0], bare(EDGES[40:])]), read())
    weighted = read(NODES, [EDGES.assign(w=2), EDGES[:1].assign(w=3)], weight="w").adjacency
    assert (weighted[0, 1], weighted[1, 2]) == (5, 2)
    with pytest.raises(InputError, match=r"edges1\.csv.*shifted by one"):
        read(NODES, [EDGES, EDGES + 1])


@pytest.mark.parametrize("name", ["id", None])
def test_ids_that_pandas_saved_as_a_range(read, tmp_path, name):
    backwards = NODES[::-1].drop(columns="id").set_axis(pd.RangeIndex(N - 1, -1, -1, name=name))
    backwards.to_parquet(tmp_path / "nodes.parquet")
    assert_same(read(tmp_path / "nodes.parquet"), read())


def test_sparks_dense_and_sparse_vectors(read, tmp_path):
    vectors = [[age, 0.0, score] for age, score in zip(NODES["age"], NODES["score"], strict=True)]
    structs = [
        {"type": 0, "size": 3, "indices": [0, 2], "values": vector[::2]}
        if i % 2
        else {"type": 1, "size": None, "indices": None, "values": vector}
        for i, vector in enumerate(vectors)
    ]
    NODES[["id", "label"]].assign(v=structs).to_parquet(tmp_path / "nodes.parquet")
    assert_same(read(tmp_path / "nodes.parquet"), read())


def test_a_third_column_of_few_values_is_no_end(read):
    assert_same(read(edges=bare(EDGES.assign(rating=np.arange(2 * N) % 3))), read())


def test_a_folder_of_parquet_parts(read, tmp_path):
    NODES.to_parquet(tmp_path / "nodes", partition_cols=["label"])
    (tmp_path / "nodes" / "_SUCCESS").touch()
    (tmp_path / "nodes" / ".part.crc").write_text("x")
    assert_same(read(tmp_path / "nodes"), read())

    (tmp_path / "grown").mkdir()
    with pytest.raises(InputError, match="no Parquet parts"):
        read(tmp_path / "grown")
    FEATURES[:10].to_parquet(tmp_path / "grown" / "0.parquet")
    NODES[10:].to_parquet(tmp_path / "grown" / "1.parquet")
    assert_same(read(tmp_path / "grown"), read(NODES.assign(label=NODES.label[10:])))
    NODES.to_csv(tmp_path / "grown" / "2.csv")
    with pytest.raises(InputError, match=r"not of Parquet parts"):
        read(tmp_path / "grown")


def test_workbooks(read, tmp_path):
    def book(name, **sheets):
        with pd.ExcelWriter(tmp_path / name) as writer:
            for sheet, frame in sheets.items():
                frame.to_excel(writer, sheet_name=sheet, index=False, startrow=2, startcol=1)
                writer.sheets[sheet]["A1"] = "A title"
        return tmp_path / name

    both = book("both.xlsx", Edges=EDGES, Nodes=NODES)
    assert_same(read(both, both), read())
    assert_same(read(book("one.xlsx", About=pd.DataFrame(), People=NODES)), read())
    years = book("years.xlsx", Old=NODES[:10], New=NODES[10:])
    with pytest.raises(InputError, match=r"'Old', 'New'.*years\.xlsx.Old"):
        read(years)
    assert_same(read([years / "Old", years / "New"]), read())
    with pytest.raises(InputError, match="row 5, column 'id': the id is empty"):
        read(book("gap.xlsx", Sheet=NODES.assign(id=NODES.id.where(NODES.id != 1))))


def test_neo4j_headers(read):
    nodes = NODES.set_axis(["who:ID(Person)", "age:int", "score:float", ":LABEL"], axis=1)
    edges = EDGES.set_axis([":START_ID(Person)", ":END_ID(Person)"], axis=1)
    edges.insert(1, "since:int", 3)
    assert_same(read(nodes.assign(**{"x:IGNORE": NODES.score**2}), edges, label=":LABEL"), read())


@pytest.mark.parametrize("form", ["{:.18e}", "{:.1f}", "{:f}"])
def test_whole_numbers_written_as_floats_are_the_same_ids(read, form):
    assert_same(read(NODES, bare(EDGES.map(form.format))), read())
    ids = NODES.id.map(form.format)
    assert_same(read(NODES.assign(id=ids)), read(), ids)


@pytest.mark.parametrize("first", [0, 1])
def test_ends_that_count_rows(read, first):
    nodes, edges = NODES.drop(columns="id"), EDGES + first
    graph = read(nodes, edges)
    assert_same(graph, read(), NODES.id + first)
    for ids in (NODES.id * 7 + 1000, [f"user{i + first}" for i in range(N)]):
        assert_same(read(NODES.assign(id=ids), edges), read(), ids)
    stored = json.loads(json.dumps(graph.encoding))
    grown = read(pd.concat([nodes] * 3), edges, encoding=stored)
    assert (grown.adjacency[:N, :N] != graph.adjacency).nnz == 0


def test_two_ways_to_fit_stop_until_an_option_settles_them(read):
    inner = EDGES[(EDGES > 0).all(axis=1)]
    with pytest.raises(InputError, match="--id row-from-0 or --id row-from-1"):
        read(NODES.drop(columns="id"), inner)
    assert_same(read(NODES.drop(columns="id"), inner, id="row-from-0"), read(NODES, inner))

    gappy = NODES.assign(id=np.delete(np.arange(N + 3), [4, 9, 20]))
    with pytest.raises(InputError, match="fit the row numbers from 0 better"):
        read(gappy)
    assert_same(read(gappy, id="row-from-0"), read(), gappy.id)
    assert "Dropped" in read(gappy, id="id").notes[0]

    with pytest.raises(InputError, match="fit the ids in column 'account' better"):
        read(NODES.assign(account=NODES.id + 4), EDGES + 4)
    assert read(NODES.assign(account=NODES.id + 99), EDGES + 99).encoding["id"] == "account"


@settings(max_examples=40)
@given(
    ids=st.sampled_from([np.arange(N), np.arange(N) + 1, np.arange(N) * 10 + 50])
    | st.lists(st.integers(1, 45), min_size=N, max_size=N, unique=True).map(np.array),
    shift=st.sampled_from([-1, 1]),
    prefix=st.sampled_from(["", "n"]),
    name=st.sampled_from(["id", "who"]),
    named=st.booleans(),
)
def test_a_shift_by_one_is_always_refused_by_name(read, ids, shift, prefix, name, named):
    ids = ids + (prefix == "n")  # so that no end is n-1
    nodes = NODES.assign(id=[f"{prefix}{i}" for i in ids]).rename(columns={"id": name})
    options = {"id": name} if named else {}
    assert_same(read(nodes, EDGES.map(nodes[name].get), **options), read(), nodes[name])
    with pytest.raises(InputError, match="shifted by one"):
        read(nodes, EDGES.map(lambda end: f"{prefix}{ids[end] + shift}"), **options)


@pytest.mark.parametrize("missing", [[N - 1], [4]])
def test_a_shift_is_seen_although_a_node_is_missing(read, missing):
    with pytest.raises(InputError, match="shifted by one"):
        read(NODES.drop(missing), EDGES + 1)


def test_numbers_that_merely_look_like_ids(read):
    nodes = NODES.drop(columns="id")
    counts = np.random.default_rng(1).permutation(N + 12)[:N]
    assert_same(read(nodes.assign(count=counts)), read(NODES.assign(count=counts)))
    with pytest.raises(InputError, match="--id 'rank' or --id row-from-0"):
        read(nodes.assign(rank=NODES.id.to_numpy()[::-1]))
    assert_same(read(NODES, bare(EDGES.assign(rating=[1, 2, 3] * 20))), read())


@pytest.mark.parametrize("missing", [[0], [N - 1], [N - 2, N - 1], [3, 11]])
def test_missing_nodes_are_no_shift(read, missing):
    graph = read(NODES.drop(missing))
    assert graph.num_edges == (~EDGES.isin(missing).any(axis=1)).sum()


@pytest.mark.parametrize("options", [{}, {"edge_from": "1", "edge_to": "2"}])
def test_a_matrix_is_no_edge_list(read, options):
    matrix = pd.DataFrame(read().adjacency.toarray())
    for saved in (matrix.to_csv(), matrix.astype(int), bare(matrix)):
        with pytest.raises(InputError, match="adjacency matrix"):
            read(NODES, saved, **options)
    with pytest.raises(InputError, match="an edge in each column"):
        read(NODES, bare(EDGES.T), **options)


def test_a_source_takes_one_path_or_several(tmp_path):
    source = GraphSource(nodes="n.csv", edges=[tmp_path / "a.csv", "b.csv"]).resolved()
    assert [path.name for path in (*source.nodes, *source.edges)] == ["n.csv", "a.csv", "b.csv"]
    assert GraphSource.parse(json.loads(source.model_dump_json())) == source
    assert not GraphSource.parse({"nodes": None, "edges": None}).given
