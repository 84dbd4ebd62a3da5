"""GraphML, GEXF and GML files, networkx graphs, and published files as people have them."""

import networkx as nx
import numpy as np
import pytest

from gnnformer.data.load import load_graph
from gnnformer.data.readers.gml import read_gml
from gnnformer.data.source import GraphSource
from gnnformer.errors import InputError

WRITERS = {".graphml": nx.write_graphml, ".gexf": nx.write_gexf, ".gml": nx.write_gml}
AIR = {"nodes": "air-routes-latest-nodes.csv", "edges": "air-routes-latest-edges.csv"}


@pytest.fixture
def club():
    graph = nx.relabel_nodes(nx.karate_club_graph(), lambda node: f"{node:03}")
    for i, node in enumerate(graph):
        graph.nodes[node].update(age=20.5 + i * i % 17, member=i % 3 == 0)
    return graph


@pytest.mark.parametrize(
    ("files", "label", "counts"),
    [
        ({"dataset": "polblogs.gml"}, "value", (1490, 16714, 2)),
        ({"dataset": "football.graphml"}, "value", (115, 613, 12)),
        ({"dataset": "rio.gexf"}, "Category", (366, 988, 5)),
        (AIR, "~label", (3749, 32496, 4)),
        ({"nodes": "washington.content", "edges": "washington.cites"}, "-1", (230, 366, 5)),
    ],
)
def test_published_files(data_dir, files, label, counts):
    paths = {option: str(data_dir / "user-files" / name) for option, name in files.items()}
    source = GraphSource(**paths, label=label)
    graph = load_graph(source)
    assert (graph.num_nodes, graph.num_edges, len(graph.classes)) == counts
    again = load_graph(source, encoding=graph.encoding)
    assert abs(again.features - graph.features).max() == 0


@pytest.mark.parametrize("packing", ["", ".gz"])
@pytest.mark.parametrize("suffix", WRITERS)
def test_a_file_gives_the_graph_that_was_written(club, tmp_path, suffix, packing):
    path = tmp_path / f"club{suffix}{packing}"
    WRITERS[suffix](club, path)
    graph = load_graph(GraphSource(dataset=str(path), label="club", weight="weight"))
    assert (graph.name, graph.ids.tolist()) == ("club", list(club))
    assert [graph.classes[y] for y in graph.labels] == [c for _, c in club.nodes(data="club")]
    np.testing.assert_array_equal(graph.adjacency.toarray(), nx.to_numpy_array(club))
    np.testing.assert_array_equal(graph.features, load_graph(club, label="club").features)
    assert graph.num_features == 2


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_truncated_file(club, tmp_path, suffix):
    path = tmp_path / f"club{suffix}"
    WRITERS[suffix](club, path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match=rf"club\{suffix} is cut short"):
        load_graph(path, label="club")


@pytest.mark.parametrize("suffix", [".graphml", ".gexf"])
def test_xml_entities_are_refused(tmp_path, suffix):
    path = tmp_path / f"g{suffix}"
    path.write_text('<!DOCTYPE g [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><graphml>&b;</graphml>')
    with pytest.raises(InputError, match="XML entities"):
        load_graph(path, label="x")


def test_graphml_defaults_empty_numbers_and_mixed_edges(tmp_path):
    path = tmp_path / "g.graphml"
    path.write_text(
        """<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
        <key id="k" for="node" attr.name="kind" attr.type="int"><default>7</default></key>
        <graph edgedefault="directed">
        <node id="a"/><node id="b"><data key="k">1</data></node><node id="c"><data key="k"/></node>
        <edge source="a" target="b"/><edge source="b" target="c" directed="false"/>
        </graph></graphml>"""
    )
    graph = load_graph(path, label="kind")
    assert (graph.classes, graph.labels.tolist(), graph.num_edges) == (("1", "7"), [1, 0, -1], 2)


def read_text(path, content, **options):
    path.write_text(content)
    return load_graph(GraphSource(dataset=str(path), label="kind", **options))


