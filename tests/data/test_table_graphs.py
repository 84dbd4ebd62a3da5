"""Node and edge tables: however they are saved, what their columns become, and their faults."""

import bz2
import csv
import datetime
import gzip
import io
import json
import lzma
import random
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from gnnformer.data.load import load_graph
from gnnformer.data.readers import delimited, files
from gnnformer.data.source import GraphSource
from gnnformer.errors import InputError

N = 40
_rng = random.Random(0)
IDS = [f"u{i}" for i in range(N)]
LABELS = [_rng.choice(["ham", "spam", "eggs"]) for _ in IDS]
AMOUNTS = [round(_rng.uniform(-3000, 9000), 2) for _ in IDS]
DAYS = [datetime.date(2021, 1, 1) + datetime.timedelta(_rng.randrange(900)) for _ in IDS]
WORDS = ["red,", "green", "blue", "cats", "dogs", "graphs", "tea", "café"]
NODES = {
    "id": IDS,
    "amount": AMOUNTS,
    "age": ["" if i % 9 == 4 else _rng.randrange(18, 70) for i in range(N)],
    "joined": DAYS,
    "active": [_rng.choice(["true", "false"]) for _ in IDS],
    "city": [_rng.choice(["Paris", "São Paulo", "New York"]) for _ in IDS],
    "bio": [" ".join(_rng.sample(WORDS, 4)) for _ in IDS],
    "label": LABELS,
}
EDGES = {"source": IDS, "target": IDS[1:] + IDS[:1]}


def text(table, separator=",", header=True, **dialect):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator, lineterminator="\n", **dialect)
    writer.writerows([list(table)] * header + list(zip(*table.values(), strict=True)))
    return out.getvalue()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def read(nodes=NODES, edges=EDGES, *, suffix=".csv", encoding=None, label="label", **options):
        paths = {}
        for name, content in {"nodes": nodes, "edges": edges}.items():
            content = text(content) if isinstance(content, dict) else content
            paths[name] = folder / (name + suffix)
            paths[name].write_bytes(content.encode() if isinstance(content, str) else content)
        return load_graph(GraphSource(**paths, label=label, **options), encoding=encoding)

    return read


def dense(graph):
    return graph.features.toarray() if sparse.issparse(graph.features) else graph.features


def assert_same(graph, other):
    assert graph.ids.tolist() == other.ids.tolist()
    assert (graph.classes, graph.labels.tolist()) == (other.classes, other.labels.tolist())
    assert (graph.adjacency != other.adjacency).nnz == 0
    np.testing.assert_allclose(dense(graph), dense(other), atol=1e-5)


def kinds(graph):
    return {entry["name"]: entry["kind"] for entry in graph.encoding["columns"]}


def test_columns_become_features(read):
    graph = read()
    assert list(kinds(graph).values()) == ["number"] * 2 + ["date", "number", "category", "text"]
    assert (graph.ids.tolist(), graph.num_edges, graph.notes) == (IDS, N, ())
    assert [graph.classes[label] for label in graph.labels] == LABELS
    amount, age, gap = dense(graph).T[:3]
    np.testing.assert_allclose(amount, (AMOUNTS - np.mean(AMOUNTS)) / np.std(AMOUNTS), atol=1e-6)
    assert np.flatnonzero(gap).tolist() == [4, 13, 22, 31]
    assert not age[gap == 1].any()
    np.testing.assert_allclose(np.linalg.norm(dense(graph)[:, -8:], axis=1), 1, atol=1e-6)


def each_line(change):
    return lambda table: "".join(change(line) + "\n" for line in text(table).splitlines())


def german(table):
    commas = {"amount": [str(a).replace(".", ",") for a in AMOUNTS]} if table is NODES else {}
    return text(table | commas, ";")


