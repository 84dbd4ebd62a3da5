"""GraphML and GEXF, with every attribute as text for the readers of cells to judge.

networkx's own readers stop at types, keys and empty numbers that other programs write, and pass
over nested graphs and some defaults without a word.
"""

from collections import Counter
from collections.abc import Callable, Collection
from typing import Any
from xml.etree.ElementTree import Element

import defusedxml.ElementTree
import networkx as nx

from gnnformer.errors import InputError

Attributes = dict[str, Any]

# What GEXF writes on a node or an edge itself, and not as a declared attribute.
_GEXF_OWN = {
    "node": ("start", "end", "label", "pid"),
    "edge": ("start", "end", "label", "weight", "kind"),
}


def read_graphml(content: bytes | str) -> Any:
    """Parse a GraphML file. Graphs within nodes, such as yEd's groups, join the outer graph."""
    root = _parse(content)
    if root.find(".//hyperedge") is not None:
        raise InputError("It has hyperedges. Give each edge two ends.")
    graph = _empty(root, "edgedefault")
    names: dict[str, dict[str | None, str]] = {"node": {}, "edge": {}}
    for key in root.iterfind("key"):
        name = key.get("attr.name") or key.get("id", "")
        for domain in (domain for domain in names if key.get("for", "all") in (domain, "all")):
            names[domain][key.get("id")] = name
            if default := key.findtext("default", "").strip():
                graph.graph[f"{domain}_default"][name] = default

    def attributes(element: Element) -> Attributes:
        found: Attributes = {}
        implied = {k: v for k, v in element.items() if k in ("label", "labels")}  # Neo4j's
        for data in element.iterfind("data"):
            if len(data):
                drawing = _yed_drawing(data)
                features = {"label", *names["node"].values()}
                graph.graph["drawing_attributes"] |= drawing.keys() - features
                implied |= drawing
            else:
                key = data.get("key", "")
                found[names[element.tag].get(key, key)] = data.text
        return _with_implied(found, implied, names[element.tag].values())

    return _filled(graph, root, attributes)


def _yed_drawing(data: Element) -> Attributes:
    """What yEd keeps in a node's or an edge's picture: its caption, place, shape and colour."""
    drawing: Attributes = {}
    for name, tag, key in (
        ("x", "Geometry", "x"),
        ("y", "Geometry", "y"),
        ("shape_type", "GenericNode", "configuration"),
        ("shape_type", "Shape", "type"),
        ("color", "Fill", "color"),
    ):
        if (element := data.find(f".//{tag}")) is not None:
            drawing[name] = element.get(key)
    if caption := data.findtext(".//NodeLabel") or data.findtext(".//EdgeLabel"):
        drawing["label"] = caption
    return drawing


def read_gexf(content: bytes | str) -> Any:
    """Parse a GEXF file of any version. An attribute that changes in time has its latest value."""
    root = _parse(content)
    graph = _empty(root, "defaultedgetype")
    names: dict[str, dict[str | None, str]] = {"node": {}, "edge": {}}
    for domain, titles in names.items():
        for attribute in root.iterfind(f"graph/attributes[@class='{domain}']/attribute"):
            name = titles[attribute.get("id")] = attribute.get("title") or attribute.get("id", "")
            if default := attribute.findtext("default", "").strip():
                graph.graph[f"{domain}_default"][name] = default

    nodes = root.iter("node")
    enclosing = {inner: node.get("id") for node in nodes for inner in node.iterfind("nodes/node")}

    def attributes(element: Element) -> Attributes:
        values = element.findall("attvalues/attvalue")
        keys = [value.get("for") or value.get("id", "") for value in values]
        titles = [names[element.tag].get(key, key) for key in keys]
        found: Attributes = dict.fromkeys(titles)
        graph.graph["changing_attributes"] |= {t for t, n in Counter(titles).items() if n > 1}
        for title, value in sorted(zip(titles, values, strict=True), key=lambda p: _time(p[1])):
            found[title] = value.get("value")
        implied = {k: element.get(k) for k in _GEXF_OWN[element.tag] if k in element.attrib}
        if spells := sorted(element.iterfind("spells/spell"), key=_time):
            implied = {"start": spells[0].get("start"), "end": spells[-1].get("end")} | implied
        if parents := [parent.get("for", "") for parent in element.iterfind("parents/parent")]:
            implied["parents"] = ",".join(parents)
        if element in enclosing:
            implied.setdefault("pid", enclosing[element])
        # Gephi declares `weight` as an attribute when any edge's changes in time.
        return _with_implied(found, implied, {*names[element.tag].values()} - {"weight"})

    return _filled(graph, root, attributes)


def _with_implied(found: Attributes, implied: Attributes, declared: Collection[str]) -> Attributes:
    """Add what the format itself says of a node, unless the file has an attribute of that name."""
    return found | {k: v for k, v in implied.items() if k not in found and k not in declared}


def _time(element: Element) -> tuple[float, str]:
    """When a value or a spell starts, to sort by: as a number, or else as an ISO date."""
    start = element.get("start") or element.get("startopen") or element.get("timestamp") or "-inf"
    try:
        return float(start), ""
    except ValueError:
        return 0, start


def _parse(content: bytes | str) -> Element:
    """Parse safely, and drop the namespaces, in which versions and programs differ."""
    root = defusedxml.ElementTree.fromstring(content.lstrip())
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def _empty(root: Element, direction: str) -> Any:
    if (outer := root.find("graph")) is None:
        raise ValueError("it has no <graph>")
    kind = nx.MultiDiGraph if outer.get(direction) == "directed" else nx.MultiGraph
    return kind(
        node_default={}, edge_default={}, drawing_attributes=set(), changing_attributes=set()
    )


def _filled(graph: Any, root: Element, attributes: Callable[[Element], Attributes]) -> Any:
    """Add every node and edge, however deeply it is nested."""
    for element in root.iter("node"):
        node, found = element.attrib["id"], attributes(element)
        if node in graph and graph.nodes[node] != found:
            raise InputError(f"The node {node!r} is there twice, with different attributes.")
        graph.add_nodes_from([(node, found)])
    edges = root.iter("edge")
    graph.add_edges_from((e.attrib["source"], e.attrib["target"], attributes(e)) for e in edges)
    return graph
