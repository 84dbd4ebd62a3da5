"""What a run keeps of its graph: each node's id, label and roles, and the feature encoding."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gnnformer.errors import InputError
from gnnformer.graph import UNLABELLED, Graph, Split
from nas.folder.files import write_atomically
from nas.folder.migrations import FORMAT

NODES, ENCODING = "nodes.parquet", "encoding.json"
ROLES = ("train", "validation", "test", "unlabelled", "unused")
TRAIN, VALIDATION, TEST, NO_LABEL, UNUSED = range(len(ROLES))


@dataclass(frozen=True, eq=False)
class Nodes:
    """The nodes of the graph that a run trained on.

    Attributes:
        neighbours: One neighbour of each node, or -1: enough to recognise the graph again.
        roles: [splits, nodes], holding positions in `ROLES`.
    """

    ids: np.ndarray
    labels: np.ndarray
    neighbours: np.ndarray
    roles: np.ndarray

    @classmethod
    def of(cls, graph: Graph, splits: Sequence[Split]) -> Self:
        starts, neighbours = graph.adjacency.indptr, np.full(graph.num_nodes, -1)
        linked = np.diff(starts) > 0
        neighbours[linked] = graph.adjacency.indices[starts[:-1][linked]]
        outside = np.where(graph.labels == UNLABELLED, NO_LABEL, UNUSED).astype(np.int8)
        roles = np.tile(outside, (len(splits), 1))
        for own, split in zip(roles, splits, strict=True):
            own[split.train], own[split.val], own[split.test] = TRAIN, VALIDATION, TEST
        return cls(graph.ids, graph.labels, neighbours, roles)


def write_nodes(folder: Path, graph: Graph, splits: Sequence[Split]) -> None:
    nodes = Nodes.of(graph, splits)
    ids = pa.array(nodes.ids, pa.large_string())
    columns = {"id": ids, "label": nodes.labels, "neighbour": nodes.neighbours}
    columns |= {f"split{number}": roles for number, roles in enumerate(nodes.roles)}
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns, metadata={"format": str(FORMAT)}), sink)
    write_atomically(folder / NODES, sink.getvalue().to_pybytes())
    write_atomically(folder / ENCODING, json.dumps(graph.encoding))


def read_nodes(folder: Path) -> Nodes:
    with intact(folder / NODES) as path:
        table = pq.ParquetFile(path).read()
    ids, labels, neighbours, *roles = (column.to_numpy() for column in table.columns)
    return Nodes(ids, labels.copy(), neighbours, np.stack(roles))


def read_encoding(folder: Path) -> dict[str, Any]:
    with intact(folder / ENCODING) as path:
        return json.loads(path.read_bytes())


@contextmanager
def intact(path: Path, cure: str = "Resuming the run restores it.") -> Iterator[Path]:
    try:
        yield path
    except (OSError, ValueError, pa.ArrowException):
        raise InputError(f"{path} is missing or damaged. {cure}") from None
