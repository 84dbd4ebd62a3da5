"""The order of an ablation: time each model alone, tune all alike, and score the tuned ones."""

import math
from collections.abc import Iterator
from functools import cached_property
from statistics import fmean

from gnnformer.config import Baseline, Candidate, Training
from gnnformer.data.load import load_graph
from nas.cli.console import Console
from nas.execution.job import Work
from nas.experiments.ablation.measuring import Measure, Measured
from nas.experiments.ablation.models import MODELS, recipes
from nas.experiments.ablation.settings import AblationSettings
from nas.experiments.datasets import Dataset
from nas.experiments.experiment import Experiment
from nas.experiments.fitting import Fit, Fitted
from nas.experiments.ledger import Entry, Ledger, Score

_TUNING_NODES = 400  # validation nodes, summed over the splits that tuning uses


class Ablation(Experiment[AblationSettings]):
    """A score's label is the model's name, followed by the recipe's number while it is tuned."""

    command = "ablate"
    movable = frozenset({"source"})

    def __init__(self, ledger: Ledger, settings: AblationSettings, console: Console) -> None:
        super().__init__(ledger, settings, console)
        for name in self.names:  # a score counts only with the records that led to it
            cost = ledger.costs.get(name)
            if cost is None or (not cost.failure and len(self._tried(name)) < len(self.recipes)):
                ledger.scores.pop(name, None)

    @classmethod
    def load(cls, settings: AblationSettings) -> list[Dataset]:
        return [Dataset.of(load_graph(settings.source), settings, 10, source=settings.source)]

    @property
    def names(self) -> tuple[str, ...]:
        return self.settings.models or tuple(MODELS)

    @cached_property
    def recipes(self) -> list[Training]:
        return recipes(self.settings.budget, self.settings.max_epochs)

    @property
    def tuning_splits(self) -> int:
        (note,) = self.ledger.charter.graphs
        return min(note.num_splits, math.ceil(_TUNING_NODES / note.val_nodes))

    def progress(self) -> tuple[int, int]:
        each = len(self.recipes) + 1
        done = (
            each if name in self.ledger.scores else len(self._tried(name)) for name in self.names
        )
        return sum(done), each * len(self.names)

    def share_done(self) -> float:
        """A transformer's epoch can cost fifty of another model's."""
        costs, splits = self.ledger.costs, self.ledger.charter.graphs[0].num_splits
        if len(costs) < len(self.names) or self.complete:
            return float(self.complete)
        each, done, total = len(self.recipes) * self.tuning_splits + splits, 0.0, 0.0
        for name, cost in costs.items():
            if cost.seconds and not cost.failure:
                tuned = len(self._tried(name)) * self.tuning_splits
                done += cost.seconds * (each if name in self.ledger.scores else tuned)
                total += cost.seconds * each
        return done / total if total else 0.0

    def best_recipe(self, name: str) -> Training | None:
        """By validation score, and then by loss."""
        tried = {number: s for number, s in self._tried(name).items() if not s.failure}
        ranked = sorted(
            tried, key=lambda n: (-round(fmean(tried[n].val), 12), fmean(tried[n].loss))
        )
        return self.recipes[ranked[0]] if ranked else None

    def jobs(self) -> Iterator[Work | None]:
        scores = self.ledger.scores
        for name in self.names:
            if name not in self.ledger.costs:
                yield Measure(
                    name=f"{name}-cost",
                    label=name,
                    model=MODELS[name].shape,
                    memory=self.allocation.memory,
                    slowest=self.settings.slowest_epoch,
                )
            while name not in self.ledger.costs:  # so that nothing else runs meanwhile
                yield None
        # The slowest first, or one worker would end up alone with them.
        left = [name for name in self.names if name not in scores]
        left.sort(key=lambda name: -(self.ledger.costs[name].seconds or 0))
        for name in left:
            for number, recipe in enumerate(self.recipes):
                if (label := f"{name}-{number}-tuning") not in scores:
                    yield Fit(
                        name=label,
                        models={label: _model(name, recipe)},
                        splits=self.tuning_splits,
                        seed=self.settings.seed,
                        test="nothing",
                    )
        for name in left:
            while len(self._tried(name)) < len(self.recipes):
                yield None
            if best := self.best_recipe(name):
                yield Fit(
                    name=name,
                    models={name: _model(name, best)},
                    splits=self.datasets[0].note.num_splits,
                    seed=self.settings.seed + 1,  # or it would repeat the luck it was chosen for
                    test="intervals",
                )
            else:
                self.ledger.add(name, Entry(scores={name: self._tried(name)[0]}))
        while not self.complete:
            yield None

    def record(self, outcome: Fitted | Measured) -> None:
        if isinstance(outcome, Fitted):
            return super().record(outcome)
        name, cost = outcome.job.label, outcome.cost
        failed = {name: Score(failure=cost.failure)} if cost.failure else {}
        cost = cost.model_copy(update={"worker": self.allocation.each})
        self.ledger.add(outcome.job.name, Entry(costs={name: cost}, scores=failed))
        self.show_progress(f"timed {name}")

    def _tried(self, name: str) -> dict[int, Score]:
        labels = {number: f"{name}-{number}-tuning" for number in range(len(self.recipes))}
        return {n: self.ledger.scores[k] for n, k in labels.items() if k in self.ledger.scores}


def _model(name: str, recipe: Training) -> Candidate | Baseline:
    return MODELS[name].shape.model_copy(update={"training": recipe})
