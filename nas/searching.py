"""One sitting of a search: from a graph and settings, or from a run folder, to its exports."""

import math
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gnnformer.errors import InputError
from gnnformer.graph import Graph, Split
from gnnformer.training.task import Task
from nas.cli.console import Console
from nas.cli.results import show_results
from nas.execution.failures import NoWorkerError, WorkerError
from nas.execution.pool import Place, allocate_locally, open_pool, stopping_in_time
from nas.execution.ray.connection import TUNE
from nas.execution.resources import Allocation
from nas.execution.signals import Interrupted, StopRequest, resumable
from nas.storage.files import WriteError
from nas.storage.graphs import read_graph, read_graph_again, stored_source
from nas.storage.manifest import describe_run, new_folder
from nas.storage.nodes import write_nodes
from nas.storage.settings import Resources, Settings, require_kept
from nas.storage.store import Store, locked, read_manifest, require_free
from nas.tuning.controller import Controller
from nas.tuning.study import STUDY
from search_spaces import SPACES, Space, SpaceFunction, load_space

if TYPE_CHECKING:
    from nas.run import Run

_MAY_CHANGE = {"budget", "time_limit"}
_SHORTEST_RAY_LIMIT = 30  # seconds; starting and stopping Ray would take most of a shorter limit


@dataclass(frozen=True, kw_only=True)
class Sitting:
    """`started` is when the command or the call began, which a time limit counts from."""

    place: Place
    resources: Resources
    console: Console
    started: float
    callbacks: Sequence[Any] = ()

    def search(
        self,
        source: Any,
        settings: Settings,
        out: Path | None,
        space: SpaceFunction | None = None,
        label: str | None = None,
    ) -> "Run":
        if out:
            require_free(out)
        space = space or load_space(settings.space)
        graph, protocol, splits = read_graph(source, label, settings)
        task = Task.of(graph, splits, settings.metric)
        allocation = self._allocation(task, settings.budget, None)
        manifest = describe_run(
            graph,
            splits,
            task,
            protocol=protocol,
            settings=settings,
            resources=self.resources.model_copy(update={"address": None}),
            source=stored_source(source, label),
            space=space.to_data() if isinstance(space, Space) else None,
        )
        path = out or new_folder(graph.name)
        with locked(path):
            store = Store.create(path, manifest)
            try:
                return self._drive(store, graph, splits, task, space, allocation)
            except InputError as error:
                # A mistake that shows late must not keep the corrected command from this folder.
                if not store.results and not isinstance(error, WriteError | WorkerError):
                    (path / STUDY).unlink(missing_ok=True)
                    shutil.rmtree(path / TUNE, ignore_errors=True)
                    store.discard()
                raise

    def resume(
        self, path: Path, changes: Settings, source: Any = None, space: SpaceFunction | None = None
    ) -> "Run":
        """Go on with a run. Only the fields that were set in `changes` count."""
        read_manifest(path)  # before the lock leaves a file in a folder that is no run
        with locked(path):
            store = Store.open(path, repair=True)
            manifest, settings = store.manifest, _resumed_settings(store, changes)
            if manifest.space is not None:
                space = Space(**manifest.space)
            if space is None or (source is None and manifest.source is None):
                raise InputError(
                    f"{path} was started from Python, with a graph or a space that is in no file. "
                    "Pass it again to nas.resume_search."
                )
            graph, splits = read_graph_again(store, source)
            task = Task.of(graph, splits, manifest.metric, manifest.edge_unit)
            allocation = self._allocation(task, settings.budget, manifest.threads)
            store.update(settings=settings, source=stored_source(source) or manifest.source)
            return self._drive(store, graph, splits, task, space, allocation)

    def _allocation(self, task: Task, budget: int, threads: int | None) -> Allocation | None:
        if self.place in ("threads", "own ray"):
            return allocate_locally(self.resources, [task], budget, threads)
        return None

    def _drive(
        self,
        store: Store,
        graph: Graph,
        splits: tuple[Split, ...],
        task: Task,
        space: SpaceFunction,
        allocation: Allocation | None,
    ) -> "Run":
        resume = f"Go on with: python -m nas.search --resume {shlex.quote(str(store.path))}"
        self.console.graph(graph, store.manifest)
        with resumable(resume) as stop:
            write_nodes(store.path, graph, splits)
            if store.lost:
                self.console.say(f"Missing or damaged, so trained again: {', '.join(store.lost)}")
            conclude = partial(self._conclude, store, stop, resume)
            with stopping_in_time(self.place, stop, conclude):
                self._train(store, task, space, allocation, stop)
            return conclude()

    def _conclude(self, store: Store, stop: StopRequest, resume: str) -> "Run":
        self.console.close()
        if stop() and not store.finalists:
            raise Interrupted(f"Stopped before any candidate had finished. {resume}")
        from nas.run import Run

        run = Run(store)
        run.export()
        show_results(self.console, run.path, run.summary, run.leaderboard)
        if stop():
            raise Interrupted(f"Stopped after {len(store.results)} candidates. {resume}")
        return run

    def _train(
        self,
        store: Store,
        task: Task,
        space: SpaceFunction,
        allocation: Allocation | None,
        stop: StopRequest,
    ) -> None:
        place, limit = self.place, store.manifest.settings.time_limit or math.inf
        if place == "own ray" and limit < _SHORTEST_RAY_LIMIT:
            place = "threads"
        # Kept back for stopping the workers, scoring and the report.
        reserve = 3 + 0.02 * min(limit, 600) + 2e-5 * task.sizes.nodes
        deadline = self.started + limit - min(reserve, limit / 2)
        new_controller = partial(
            Controller, store, space, task, self.console, started=self.started, deadline=deadline
        )
        controller = new_controller()
        plan = store.manifest.plan
        with open_pool(
            place,
            self.resources,
            [task],
            allocation,
            store.manifest.threads,
            say=self.console.say,
            deadline=deadline,
            callbacks=self.callbacks,
        ) as pool:
            stop.listen()
            store.update(
                plan=plan or pool.allocation.plan(task.sizes, store.manifest.settings.budget)
            )
            self.console.workers(pool)
            with self.console:
                try:
                    pool.run(controller, stop)
                    # A lost batch may score otherwise now, and promote models that it displaced.
                    while not stop() and store.lost and store.forget_incomplete():
                        pool.run(controller := new_controller(), stop)
                except NoWorkerError:
                    if not store.finalists:
                        raise
        store.update(seconds=controller.age)


def _resumed_settings(store: Store, changes: Settings) -> Settings:
    manifest, typed = store.manifest, changes.model_dump(exclude_unset=True)
    if manifest.kind != "search":
        raise InputError(f"{store.path} trained one architecture. Only a search can be resumed.")
    before = manifest.settings.model_dump() | {
        "splits": manifest.protocol,
        "num_splits": manifest.num_splits,
        "metric": manifest.metric,
    }
    # A built-in space may have changed since, and the run goes on with the one that it stored.
    if "space" in typed and not (typed["space"] == before["space"] and typed["space"] in SPACES):
        same = load_space(typed["space"]).to_data() == manifest.space
        before["space"] = typed["space"] if same else f"another table ({before['space']})"
    shrinks = typed.get("budget", math.inf) < before["budget"]
    also = [f"--budget was {before['budget']}, and can only grow"] if shrinks else []
    require_kept(before, typed, _MAY_CHANGE, *also)
    return manifest.settings.model_copy(update={k: typed[k] for k in _MAY_CHANGE & typed.keys()})
