"""A finished, or partly finished, run."""

from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from gnnformer.config import Candidate
from gnnformer.data.features.changes import require_same_columns
from gnnformer.data.load import load_graph
from gnnformer.nn.module import GNNFormer
from nas.cli.results import show_results
from nas.execution.schedule import Display
from nas.reporting.export import export
from nas.results.findings import Findings, gather_findings, require_finalist
from nas.results.prediction import predict
from nas.storage.models import read_weights
from nas.storage.nodes import read_encoding, read_nodes
from nas.storage.run_store import RunStore


class Run:
    """The results in a run folder. Get one from `run_search`, `run_training` or `Run.open`.

    Example:
        run = nas.Run.open("runs/customers")
        unlabelled = run.predict().query("role == 'unlabelled'")
    """

    def __init__(self, store: RunStore) -> None:
        require_finalist(store)
        self._store = store

    @classmethod
    def open(cls, path: str | Path) -> Self:
        """Open a run folder, wherever it has been moved. The graph's files are not needed."""
        return cls(RunStore.open(Path(path)))

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, best={self.best.architecture.name})"

    @property
    def path(self) -> Path:
        return self._store.path

    @property
    def best(self) -> Candidate:
        """The candidate with the best validation score, as in `best.yaml`."""
        return self._store.finalists[0].candidate

    @property
    def leaderboard(self) -> pd.DataFrame:
        """A row per candidate, best first, as in `leaderboard.csv`."""
        return self._findings.leaderboard

    @property
    def architectures(self) -> pd.DataFrame:
        """A row per block sequence, best first, as in `architectures.csv`."""
        return self._findings.architectures

    @property
    def summary(self) -> dict[str, Any]:
        """The scores and the graph's facts, as in `summary.json`."""
        return self._findings.summary

    def predict(
        self, graph: Any = None, *, single: bool = False, split: int = 0, force: bool = False
    ) -> pd.DataFrame:
        """Predict every node, with the columns of `predictions.csv`.

        Args:
            graph: The run's graph after it has grown or been reordered, in any form that
                `run_search` takes. By default, the graph as it was.
            single: Use the best candidate alone, and not the ensemble.
            split: The split whose models and roles are used for the labelled nodes.
            force: Predict even if a column's categories or unit have plainly changed.
        """
        if graph is not None:
            encoding = read_encoding(self.path)
            graph = load_graph(graph, encoding=encoding)
            if not force:
                require_same_columns(encoding, graph, read_nodes(self.path).ids)
        return predict(self._store, graph, single, split)

    def model(self, split: int = 0) -> GNNFormer:
        """The best candidate as trained on `split`, in evaluation mode."""
        manifest, best = self._store.manifest, self._store.finalists[0]
        if not 0 <= split < len(best.splits):
            raise IndexError(f"There is no split {split}: the run has {len(best.splits)}.")
        sizes, unit = manifest.sizes, manifest.edge_unit
        model = GNNFormer(best.candidate, sizes.features, sizes.classes, sizes.nodes, unit)
        model.load_state_dict(read_weights(self._store.model_path(best.key, split)))
        return model.eval()

    def export(self) -> None:
        """Write `best.yaml`, the tables, the study and the report again from the records."""
        export(self._store, self._findings)

    @cached_property
    def _findings(self) -> Findings:
        return gather_findings(self._store)


def conclude_run(store: RunStore, display: Display) -> Run:
    """Write and show the results of a run that has just trained."""
    run = Run(store)
    run.export()
    show_results(display, run.path, run.summary, run.leaderboard)
    return run