SAVED = {
    "tabs": lambda t: text(t, "\t"),
    "pipes": lambda t: text(t, "|"),
    "spaces": lambda t: text(t, " ", quoting=csv.QUOTE_ALL),
    "decimal commas": german,
    "byte-order mark": lambda t: "\ufeff" + text(t),
    "windows": lambda t: text(t).replace("\n", "\r\n"),
    "old mac": lambda t: text(t).replace("\n", "\r"),
    "title": lambda t: "My export\nMade on,2024-01-05\n\n" + text(t),
    "padded title": lambda t: "My export" + "," * (len(t) - 1) + "\n" + text(t),
    "sep line": lambda t: "sep=;\n" + text(t, ";"),
    "comments": lambda t: "# a, b\n" + text(t) + "# the end\n",
    "blank rows": each_line(lambda line: f"{line}\n\n  \n,"),
    "padded cells": lambda t: text(t, "|", quoting=csv.QUOTE_ALL).replace("|", " , "),
    "empty columns around": each_line(lambda line: f",{line},,"),
    "capital header": lambda t: text({name.upper(): cells for name, cells in t.items()}),
    "twice over": lambda t: text(t) * 2,
    "all at once": lambda t: "\ufeffTitle;\r\n;\r\n" + german(t).replace("\n", " \r\n;\r\n"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_saved_another_way(read, save):
    assert_same(read(save(NODES), save(EDGES)), read())


def zipped(content):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("table.csv", content)
    return out.getvalue()


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [(".gz", gzip.compress), (".bz2", bz2.compress), (".xz", lzma.compress), (".zip", zipped)],
)
def test_compressed(read, suffix, pack):
    nodes, edges = pack(text(NODES).encode()), pack(text(EDGES).encode())
    assert_same(read(nodes, edges, suffix=".csv" + suffix), read())
    with pytest.raises(InputError, match="cut short"):
        read(nodes[:-30], edges, suffix=".csv" + suffix)


def test_parquet(read):
    frame = pd.read_csv(
        io.StringIO(text(NODES)), parse_dates=["joined"], dtype={"city": "category"}
    )
    edges = pd.DataFrame(EDGES).to_parquet()
    assert_same(read(frame.to_parquet(), edges, suffix=".parquet"), read())
    frame["embedding"] = [[amount, i % 7] for i, amount in enumerate(AMOUNTS)]
    graph = read(frame.to_parquet(), edges, suffix=".parquet")
    np.testing.assert_array_equal(dense(graph)[:, -2], dense(graph)[:, 0])
    with pytest.raises(InputError, match="cut short"):
        read(frame.to_parquet()[:-30], edges, suffix=".parquet")


@pytest.mark.parametrize("charset", ["cp1252", "utf-16"])
def test_other_charsets_are_named_by_the_user(read, charset):
    files = text(NODES).encode(charset), text(EDGES).encode(charset)
    assert_same(read(*files, charset=charset), read())
    with pytest.raises(InputError, match="--charset"):
        read(*files)


def test_a_wrong_byte_far_down_a_file_is_found(read):
    nodes = text({"id": [f"u{i}" for i in range(9000)], "label": "ab" * 4500})
    with pytest.raises(InputError, match="--charset"):
        read(nodes.encode() + "caf\xe9s,a\n".encode("cp1252"))


@pytest.mark.parametrize("columns", [list(NODES), ["id", "city", "label"]])
@pytest.mark.parametrize("header", [True, False])
def test_a_header_is_told_from_data_without_familiar_names(read, columns, header):
    nodes = {name: NODES[name] for name in columns}
    renamed = [{f"my {name}": cells for name, cells in t.items()} for t in (nodes, EDGES)]
    assert_same(read(*(text(t, header=header) for t in renamed), label="-1"), read(nodes))


@pytest.mark.parametrize(
    "edges",
    [
        "# Directed graph\n# Nodes: 40\n# FromNodeId\tToNodeId\n" + text(EDGES, "\t", False),
        "% sym\n" + text(EDGES, " ", False).replace(" ", "   "),
        text({"": range(N), "a": IDS, "kind": ["x"] * N, "b": EDGES["target"]}),
    ],
)
def test_edge_lists(read, edges):
    assert_same(read(NODES, edges), read())


@pytest.mark.parametrize("first", ["unlabeled", "odd", "NA"])
def test_an_odd_cell_does_not_make_the_first_row_a_header(read, first):
    nodes = {"id": range(N), "label": [first, *"12" * 19, "1"]}
    edges = {"source": range(1, N - 1), "target": range(2, N)}
    graph = read(text(nodes, " ", False), edges, label="2", unlabelled=("unlabeled",))
    assert graph.ids.tolist() == [str(i) for i in range(N)]


def test_a_header_of_years_is_no_node(read):
    nodes = {"who": range(N), "2019": AMOUNTS, "2020": AMOUNTS[::-1], "kind": LABELS}
    assert read(nodes, {"source": range(N - 1), "target": range(1, N)}, label="-1").num_nodes == N


@pytest.mark.parametrize(("outer", "inner"), [",;", ",|", ";,", " ,", "|;"])
@pytest.mark.parametrize("names", [("id", "label"), ("who", "kind")])
def test_the_separator_is_the_one_in_the_header(read, outer, inner, names):
    vectors = [inner.join(str(i * k % 7) for k in range(1, 7)) for i in range(N)]
    nodes = text({names[0]: IDS, "v": vectors, names[1]: LABELS}, outer)
    graph = read(nodes, label=names[1])
    assert (graph.ids.tolist(), list(kinds(graph))) == (IDS, ["v"])


def test_a_named_separator_holds_in_each_file_that_has_it(read):
    assert_same(read(text(NODES, "~"), text(EDGES), separator="~"), read())
    assert_same(read(text(NODES, "\t"), text(EDGES, "\t"), separator="tab"), read())
    with pytest.raises(InputError, match="one ASCII character"):
        GraphSource.parse({"separator": "::"})


def test_row_names_as_r_writes_them(read):
    assert_same(read(text(NODES).removeprefix("id,")), read())


SPELLED = {
    "thousands": {"amount": [f"{a:,.2f}" for a in AMOUNTS]},
    "european": {"amount": [f"{a:,.2f} €".translate({44: 46, 46: 44}) for a in AMOUNTS]},
    "spaced": {"amount": [f"{a:,.2f}".replace(",", "\xa0") for a in AMOUNTS]},
    "accounts": {"amount": [f"${a}" if a > 0 else f"(${-a})" for a in AMOUNTS]},
    "scientific": {"amount": [f"{a:.8E}" for a in AMOUNTS]},
    "gaps": {"age": [a or gap for a, gap in zip(NODES["age"], ["NA", "#N/A"] * 20, strict=True)]},
    "zone": {"joined": [day.strftime("%m/%d/%Y 12:00 AM EST") for day in DAYS]},
    "wide digits": {"amount": [str(a).replace("1", "\uff11") for a in AMOUNTS]},
    "yes": {"active": [{"true": "Yes", "false": "NO"}[a] for a in NODES["active"]]},
    "case": {"city": [c.upper() if i % 2 else c for i, c in enumerate(NODES["city"])]},
    "label": {"label": [LABELS[0].upper(), LABELS[1] + ".", *LABELS[2:]]},
    **{
        form: {"joined": [day.strftime(form) for day in DAYS]}
        for form in ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%B %d, %Y", "%d-%b-%y", "%Y/%m/%d 00:00"]
    },
}


@pytest.mark.parametrize("change", SPELLED.values(), ids=SPELLED)
def test_spelled_another_way(read, change):
    assert_same(read(NODES | change), read())


def test_unclear_spellings_stop_until_an_option_settles_them(read):
    dates = {"joined": [f"0{1 + i % 3}/0{1 + i % 5}/2024" for i in range(N)]}
    with pytest.raises(InputError, match=r"line 2, column 'joined'.*--date-order"):
        read(NODES | dates)
    iso = {"joined": [f"2024-0{1 + i % 5}-0{1 + i % 3}" for i in range(N)]}
    assert_same(read(NODES | dates, date_order="dmy"), read(NODES | iso))

    unclear = text(NODES | {"amount": ["950", "1.234", "7", "20"] * 10}, ";")
    with pytest.raises(InputError, match=r"line 3, column 'amount'.*--decimal"):
        read(unclear)
    assert_same(read(unclear, decimal="comma"), read(NODES | {"amount": [950, 1234, 7, 20] * 10}))


_ID_TEXT = st.text(st.characters(exclude_categories=["C", "Z"]), min_size=1, max_size=6)
_TRICKY = st.sampled_from(["007", "7", "7.0", "NA", "null", "a b", "a,b", "1e3", '"', "#1", "id"])


@given(
    ids=st.lists(_TRICKY | _ID_TEXT, min_size=4, max_size=12, unique=True),
    separator=st.sampled_from(",;\t"),
    data=st.data(),
)
def test_ids_are_kept_exactly_and_edges_follow_them(read, ids, separator, data):
    node = st.integers(0, len(ids) - 1)
    pairs = data.draw(st.lists(st.tuples(node, node), min_size=1, max_size=20))
    nodes = {"id": ids, "label": ["ab"[i % 2] for i in range(len(ids))]}
    edges = {"source": [ids[u] for u, _ in pairs], "target": [ids[v] for _, v in pairs]}
    graph = read(text(nodes, separator), text(edges, separator))
    assert graph.ids.tolist() == ids
    expected = {pair for u, v in pairs if u != v for pair in [(u, v), (v, u)]}
    assert set(zip(*graph.adjacency.nonzero(), strict=True)) == expected


def test_numbered_ids_are_exact_too(read):
    nodes = NODES | {"id": range(N, 0, -1)}
    for stranger in ("007", "+7", "99", "0", ""):
        graph = read(nodes, {"source": [1, 2, 3], "target": [2, 40, stranger]})
        assert np.transpose(sparse.triu(graph.adjacency).nonzero()).tolist() == [[0, 38], [38, 39]]
        assert "Dropped 1 edge" in graph.notes[0] and "line 4" in graph.notes[0]


def test_two_readings_stop_until_an_option_settles_them(read):
    nodes = {"a": IDS, "b": IDS[::-1], "label": LABELS}
    with pytest.raises(InputError, match=r"'a', 'b'.*--id"):
        read(nodes)
    assert read(nodes, id="b").ids.tolist() == IDS[::-1]
    edges = {"x": IDS, "y": IDS[::-1], "z": EDGES["target"]}
    with pytest.raises(InputError, match="--edge-from"):
        read(NODES, edges)
    assert_same(read(NODES, edges, edge_from="x", edge_to="3"), read())


def test_weights(read):
    edges = "from,to,w\nu0,u1,2\nu0,u1,0.5\nu1,u0,1\nu2,u2,9\nu2,u3,\n"
    assert read(NODES, edges, weight="w").adjacency.data.tolist() == [2.5, 2.5, 1, 1]
    assert "Unused edge column(s): 'w'" in read(NODES, edges).notes[0]
    for bad in ("-1", "heavy"):
        with pytest.raises(InputError, match=f"line 7, column 'w': '{bad}' is not a weight"):
            read(NODES, f"{edges}u4,u5,{bad}\n", weight="w")


def test_identifiers_and_copies_of_the_label_are_left_out(read):
    extras = {
        "row": range(N),
        "account_id": [1000 + 7 * i for i in range(N)],
        "email": [f"{i}@example.org" for i in IDS],
        "same": ["x"] * N,
        "coded": [len(label) + ord(label[0]) for label in LABELS],
        "partial": [label.upper() if i % 4 else "" for i, label in enumerate(LABELS)],
    }
    graph = read(NODES | extras)
    assert_same(graph, read())
    assert "'coded', 'partial' (copy of the label)" in graph.notes[0]
    kept = kinds(read(NODES | extras, keep=("coded", "row"), ignore=("Bio",)))
    assert kept.keys() ^ kinds(graph).keys() == {"coded", "row", "bio"}
    assert kinds(read(NODES | {"area": ["02134", "10001"] * 20}))["area"] == "category"


def test_a_rare_count_among_zeros_and_ones_is_a_number(read):
    counts = ["0", "1", "NA", "0"] * 2000
    counts[301] = "5"
    graph = read({"id": [f"u{i}" for i in range(8000)], "n": counts, "label": "ab" * 4000})
    assert dense(graph)[301, 0] > dense(graph)[1, 0] > dense(graph)[0, 0]


def test_line_breaks_in_cells_far_down_a_file(read, monkeypatch):
    nodes = {"id": [f"u{i}" for i in range(900)], "label": "ab" * 450}
    nodes = {"note": ["plain"] * 600 + ["two\nlines, here"] * 300, **nodes}
    whole = read(nodes)
    assert whole.ids.tolist() == nodes["id"]
    for block in range(100, 125):
        monkeypatch.setattr(delimited, "_BLOCK", block)
        assert_same(read(nodes), whole)


def test_a_cell_can_hold_an_article(read):
    limit = csv.field_size_limit()
    assert_same(read(NODES | {"bio": [NODES["bio"][0] + " ." * limit, *NODES["bio"][1:]]}), read())
    assert csv.field_size_limit() == limit


def test_a_wide_table_of_counts_stays_sparse(read):
    counts = {f"w{j}": [3 * (i % 20 == j % 20) for i in range(N)] for j in range(60)}
    features = read({"id": IDS, **counts, "label": LABELS}).features
    assert (features.format, features.nnz, features.dtype) == ("csr", 120, np.float32)


@pytest.mark.parametrize(
    ("labels", "options", "classes", "unlabelled"),
    [
        (["10", "9", "", "9.0"], {}, ("9", "10"), 10),
        (["1", "0", "NA", "NaN"], {}, ("0", "1"), 20),
        (["EU", "NA", "AS", "AS"], {}, ("AS", "EU", "NA"), 0),
        (["Europe", "NA", "Asia", "Asia"], {}, ("Asia", "Europe", "NA"), 0),
        (["0", "1", "99", "1"], {}, ("0", "1", "99"), 0),
        (["a", "A", "x", "b"], {"unlabelled": ("x",)}, ("A", "a", "b"), 10),
        (["1", "2", "unknown", "None"], {}, ("1", "2"), 20),
        (["yes", "no", "TBD", "no"], {}, ("no", "yes"), 10),
        (["ham", "spam", "Unlabeled", "NaN"], {}, ("ham", "spam"), 20),
        (["none", "mild", "severe", "?"], {}, ("mild", "none", "severe"), 10),
        (["1", "2", "?", "2"], {"labelled": ("?",)}, ("1", "2", "?"), 0),
        (["-1", "1", "1", "1"], {}, ("-1", "1"), 0),
        (["-1", "0", "1", ""], {}, ("-1", "0", "1"), 10),
        (["-2", "-1", "0", "1"], {}, ("-2", "-1", "0", "1"), 0),
        (["97", "98", "99", "99"], {}, ("97", "98", "99"), 0),
        (["-1.0", "0.0", "1.0", "1e+00"], {"unlabelled": ("-1",)}, ("0.0", "1.0"), 10),
        (["1", "1,000", "1.0", "1"], {}, ("1", "1,000"), 0),
        (["25", "25.000", "25", "25"], {}, ("25", "25.000"), 0),
    ],
)
def test_labels(read, labels, options, classes, unlabelled):
    graph = read(NODES | {"label": labels * 10}, **options)
    assert (graph.classes, (graph.labels < 0).sum()) == (classes, unlabelled)


@pytest.mark.parametrize(
    ("mark", "classes"),
    [("-1", "01"), ("-1", "12"), ("-999", "01"), ("999", "12"), ("unknown", "ab"), ("NA", "ab")],
)
def test_a_label_that_may_mean_none_stops_until_an_option_settles_it(read, mark, classes):
    nodes = NODES | {"label": [*classes, mark, mark] * 10}
    with pytest.raises(InputError, match=rf"20 node.*--unlabelled {mark},.*--labelled {mark}\."):
        read(nodes)
    assert read(nodes, unlabelled=(mark,)).classes == tuple(classes)
    assert set(read(nodes, labelled=(mark,)).classes) == {*classes, mark}


PARTS = ["train", "Train", "valid", "TEST", ""] * 8


@pytest.mark.parametrize(
    "columns",
    [
        {"fold": PARTS},
        {f"{p}_mask": [s.lower().startswith(p) for s in PARTS] for p in ("train", "val", "test")},
        {p: [s.lower().startswith(p) for s in PARTS] for p in ("train", "val", "test")},
        {f"Is {p}": [float(s.lower() == p) for s in PARTS] for p in ("train", "valid", "test")},
    ],
)
def test_given_splits_are_honoured_and_are_no_features(read, columns):
    graph = read(NODES | columns)
    assert_same(graph, read())
    (split,) = graph.splits
    assert [set(part % 5) for part in (split.train, split.val, split.test)] == [{0, 1}, {2}, {3}]


@pytest.mark.parametrize("names", [["is_training"], ["train"], ["train", "test"]])
def test_flags_that_do_not_part_the_nodes_are_features(read, names):
    flags = {name: [i % (2 + k) == 0 for i in range(N)] for k, name in enumerate(names)}
    graph = read(NODES | flags)
    assert not graph.splits and flags.keys() <= kinds(graph).keys()


def test_numbered_masks_are_several_splits(read):
    columns = {
        f"{part}_mask_{k}": [(i + k) % 3 == p for i in range(N)]
        for k in range(2)
        for p, part in enumerate(["train", "val", "test"])
    }
    assert [set(split.test % 3) for split in read(NODES | columns).splits] == [{2}, {1}]


def test_test_labels_do_not_reach_the_features(read):
    nodes = NODES | {"split": PARTS, "hint": LABELS}
    changed = ["ham" if part == "TEST" else y for part, y in zip(PARTS, LABELS, strict=True)]
    np.testing.assert_array_equal(dense(read(nodes)), dense(read(nodes | {"label": changed})))


def test_a_line_of_totals_is_no_node(read):
    assert_same(read(text(NODES) + "Total,123456.7,1500,,,,,\n"), read())


@given(order=st.permutations(range(N)), columns=st.permutations(list(NODES)[:-1]))
def test_a_stored_encoding_gives_old_nodes_their_old_rows(read, order, columns):
    before = read()
    new = {"id": "new", "amount": 1e9, "joined": "2030-01-01", "city": "Oslo", "bio": "unheard of"}
    grown = {name: [NODES[name][i] for i in order] + [new.get(name, "")] for name in columns}
    after = read(grown, label=None, encoding=json.loads(json.dumps(before.encoding)))
    np.testing.assert_array_equal(dense(after)[:N], dense(before)[order])
    assert np.abs(dense(after)[N]).max() == 10 and not dense(after)[N, -11:].any()
    assert (after.classes, after.splits) == ((), ())


def test_prediction_takes_empty_columns_but_not_missing_or_changed_ones(read):
    encoding = read().encoding
    empty = {name: [""] * N for name in NODES} | {"id": IDS}
    assert read(empty, encoding=encoding).num_features == read().num_features
    with pytest.raises(InputError, match=r"lacks the column.*'city'"):
        read({k: v for k, v in NODES.items() if k != "city"}, encoding=encoding)
    with pytest.raises(InputError, match=r"column 'amount'.*number"):
        read(NODES | {"amount": NODES["city"]}, encoding=encoding)


def test_positions_extend_to_new_nodes_by_id(read):
    before = read({"id": IDS, "label": LABELS})
    edges = text(EDGES) + "new,u5\nnewer,new\n"
    after = read({"id": ["newer", "new", "alone", *IDS[::-1]]}, edges, encoding=before.encoding)
    old, rows = dense(before)[:, 1:], dense(after)[:, 1:]
    np.testing.assert_array_equal(rows[3:], old[::-1])
    np.testing.assert_allclose(rows[:3], [old[5], old[5], 0 * old[5]], atol=2e-3)


def with_cell(name, row, value):
    return NODES | {name: [value if i == row else cell for i, cell in enumerate(NODES[name])]}


NUMBERED = NODES | {"id": [f"{i:03}" for i in range(N)]}


@pytest.mark.parametrize(
    ("nodes", "edges", "options", "message"),
    [
        (NODES, EDGES, {"label": "lable"}, r"nodes\.csv, --label.*Did you mean 'label'"),
        (NODES, EDGES, {"label": None}, "--label"),
        (NODES, EDGES, {"label": "id"}, "looks like an id"),
        (NODES, EDGES, {"label": "amount"}, "looks like a measurement"),
        (NODES, EDGES, {"split_column": ("city",)}, "line 2, column 'city'.*train, val or test"),
        (NODES | {"label": ["a", ""] * 20}, EDGES, {}, "one class only"),
        (NODES | {"label": [""] * N}, EDGES, {}, "empty for every node"),
        (with_cell("id", 9, "u2"), EDGES, {}, r"line 11.*'u2' is also on line 4"),
        (with_cell("id", 9, ""), EDGES, {}, "line 11, column 'id': the id is empty"),
        (with_cell("amount", 3, "-Inf"), EDGES, {}, "line 5, column 'amount'.*infinite"),
        (text(NODES)[:-45], EDGES, {}, "line 41.*cut short"),
        (text(NODES) + "a,b,c,d,e,f,g,h,i\n", EDGES, {}, "line 42 has 9 cells"),
        (NODES, text(EDGES).replace("u7,u8", 'u7,"u8'), {}, "line 9: a quote is left open"),
        ("", EDGES, {}, "is empty"),
        ({"amount": AMOUNTS, "label": LABELS}, EDGES, {}, "is there an id column"),
        (NODES, "source,target\n", {}, "no rows"),
        (NODES, text(EDGES).upper(), {}, "letter case"),
        (NUMBERED, {"source": range(N), "target": range(N)}, {}, "leading zeros"),
        (NODES | {"id": range(N)}, "src;dst\n1,0;2,0\n3,0;4,0\n", {}, "decimal part"),
        (NODES, EDGES, {"suffix": ".pkl"}, "pickle"),
        (NODES, EDGES, {"suffix": ".xlsx"}, "not a workbook"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_input(read, nodes, edges, options, message):
    with pytest.raises(InputError, match=message):
        read(nodes, edges, **options)


def test_a_file_that_unpacks_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_BYTES", 50_000)
    bomb = gzip.compress(b"id,label\n" + b"a,b\n" * 20_000)
    with pytest.raises(InputError, match="limit of 50,000 bytes"):
        read(bomb, bomb, suffix=".gz")


def test_a_small_file_that_unpacks_to_a_great_deal_is_refused_early(read, monkeypatch):
    monkeypatch.setattr(files, "LARGE_BYTES", 2**20)
    # Cut short, to show that the end is never reached.
    bomb = gzip.compress(b"id,label\n" + b"a" * 500 + b",b\n" * 3_000_000)[:-30]
    with pytest.raises(InputError, match="100 times its own size"):
        read(bomb, bomb, suffix=".gz")


def test_a_table_large_enough_for_threads(read):
    size = 60_000
    numbers = np.random.default_rng(0).normal(size=size).round(4)
    nodes = {
        "id": range(size),
        "x": numbers,
        "c": ["p", "q"] * (size // 2),
        "label": "abc" * 20_000,
    }
    graph = read(nodes, {"source": range(size - 1), "target": range(1, size)})
    assert graph.adjacency.diagonal(1).all() and graph.num_edges == size - 1
    np.testing.assert_allclose(dense(graph)[:, 0], numbers, atol=0.05)
    assert dense(graph)[:, 1].tolist() == [1, 0] * (size // 2)
