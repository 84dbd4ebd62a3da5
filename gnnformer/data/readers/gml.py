"""GML, respelled so that networkx reads what igraph, yEd and Gephi write."""

import re
from typing import Any

import networkx as nx

# A comment, or a key and its value. Strings are matched whole, so nothing within one is changed.
_ENTRY = re.compile(r'#[^\n]*|([A-Za-z_][\w.-]*)(?:\s*("[^"]*"|\[)|\s+([^\s\]]+))')
_NUMBER = re.compile(r"(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?|nan)")


def read_gml(text: str) -> Any:
    """Parse the text of a GML file."""
    keys: dict[str, str] = {}  # the names that networkx would refuse, and what stands in for them

    def respell(entry: re.Match[str]) -> str:
        key, value = entry[1], entry[2] or entry[3]
        if key in (None, "multigraph"):
            return ""
        if (key, value) == ("graph", "["):  # files repeat edges without declaring a multigraph
            return "graph [ multigraph 1 "
        if key == "key" or not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", key):
            key = keys.setdefault(key, f"respelled_key_{len(keys)}")
        return f"{key} {_respelled(value)} "

    graph = nx.parse_gml(_ENTRY.sub(respell, text).split("\n"), label=None)
    for name, stand_in in keys.items():
        for *_, attributes in (*graph.nodes(data=True), *graph.edges(data=True)):
            if stand_in in attributes:
                attributes[name] = attributes.pop(stand_in)
    # A GML id is only a position in the file; the label names the node.
    graph.graph["named_by"] = "label"
    return graph


def _respelled(value: str) -> str:
    if value == "[" or re.fullmatch(r"[-+]?\d+", value):
        return value
    if _NUMBER.fullmatch(value):  # networkx needs a point in 7e-05, and capitals in NaN
        return f"{float(value):.17E}"
    return '"' + re.sub(r"\s*\n\s*", " ", value.strip('"')) + '"'
