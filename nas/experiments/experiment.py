"""What the experiments share: their folder, their workers, and stopping and resuming."""

import math
import shlex
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import torch

from gnnformer.errors import InputError
from nas.cli.console import Console
from nas.execution.job import Work
from nas.execution.pool import Place, allocate_locally, command_place, open_pool, stopping_in_time
from nas.execution.resources import Allocation
from nas.execution.schedule import Schedule
from nas.execution.signals import Interrupted, StopRequest, resumable
from nas.experiments.datasets import Dataset
from nas.experiments.fitting import Fitted
from nas.experiments.ledger import Charter, Entry, Ledger, read_charter
from nas.results.intervals import Scorer
from nas.results.wording import graph_line
from nas.storage.manifest import new_folder, versions
from nas.storage.nodes import Nodes
from nas.storage.settings import Evaluation, Resources, require_kept, require_one_folder
from nas.storage.store import locked, require_free

S = TypeVar("S", bound=Evaluation)


class Experiment(Schedule, Generic[S]):
    """A subclass says which graphs to read, and which jobs its ledger still lacks.

    Attributes:
        movable: The settings that say where the data are. A resumed experiment may change these.
    """

    command: ClassVar[str]
    movable: ClassVar[frozenset[str]]
    allocation: Allocation

    def __init__(self, ledger: Ledger, settings: S, console: Console) -> None:
        super().__init__(ledger.path)
        self.ledger, self.settings, self.console = ledger, settings, console

    @classmethod
    @abstractmethod
    def load(cls, settings: S) -> list[Dataset]: ...

    @abstractmethod
    def progress(self) -> tuple[int, int]:
        """How many models are done, and of how many."""

    @abstractmethod
    def share_done(self) -> float:
        """The share of the work that is done, since models differ in cost."""

    @classmethod
    def conduct(
        cls,
        settings: S,
        resources: Resources,
        out: Path | None,
        resume: Path | None,
        report: Callable[[Any], None],
    ) -> None:
        """Train what is missing, and pass the experiment to `report`, even if it was stopped."""
        require_one_folder(out, resume)
        charter = read_charter(resume, cls.command) if resume else None
        place, resources = command_place(resources, charter.resources if charter else None)
        if charter:
            settings, datasets = cls._resumed(charter, settings), None
        else:
            if out:
                require_free(out)
            datasets = cls.load(settings)
            if datasets and place != "cluster":  # refuse a graph too large before leaving a folder
                allocate_locally(resources, [dataset.task for dataset in datasets], None, None)
        path = resume or out or new_folder(cls.command)
        with locked(path):
            if datasets is None:
                experiment = cls(Ledger.open(path, cls.command, repair=True), settings, Console())
            else:
                charter = Charter(
                    command=cls.command,
                    settings=settings.model_dump(mode="json"),
                    graphs=tuple(dataset.note for dataset in datasets),
                    versions=versions(),
                    resources=resources.model_copy(update={"address": None}),
                )
                experiment = cls(Ledger.create(path, charter), settings, Console())
                experiment.datasets = datasets
            experiment._sit(place, resources, report)

    @classmethod
    def _resumed(cls, charter: Charter, typed: S) -> S:
        before = type(typed).parse(charter.settings)
        changes = {name: getattr(typed, name) for name in typed.model_fields_set}
        require_kept(dict(before), changes, cls.movable)
        return before.model_copy(update=changes)

    @cached_property
    def datasets(self) -> Sequence[Dataset]:
        """Read the graphs again, which a finished experiment never needs."""
        datasets, notes = self.load(self.settings), self.ledger.charter.graphs
        if len(datasets) != len(notes):
            raise InputError(f"The run has {len(notes)} graphs, not {len(datasets)}.")
        datasets = [
            s.resumed(note, self.settings.seed) for note, s in zip(notes, datasets, strict=True)
        ]
        self.ledger.update(settings=self.settings.model_dump(mode="json"))
        return datasets

    @property
    def complete(self) -> bool:
        done, total = self.progress()
        return done == total

    def _sit(self, place: Place, resources: Resources, report: Callable[[Any], None]) -> None:
        path = shlex.quote(str(self.ledger.path))
        resume = f"Go on with: python -m nas.{self.command} --resume {path}"

        def conclude() -> None:
            report(self)
            if not self.complete:
                done, total = self.progress()
                raise Interrupted(f"Stopped after {done} of {total} models. {resume}")

        with resumable(resume) as stop:
            if not self.complete:
                with stopping_in_time(place, stop, conclude):
                    self._train(place, resources, stop)
            conclude()

    def _train(self, place: Place, resources: Resources, stop: StopRequest) -> None:
        tasks = [dataset.task for dataset in self.datasets]
        for dataset in self.datasets:
            if dataset.note.generator_seed is None:
                self.console.say(graph_line(dataset.note.name, dataset.note.facts))
                for note in dataset.graph.notes:
                    self.console.say(f"  {note}")
        allocation = None if place == "cluster" else allocate_locally(resources, tasks, None, None)
        with (
            open_pool(place, resources, tasks, allocation, None, say=self.console.say) as pool,
            self.console,
        ):
            stop.listen()
            self.allocation = pool.allocation
            self.console.workers(pool)
            self.show_progress("starting")
            pool.run(self, stop)

    def show_progress(self, status: str) -> None:
        self.console.progress(*self.progress(), "models", status, share=self.share_done())

    def retrying(self, job: Work) -> None:
        self.console.retrying(job.name)

    def record(self, outcome: Fitted) -> None:
        job, scores = outcome.job, dict(outcome.scores)
        dataset = self.datasets[job.task]
        nodes, task = Nodes.of(dataset.graph, dataset.splits), dataset.task
        scorer = Scorer(nodes, task.metric, task.positive)
        for label, arrays in outcome.outputs.items():
            outputs = [torch.tensor(array) for array in arrays]
            tested = {"test": _defined(scorer.scores(outputs).tolist())}
            if job.test == "intervals":
                draws = scorer.draws(outputs)
                tested["resampled"] = _defined(draws.pessimistic.tolist())
                tested["optimistic"] = _defined(draws.optimistic.tolist())
            scores[label] = scores[label].model_copy(update=tested)
        self.ledger.add(job.name, Entry(scores=scores))
        self.show_progress(dataset.note.name)


def _defined(scores: Iterable[float]) -> tuple[float | None, ...]:
    return tuple(None if math.isnan(score) else round(score, 8) for score in scores)