def test_graphml_as_neo4j_writes_it_with_a_graph_in_a_node(tmp_path):
    graph = read_text(
        tmp_path / "g.graphml",
        """<graphml><key id="k" attr.name="kind"><default>inner</default></key><graph>
        <node id="a" labels=":Team"><data key="k">outer</data><graph>
          <node id="b" labels=":Person"/><node id="c" labels=":Person"/>
          <edge source="b" target="c" label="KNOWS"><data key="undeclared">3</data></edge>
        </graph></node><edge source="a" target="c"/></graph></graphml>""",
        weight="undeclared",
        keep=("labels",),
    )
    assert (graph.ids.tolist(), graph.labels.tolist()) == (["a", "b", "c"], [1, 0, 0])
    assert graph.adjacency.toarray().tolist() == [[0, 0, 1], [0, 0, 3], [1, 3, 0]]
    assert [entry["name"] for entry in graph.encoding["columns"]] == ["labels"]


def test_yed_pictures_are_no_features_and_replace_no_attribute(tmp_path):
    nodes = "".join(
        f"""<node id="n{i}"><data key="k">{i % 2}</data><data key="x">{i * i % 7}</data>
        <data key="d"><y:ShapeNode><y:Geometry x="{i % 3}.5" y="{i % 5}.5"/></y:ShapeNode></data>
        </node>"""
        for i in range(20)
    )
    graph = read_text(
        tmp_path / "g.graphml",
        f"""<graphml xmlns:y="http://www.yworks.com/xml/graphml"><key id="k" attr.name="kind"/>
        <key id="x" for="node" attr.name="x"/><key id="d" for="node" yfiles.type="nodegraphics"/>
        <graph>{nodes}<edge source="n0" target="n1"/></graph></graphml>""",
    )
    assert (graph.num_features, graph.encoding["left_out"]) == (1, {"y": "drawing"})
    assert len(np.unique(graph.features)) == len({i * i % 7 for i in range(20)})


@pytest.mark.parametrize("times", [("9", "10"), ("2019-12-31", "2020-01-01")])
def test_a_gexf_attribute_that_changes_has_its_latest_value(tmp_path, times):
    path = tmp_path / "g.gexf"
    path.write_text(
        f"""<gexf xmlns="http://gexf.net/1.3"><graph mode="dynamic">
        <attributes class="node" mode="dynamic"><attribute id="0" title="score" type="float">
        <default>3</default></attribute></attributes><nodes><node id="a"><attvalues>
        <attvalue for="0" value="2" start="{times[1]}"/><attvalue for="0" value="1"
        start="{times[0]}"/></attvalues><nodes><node id="b"/></nodes></node></nodes>
        <edges><edge source="a" target="b" weight="4"/></edges></graph></gexf>"""
    )
    graph = load_graph(GraphSource(dataset=str(path), label="score", weight="weight"))
    assert (graph.classes, graph.labels.tolist()) == (("2", "3"), [0, 1])
    assert graph.adjacency[0, 1] == 4 and "latest value of 'score'" in graph.notes[0]


def test_gml_numbers_and_words_as_other_programs_write_them():
    graph = read_gml(
        """Creator "a graph [ tool" graph [ # node [ id 9 ]
        node [ id 0 p 7e-05 q -1E+3 note "p 7e-05 # NaN" _hidden true key 1 ]
        node [ id 1 p NaN q -Inf note "two
        lines" ] edge [ source 0 target 1 key 1 ] edge [ source 0 target 1 key 1 ] ]"""
    )
    first = {"p": 7e-05, "q": -1000, "note": "p 7e-05 # NaN", "_hidden": "true", "key": 1}
    assert (graph.nodes[0], len(graph), len(graph.edges)) == (first, 2, 2)
    np.testing.assert_equal(graph.nodes[1], {"p": np.nan, "q": -np.inf, "note": "two lines"})


def test_networkx_vectors_gaps_and_repeated_edges():
    network = nx.MultiDiGraph([(0, 1), (0, 1), (1, 0), (2, 2)])
    for i in range(12):
        network.add_node(i, x=np.array([i % 5, i % 3], float), y=float("nan") if i == 3 else i % 2)
    graph = load_graph(network, label="y")
    assert (graph.num_edges, graph.num_features, graph.classes) == (1, 2, ("0", "1"))
    assert graph.labels[:4].tolist() == [0, 1, 0, -1]


def test_wrong_paths_and_attributes(club, tmp_path):
    with pytest.raises(InputError, match=r"none\.gml does not exist"):
        load_graph(tmp_path / "none.gml")
    (tmp_path / "nodes.csv").touch()
    with pytest.raises(InputError, match="--nodes FILE"):
        load_graph(tmp_path / "nodes.csv")
    with pytest.raises(InputError, match="Did you mean 'club'"):
        load_graph(club, label="clubs")
