"""What a sweep and an ablation share."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import torch

from gnnformer.config import Baseline, Candidate
from gnnformer.errors import InputError
from gnnformer.propagation import plugins
from gnnformer.training.task import Task
from nas.execution.job import Outcome
from nas.execution.resources import Allocation
from nas.execution.schedule import Display, Schedule
from nas.execution.session import Session
from nas.experiments.datasets import Dataset
from nas.results.intervals import Scorer
from nas.storage.files import locked, new_folder, require_free
from nas.storage.manifest import ExperimentManifest
from nas.storage.models import load_outputs
from nas.storage.records import ExperimentResult, Rung, Score
from nas.storage.settings import Evaluation, Resources, require_kept, require_one_folder
from nas.storage.store import ExperimentStore
from nas.tuning.halving import TrainingJob


class Experiment[S: Evaluation](Schedule[ExperimentStore]):
    """A schedule that trains a fixed list of models to the end, with none pruned.

    A subclass says which graphs to read, and which jobs its store still lacks.

    Attributes:
        movable: The settings that say where the data are. A resumed experiment may change these.
        with_intervals: Whether a test score is stored with its bootstrap samples.
        results: By the key that the experiment gives each model.
    """

    kind: ClassVar[Literal["trends", "ablate"]]
    movable: ClassVar[frozenset[str]]
    with_intervals: ClassVar[bool] = False

    def __init__(self, store: ExperimentStore, display: Display, settings: S) -> None:
        super().__init__(store, display)
        self.settings = settings
        self.results = {r.key: r for batch in store.batches.values() for r in batch.results}

    @classmethod
    @abstractmethod
    def load(cls, settings: S) -> list[Dataset]: ...

    @abstractmethod
    def share_done(self) -> float:
        """The share of the work that is done, since models differ in cost."""

    @classmethod
    def read_manifest(cls, path: Path) -> ExperimentManifest:
        if (manifest := ExperimentStore.read_manifest(path)).kind != cls.kind:
            raise InputError(
                f"{path} is not a folder of nas.{cls.kind}, but of nas.{manifest.kind}."
            )
        return manifest

    @classmethod
    def conduct(
        cls,
        settings: S,
        resources: Resources,
        out: Path | None,
        resume: Path | None,
        display: Display,
        report: Callable[[Any], None],
    ) -> None:
        """Train what is missing, and pass the experiment to `report`, even if it was stopped."""
        require_one_folder(out, resume)
        if resume:
            manifest = cls.read_manifest(resume)
            session = Session.of_command(resources, manifest.resources, display=display)
            with locked(resume):
                store = ExperimentStore.open(resume, repair=True)
                cls(store, display, cls._resumed(manifest, settings))._run(session, report)
            return
        if out:
            require_free(out)
        session, datasets = Session.of_command(resources, None, display=display), cls.load(settings)
        # Before the folder is made, since it may refuse a graph that is too large.
        allocation = session.allocate([dataset.task for dataset in datasets])
        manifest = ExperimentManifest(
            kind=cls.kind,
            settings=settings.model_dump(mode="json"),
            graphs=tuple(dataset.summary for dataset in datasets),
            resources=session.stored_resources,
            plugins=plugins(),
        )
        with locked(path := out or new_folder(cls.kind)):
            experiment = cls(ExperimentStore.create(path, manifest), display, settings)
            experiment.datasets = datasets
            experiment._run(session, report, allocation)

    @classmethod
    def _resumed(cls, manifest: ExperimentManifest, typed: S) -> S:
        before = type(typed).parse(manifest.settings)
        changes = {name: getattr(typed, name) for name in typed.model_fields_set}
        require_kept(dict(before), changes, cls.movable)
        return before.model_copy(update=changes)

    def _run(
        self, session: Session, report: Callable[[Any], None], allocation: Allocation | None = None
    ) -> None:
        self.finished = self.complete
        if not self.finished:
            for dataset in self.datasets:
                if dataset.summary.generator_seed is None:
                    self.display.introduce(dataset.graph, dataset.summary.facts)
            allocation = allocation or session.allocate(self.tasks)
        session.run(self, allocation, lambda: report(self))

    @cached_property
    def datasets(self) -> Sequence[Dataset]:
        """Read the graphs again, which a finished experiment never needs."""
        datasets, stored = self.load(self.settings), self.store.manifest.graphs
        if len(datasets) != len(stored):
            raise InputError(f"The run has {len(stored)} graphs, not {len(datasets)}.")
        pairs = zip(datasets, stored, strict=True)
        datasets = [dataset.resumed(summary, self.settings.seed) for dataset, summary in pairs]
        self.store.update(settings=self.settings.model_dump(mode="json"))
        return datasets

    @property
    def tasks(self) -> Sequence[Task]:
        return [dataset.task for dataset in self.datasets]

    @property
    def complete(self) -> bool:
        done, total = self.progress()
        return done == total

    def job(
        self, name: str, models: Mapping[str, Candidate | Baseline], splits: int, **options: Any
    ) -> TrainingJob:
        """Train `models` to the end. If the job keeps their outputs, those are tested."""
        return TrainingJob(name=name, models=models, rungs=(Rung(splits=splits),), **options)

    def begin(self, allocation: Allocation) -> None:
        super().begin(allocation)
        self._show_progress("starting")

    def record(self, outcome: Outcome) -> None:
        self.add(outcome.job.name, [self._tested(score, outcome) for score in outcome.scores])
        self._show_progress(self.datasets[outcome.job.task].summary.name)

    def add(self, name: str, results: Sequence[ExperimentResult]) -> None:
        self.store.add(name, results, self.age)
        self.results |= {result.key: result for result in results}

    def _tested(self, score: Score, outcome: Outcome) -> ExperimentResult:
        """Score a model's outputs here, since no worker has the test labels."""
        files = [content for (key, _), content in outcome.models.items() if key == score.key]
        tested: dict[str, Any] = {}
        if outputs := [torch.tensor(load_outputs(content)) for content in files]:
            dataset = self.datasets[outcome.job.task]
            scorer = Scorer(dataset.nodes, dataset.task.metric, dataset.task.positive)
            tested["test"] = _defined(scorer.scores(outputs).tolist())
            if self.with_intervals:
                draws = scorer.draws(outputs)
                tested["pessimistic"] = _defined(draws.pessimistic.tolist())
                tested["optimistic"] = _defined(draws.optimistic.tolist())
        return ExperimentResult(**dict(score) | tested)

    def _show_progress(self, status: str) -> None:
        self.display.progress(*self.progress(), self.unit, status, share=self.share_done())


def _defined(scores: Iterable[float]) -> tuple[float | None, ...]:
    return tuple(None if math.isnan(score) else round(score, 8) for score in scores)
