"""GraphML, GEXF and GML files, prepared so that networkx reads what other programs write."""

import io
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import defusedxml.ElementTree
import networkx as nx

from gnnformer.data.files import read_unpacked, unpacked_name
from gnnformer.data.limits import MAX_MARKUP_BYTES
from gnnformer.errors import InputError


def read_markup(path: Path) -> Any:
    suffix = unpacked_name(path).suffix.lower()
    if suffix not in FORMATS:
        raise InputError(
            f"{path} is not a graph file that --dataset reads: {', '.join(FORMATS)} or .npz. "
            "Give tables as --nodes FILE --edges FILE --label COLUMN."
        )
    content = bytes(read_unpacked(path, MAX_MARKUP_BYTES))
    try:
        with warnings.catch_warnings(action="ignore"):
            return FORMATS[suffix](content)
    except defusedxml.DefusedXmlException:
        raise InputError(
            f"{path} declares XML entities, which can expand without bound and are never read. "
            "Remove its DOCTYPE."
        ) from None
    except MemoryError:
        raise
    except Exception as error:  # networkx meets a damaged file with any kind of error
        raise InputError(
            f"{path} is cut short or is not valid {suffix[1:].upper()} ({str(error)[:200]!r}). "
            "Export it again."
        ) from None


def _parse_xml(content: bytes, declaration: str, type_key: str) -> ElementTree.Element:
    """Parse safely, and declare every attribute as text.

    networkx knows few types and stops at an empty number; our own readers of cells do neither.
    """
    root = defusedxml.ElementTree.fromstring(content.lstrip())
    for element in root.iterfind(f".//{{*}}{declaration}"):
        element.set(type_key, "string")
    seen: dict[str | None, ElementTree.Element] = {}
    for node in root.iterfind(".//{*}node"):
        node.tail, id_ = None, node.get("id")
        if id_ in seen and ElementTree.tostring(seen[id_]) != ElementTree.tostring(node):
            raise ValueError(f"the node {id_} is there twice, with different attributes")
        seen[id_] = node
    # networkx refuses a mix of directed and undirected edges, and merges edges that share an id.
    for edge in root.iterfind(".//{*}edge"):
        for key in ("directed", "type", "id"):
            edge.attrib.pop(key, None)
    return root


def _read_graphml(content: bytes) -> Any:
    root = _parse_xml(content, "key", "attr.type")
    for key in root.iterfind("{*}key"):
        key.attrib.setdefault("attr.name", key.get("id", ""))
    return nx.read_graphml(io.BytesIO(ElementTree.tostring(root)), force_multigraph=True)


def _read_gexf(content: bytes) -> Any:
    root = _parse_xml(content, "attribute", "type")
    # The versions differ in little but their namespace, of which networkx knows three.
    for element in root.iter():
        if "/viz}" not in element.tag:
            element.tag = "{http://www.gexf.net/1.2draft}" + element.tag.rpartition("}")[2]
    # networkx overwrites an attribute named 'label' with the node's caption.
    clashes = root.findall(".//{*}attributes[@class='node']/{*}attribute[@title='label']")
    for attribute in clashes:
        attribute.set("title", " label")
    graph = nx.read_gexf(io.BytesIO(ElementTree.tostring(root)))
    for _, attributes in graph.nodes(data=True) if clashes else ():
        attributes["label"] = attributes.pop(" label", None)
    return graph


def _read_gml(content: bytes) -> Any:
    # Files repeat edges without declaring a multigraph.
    text = content.decode("utf-8-sig")
    text = re.sub(r"(?m)^\s*multigraph\s+\d\s*$", "", text)
    text = re.sub(r"(?m)^\s*graph\s*\[", r"\g<0> multigraph 1 ", text, count=1)
    graph = nx.parse_gml(text, label=None)
    # A GML id is only a position in the file; the label names the node.
    graph.graph["named_by"] = "label"
    return graph


FORMATS: dict[str, Callable[[bytes], Any]] = {
    ".graphml": _read_graphml,
    ".gexf": _read_gexf,
    ".gml": _read_gml,
}
