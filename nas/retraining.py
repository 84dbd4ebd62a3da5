"""Training one given candidate, into a run folder like a search's."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from gnnformer.config import Candidate
from gnnformer.errors import InputError
from gnnformer.graph import UNLABELLED, Graph, Split
from gnnformer.nn.layout import training_bytes
from gnnformer.training.task import Task
from nas.cli.console import Console
from nas.cli.results import show_results
from nas.execution.job import Job, Outcome, Work
from nas.execution.pool import allocate_locally
from nas.execution.resources import Allocation
from nas.execution.schedule import RunSchedule
from nas.execution.threads import run_on_threads
from nas.reporting.export import require_finalist
from nas.results.ensemble import Ensemble
from nas.run import Run
from nas.storage.graphs import read_graph, stored_source
from nas.storage.manifest import describe_run, new_folder
from nas.storage.nodes import read_nodes, write_nodes
from nas.storage.records import Manifest, Proposal, Result, Rung
from nas.storage.settings import Evaluation, Resources, Settings
from nas.storage.store import Store, locked, require_free, search_batch

_NOBODY = np.empty(0, np.int64)


def train_candidate(
    candidate: Candidate,
    source: Any,
    evaluation: Evaluation,
    *,
    device: str,
    refit: bool,
    out: Path | None,
    console: Console,
    label: str | None = None,
) -> Run:
    if out:
        require_free(out)
    if evaluation.max_epochs:
        candidate = candidate.replace(max_epochs=evaluation.max_epochs)
    graph, protocol, splits = read_graph(source, label, evaluation)
    task = Task.of(graph, splits, evaluation.metric)
    resources = Resources.parse({"device": device, "workers": 1, "no_ray": True})
    allocation = allocate_locally(resources, [task], 1, None)
    if (needed := training_bytes(candidate.architecture, task.sizes)) > allocation.memory:
        raise InputError(
            f"This model needs about {needed / 2**30:.1f} GiB on this graph, and "
            f"{allocation.memory / 2**30:.1f} GiB is free. Use fewer blocks or a smaller `hidden`."
        )
    manifest = describe_run(
        graph,
        splits,
        task,
        kind="train",
        protocol=protocol,
        settings=Settings(**dict(evaluation), budget=1),
        resources=resources,
        source=stored_source(source, label),
        space=None,
    )
    console.graph(graph, manifest)
    console.say(f"Training {candidate.architecture.name} on {len(splits)} {protocol} splits")
    path, validated = out or new_folder(graph.name), None
    train = partial(_train, graph=graph, allocation=allocation, errors_in=path)
    if refit:
        with tempfile.TemporaryDirectory() as scratch:
            tuned = train(Path(scratch, "tuned"), manifest, candidate, splits)
            (validated,) = tuned.finalists
            epochs = round(median(split.best_epoch for split in validated.splits))
            candidate = candidate.replace(max_epochs=epochs)
            # How confident a model is depends on its epochs, so the refit's are rehearsed.
            unstopped = [replace(split, val=_NOBODY) for split in splits]
            rehearsal = train(Path(scratch, "fixed"), manifest, candidate, unstopped, validated)
            manifest = _refit_manifest(tuned, rehearsal)
        labelled = np.flatnonzero(graph.labels != UNLABELLED)
        splits = (Split(train=labelled, val=_NOBODY, test=_NOBODY),) * len(splits)
        console.say(f"Refitting on every labelled node for {candidate.training.max_epochs} epochs")
    with locked(path):
        run = Run(train(path, manifest, candidate, splits, validated))
        run.export()
    show_results(console, run.path, run.summary, run.leaderboard)
    return run


def _refit_manifest(tuned: Store, rehearsal: Store) -> Manifest:
    """A refit has no validation nodes, so it stores what they chose in the runs before it."""
    nodes = read_nodes(tuned.path)
    validated = Ensemble.of_finalists(tuned, nodes)
    chosen = {
        "threshold": validated.threshold(0),
        "shift": tuple(validated.shift(0).tolist()),
        "calibrations": Ensemble.of_finalists(rehearsal, nodes).calibrations,
    }
    return tuned.manifest.model_copy(update={"kind": "refit", **chosen})


def _train(
    path: Path,
    manifest: Manifest,
    candidate: Candidate,
    splits: Sequence[Split],
    validated: Result | None = None,
    *,
    graph: Graph,
    allocation: Allocation,
    errors_in: Path,
) -> Store:
    """Train into `path`. That may be a scratch folder, so a traceback goes to `errors_in`."""
    store = Store.create(path, manifest)
    write_nodes(path, graph, splits)
    job = Job(
        name=search_batch(0),
        proposals=(Proposal(candidate=candidate),),
        rungs=(Rung(splits=len(splits)),),
        seed=manifest.settings.seed,
        keep_models=True,
    )
    task = Task.of(graph, splits, manifest.metric, manifest.edge_unit)
    schedule = _OneJob(store, job, validated)
    schedule.folder = errors_in
    run_on_threads(schedule, [task], allocation, lambda: False)
    require_finalist(store)
    return store


class _OneJob(RunSchedule):
    """A refit has no validation nodes, so it is recorded with the scores of the `validated` run."""

    def __init__(self, store: Store, job: Job, validated: Result | None) -> None:
        super().__init__(store, time.time())
        self._job, self._validated = job, validated

    def jobs(self) -> Iterator[Work | None]:
        yield from self.complete([self._job])

    def record(self, outcome: Outcome) -> None:
        (result,) = outcome.results
        if self._validated and result.is_finalist:
            scores = {"splits": self._validated.splits, "rung_scores": self._validated.rung_scores}
            outcome = replace(outcome, results=(result.model_copy(update=scores),))
        super().record(outcome)
