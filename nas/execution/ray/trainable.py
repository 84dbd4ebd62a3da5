"""What runs in a Ray worker: Tune's Trainable."""

import gc
import sys
import threading
from collections.abc import Sequence
from queue import SimpleQueue
from typing import Any

import ray
from ray import tune

from gnnformer.training.allocator import keep_freed_memory
from gnnformer.training.task import Task
from nas.execution.failures import Failure
from nas.execution.job import Job, Reporter, Row
from nas.execution.resources import Allocation

OUTCOMES = "outcomes"  # in a trial's last row: what its job returned, or a `Failure`
_LOGGED = ("key", "rung", "state", "val", "reference_val", "blocks")


class TuneWorker(tune.Trainable):
    """Trains one job a trial, and reports a row for each candidate as it is scored.

    The job trains on a thread of its own, so that it never waits for Tune to take a row. It comes
    through `assign`, because Tune would copy a trial's config into every row.
    """

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([config["resources"]])

    def setup(self, config: dict[str, Any], tasks: Sequence[Task], allocation: Allocation) -> None:  # type: ignore[override]
        keep_freed_memory()
        gc.disable()  # importing torch makes a million objects that live to the end
        from nas.execution.worker import Worker

        gc.freeze()
        gc.set_threshold(50_000)
        gc.enable()

        self._jobs: SimpleQueue[Job] = SimpleQueue()
        self._rows: SimpleQueue[Row] = SimpleQueue()
        self._title = "ready"
        threading.Thread(target=lambda: self._serve(Worker(tasks, allocation)), daemon=True).start()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def assign(self, job: Job | None) -> None:
        """Begin a trial. One without a job only shows that the worker has started."""
        if job is None:
            self._rows.put({OUTCOMES: ()})
            return
        self._title = job.title
        _log(f"Training {job.title}")
        self._jobs.put(job)

    def step(self) -> Row:
        # The dashboard lists workers by process title, which Ray sets anew at every call.
        ray._raylet.setproctitle(f"ray::Worker.{self._title}")  # type: ignore[attr-defined]
        return self._rows.get()

    def _serve(self, worker: Any) -> None:
        while True:
            self._train(worker, self._jobs.get())

    def _train(self, worker: Any, job: Job) -> None:
        reported: set[str] = set()

        def report(row: Row, **more: Any) -> None:
            reported.add(row.get("key", ""))
            if row:
                _log("  " + " ".join(f"{k}={_short(row[k])}" for k in _LOGGED if k in row))
            self._rows.put(row | more)

        outcomes = worker.run(job, Reporter(report=report))
        if isinstance(outcomes, Failure):
            _log(outcomes.traceback)
            self._rows.put({OUTCOMES: outcomes})
            return
        rows = [row for outcome in outcomes for row in outcome.rows]
        *others, best = [r for r in rows if r["key"] not in reported] or [{}]
        for row in others:
            report(row)
        report(best, **{OUTCOMES: outcomes})


def _log(line: str) -> None:
    print(line, file=sys.stderr, flush=True)  # the stream that a worker's page opens on


def _short(value: object) -> object:
    return f"{value:.4f}" if isinstance(value, float) else value
