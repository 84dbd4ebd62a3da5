"""Describing a new run, and checking that a resumed one still has its graph."""

import hashlib
import platform
import re
import time
from collections.abc import Mapping, Sequence
from importlib.metadata import PackageNotFoundError, version
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from gnnformer.errors import InputError
from gnnformer.graph import Graph, Split
from gnnformer.homophily import graph_facts
from gnnformer.training.task import Task
from nas.storage.records import Manifest

_PACKAGES = ("gnnformer-nas", "torch", "torch-geometric", "ray", "optuna", "numpy", "scipy")


def describe_run(graph: Graph, splits: Sequence[Split], task: Task, **fields: Any) -> Manifest:
    return Manifest(
        name=graph.name,
        classes=graph.classes,
        sizes=task.sizes,
        facts=graph_facts(graph),
        fingerprint=fingerprint(graph, splits),
        num_splits=len(splits),
        val_nodes=len(splits[0].val),
        edge_unit=task.edge_unit,
        metric=task.metric,
        positive=task.positive,
        versions=versions(),
        **fields,
    )


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: _version(name) for name in _PACKAGES}


def fingerprint(graph: Graph, splits: Sequence[Split]) -> dict[str, str]:
    return {
        "node ids": _digest(_text(graph.ids.tolist())),
        "features": features_digest(graph),
        "edges": _digest(*_arrays(graph.adjacency)),
        "labels": _digest(graph.labels, _text(graph.classes)),
        "splits": splits_digest(splits),
    }


def features_digest(graph: Graph) -> str:
    return _digest(*_arrays(graph.features))


def splits_digest(splits: Sequence[Split]) -> str:
    return _digest(*(part for s in splits for part in (s.train, s.val, s.test)))


def require_same_graph(
    digests: Mapping[str, str], counted: Mapping[str, Any], graph: Graph, splits: Sequence[Split]
) -> None:
    now, facts = fingerprint(graph, splits), graph_facts(graph)
    if changed := [part for part, digest in digests.items() if now[part] != digest]:
        counts = [
            f"{name}: {before:,} then, {facts[name]:,} now"
            for name, before in counted.items()
            if isinstance(before, int) and before != facts[name]
        ]
        raise InputError(
            f"The graph has changed since the run began. These differ: {', '.join(changed)}"
            + (f" ({'; '.join(counts)})" if counts else "")
            + ". Restore the data, or start a new run. If the data are as they were, finish the "
            "run with the release that began it."
        )


def new_folder(graph_name: str) -> Path:
    """Claim a fresh folder under `runs/`, even if another search starts in the same second."""
    stem = re.sub(r"[^\w-]+", "-", graph_name).strip("-")[:60] or "graph"
    stem += time.strftime("-%Y%m%d-%H%M%S")
    for number in count(1):
        path = Path("runs", stem if number == 1 else f"{stem}-{number}")
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return path


def _arrays(matrix: Any) -> list[np.ndarray]:
    if isinstance(matrix, np.ndarray):
        return [matrix]
    return [
        matrix.indptr.astype(np.int64),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data,
    ]


def _text(names: Sequence[str]) -> np.ndarray:
    return np.frombuffer("\0".join(names).encode(), np.uint8)


def _digest(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(repr(array.shape).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:  # a checkout that was never installed
        return "unknown"
