"""Predictions for every node of a run's own graph, or of that graph as it has since become."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gnnformer.errors import InputError
from gnnformer.graph import Graph
from nas.results.ensemble import Ensemble
from nas.results.rerun import Rerun
from nas.results.tables import to_csv
from nas.storage.files import write_atomically
from nas.storage.nodes import NO_LABEL, ROLES, Nodes, read_nodes
from nas.storage.run_store import RunStore

_FIRST_COLUMNS = ["id", "prediction", "probability"]


def predict(store: RunStore, graph: Graph | None, single: bool, split: int) -> pd.DataFrame:
    nodes = read_nodes(store.path)
    ensemble = Ensemble.of_finalists(store, nodes, single)
    if not 0 <= split < len(ensemble.files):
        raise InputError(f"There is no split {split}: the run has 0 to {len(ensemble.files) - 1}.")
    if graph is None:
        ids, roles, outputs = nodes.ids, nodes.roles[split], ensemble.outputs
    else:
        known = _match(store, nodes, graph)
        ids, roles = graph.ids, np.where(known >= 0, nodes.roles[split][known], NO_LABEL)
        outputs = ensemble.run(Rerun(store, graph, known))
    combined = ensemble.combine(outputs, roles, split)
    chosen = (combined + ensemble.shift(split)).argmax(1).numpy()
    probabilities, classes = combined.exp().numpy(), store.manifest.classes
    return pd.DataFrame(
        {
            "id": ids,
            "prediction": np.array(classes, dtype=object)[chosen],
            "probability": probabilities[np.arange(len(ids)), chosen],
            **{f"probability_{name}": probabilities[:, i] for i, name in enumerate(classes)},
            "role": np.array(ROLES, dtype=object)[roles],
        }
    )


def _match(store: RunStore, nodes: Nodes, graph: Graph) -> np.ndarray:
    """Find each node's position in the run's graph, or -1. Refuse a graph that is another one."""
    refusal = f"{graph.name} is not the graph that this run trained on ({store.manifest.name})"
    cure = "To use the architecture on another graph, run `python -m nas.train best.yaml`."
    if graph.num_features != (features := store.manifest.sizes.features):
        raise InputError(f"{refusal}: it has {graph.num_features} features, not {features}. {cure}")
    known = pd.Index(nodes.ids).get_indexer(graph.ids)
    now = np.full(len(nodes.ids) + 1, -1)  # the spare place answers for "no neighbour"
    now[known[known >= 0]] = np.flatnonzero(known >= 0)
    if (found := int((known >= 0).sum())) < len(nodes.ids) / 2:
        raise InputError(f"{refusal}: it has {found:,} of its {len(nodes.ids):,} node ids. {cure}")
    # Ids such as 0, 1, 2 match in any two graphs, so the edges must agree too.
    sources, targets = now[:-1], now[nodes.neighbours]
    both = (sources >= 0) & (targets >= 0)
    if both.any() and np.mean(graph.adjacency[sources[both], targets[both]] != 0) < 0.5:
        raise InputError(f"{refusal}: its ids match, but most of its edges do not. {cure}")
    return known


def require_replaceable(path: Path) -> None:
    """Predictions replace earlier predictions, and never another file."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a file. Give --out a name such as predictions.csv.")
    if path.exists() and path.stat().st_size and not _holds_predictions(path):
        raise InputError(f"{path} exists and holds no predictions. Choose another --out.")


def _holds_predictions(path: Path) -> bool:
    header = ",".join(_FIRST_COLUMNS).encode()
    with path.open("rb") as file:
        if file.read(2 * len(header)).replace(b'"', b"").startswith(header):
            return True
        try:
            return pq.read_schema(file).names[: len(_FIRST_COLUMNS)] == _FIRST_COLUMNS
        except (OSError, pa.ArrowException):
            return False


def write_predictions(table: pd.DataFrame, path: Path) -> None:
    """Write Parquet with exact ids if the name says so, and else CSV that is safe to open."""
    require_replaceable(path)
    if path.suffix.lower() in (".parquet", ".pq"):
        write_atomically(path.resolve(), table.to_parquet(index=False))
    else:
        write_atomically(path.resolve(), to_csv(table, ["id", "prediction"], "%.6g"))
