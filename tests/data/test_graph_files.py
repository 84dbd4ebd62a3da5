"""GraphML, GEXF and GML files, networkx graphs, and published files as people have them."""

import networkx as nx
import numpy as np
import pytest

from gnnformer.data.load import load_graph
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
