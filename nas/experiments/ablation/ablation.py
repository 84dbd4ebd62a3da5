"""The order of an ablation: time each model alone, tune all alike, and score the tuned ones."""

import math
from collections.abc import Iterator
from functools import cached_property

from gnnformer.config import Baseline, Candidate, Training
from gnnformer.data.load import load_graph
from nas.execution.job import Job
from nas.execution.schedule import Display
from nas.experiments.ablation.measuring import Measure
from nas.experiments.ablation.models import models_with, recipes
from nas.experiments.ablation.settings import AblationSettings
from nas.experiments.datasets import Dataset
from nas.experiments.experiment import Experiment
from nas.storage.records import ExperimentResult
from nas.storage.store import ExperimentStore

_TUNING_NODES = 400  # validation nodes, summed over the splits that tuning uses


class Ablation(Experiment[AblationSettings]):
    """A result's key is a model's name: alone, with `-cost`, or with a recipe and `-tuning`."""

    kind = "ablate"
    movable = frozenset({"source"})
    with_intervals = True

    def __init__(
        self, store: ExperimentStore, display: Display, settings: AblationSettings
    ) -> None:
        super().__init__(store, display, settings)
        self.models = models_with(store.manifest.plugins)
        for name in self.names:  # a score counts only with the records that led to it
            if not self.measured(name) or len(self._tried(name)) < len(self.recipes):
                self.results.pop(name, None)

    @classmethod
    def load(cls, settings: AblationSettings) -> list[Dataset]:
        return [Dataset.of(load_graph(settings.source), settings, 10, source=settings.source)]

    @property
    def names(self) -> tuple[str, ...]:
        return self.settings.models or tuple(self.models)

    @cached_property
    def recipes(self) -> list[Training]:
        return recipes(self.settings.budget, self.settings.max_epochs)

    @property
    def tuning_splits(self) -> int:
        (summary,) = self.store.manifest.graphs
        return min(summary.num_splits, math.ceil(_TUNING_NODES / (summary.val_nodes or 1)))

    def measured(self, name: str) -> ExperimentResult | None:
        return self.results.get(f"{name}-cost")

    def seconds(self, name: str) -> float:
        """Of an epoch. They are 0 for a model that is not measured, or is not to be trained."""
        measured = self.measured(name)
        return (measured and not measured.failure and measured.cost and measured.cost.seconds) or 0

    def final(self, name: str) -> ExperimentResult | None:
        """A model's last result: its tuned score, or why it has none."""
        if (measured := self.measured(name)) and measured.failure:
            return measured
        if len(tried := self._tried(name)) == len(self.recipes) and not self.best_recipe(name):
            return tried[0]
        return self.results.get(name)

    def progress(self) -> tuple[int, int]:
        each = len(self.recipes) + 1
        done = (each if self.final(name) else len(self._tried(name)) for name in self.names)
        return sum(done), each * len(self.names)

    def share_done(self) -> float:
        """A transformer's epoch can cost fifty of another model's."""
        if not all(map(self.measured, self.names)) or self.complete:
            return float(self.complete)
        each = len(self.recipes) * self.tuning_splits + self.store.manifest.graphs[0].num_splits
        done = sum(
            self.seconds(name)
            * (each if self.final(name) else len(self._tried(name)) * self.tuning_splits)
            for name in self.names
        )
        return done / (each * sum(map(self.seconds, self.names)) or 1)

    def best_recipe(self, name: str) -> Training | None:
        """By validation score, and then by loss."""
        tried = {number: s for number, s in self._tried(name).items() if not s.failure}
        return self.recipes[min(tried, key=lambda n: tried[n].standing)] if tried else None

    def jobs(self) -> Iterator[Job | None]:
        for name in self.names:
            if not self.measured(name):
                yield Measure(
                    name=f"{name}-cost",
                    model=self.models[name].shape,
                    worker=self.allocation.each,
                    memory=self.allocation.memory,
                    slowest=self.settings.slowest_epoch,
                )
            yield from self.wait([f"{name}-cost"])  # so that nothing else runs meanwhile
        # The slowest first, or one worker would end up alone with them.
        left = [name for name in self.names if not self.final(name)]
        left.sort(key=self.seconds, reverse=True)
        for name in left:
            for number, recipe in enumerate(self.recipes):
                if (key := f"{name}-{number}-tuning") not in self.results:
                    models = {key: self._model(name, recipe)}
                    yield self.job(key, models, self.tuning_splits, seed=self.settings.seed)
        # A new seed, or a model would repeat the luck that its recipe was chosen for.
        splits, seed = self.datasets[0].summary.num_splits, self.settings.seed + 1
        for name in left:
            while len(self._tried(name)) < len(self.recipes):
                yield None
            if best := self.best_recipe(name):
                models = {name: self._model(name, best)}
                yield self.job(name, models, splits, seed=seed, keep="outputs")
        while not self.complete:
            yield None

    def _tried(self, name: str) -> dict[int, ExperimentResult]:
        keys = {number: f"{name}-{number}-tuning" for number in range(len(self.recipes))}
        return {number: self.results[key] for number, key in keys.items() if key in self.results}

    def _model(self, name: str, recipe: Training) -> Candidate | Baseline:
        return self.models[name].shape.model_copy(update={"training": recipe})
