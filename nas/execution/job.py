"""What a worker is asked to train, and what it sends back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from nas.storage.records import Proposal, Result, Rung
from nas.storage.store import is_search

if TYPE_CHECKING:
    from gnnformer.training.trainer import Trainer

Row = dict[str, Any]  # of plain values, for those who watch a run: Tune, and a worker's log


@dataclass(frozen=True)
class Reporter:
    """A running job asks it whether to stop, and tells it of each candidate that is done."""

    cancelled: Callable[[], bool] = lambda: False
    report: Callable[[Row], None] = lambda row: None


@dataclass(frozen=True, kw_only=True)
class Work(ABC):
    """It is complete in itself, so that any worker can run it again.

    Attributes:
        name: The name of its record.
        task: Which of the workers' tasks it trains on.
    """

    name: str
    task: int = 0

    @property
    def title(self) -> str:
        return self.name

    @abstractmethod
    def run(self, trainer: "Trainer", reporter: Reporter) -> Sequence[Any]:
        """Return the outcomes that its schedule records."""

    def rows(self, outcome: Any) -> list[Row]:
        """A row for each model in the outcome, with its `key`. The best comes last."""
        return []


@dataclass(frozen=True, kw_only=True)
class Job(Work):
    """A search's batch of candidates.

    Attributes:
        cutoffs: The score needed to pass each rung, from the batches that this one follows.
        deadline: The time, as `time.time()`, by which it must end.
        time_share: How much of the time left it may use.
        essential: Whether it must yield a model, even past the deadline.
    """

    proposals: tuple[Proposal, ...]
    rungs: tuple[Rung, ...]
    seed: int
    cutoffs: tuple[float, ...] = ()
    keep_models: bool = False
    keep_curves: bool = False
    deadline: float = float("inf")
    time_share: float = 1.0
    essential: bool = False

    @property
    def title(self) -> str:
        """Say what it trains, as in `search-000003:TP,PT-TT,PP,+6`."""
        stacks = [proposal.candidate.architecture.name for proposal in self.proposals]
        more = [f"+{len(stacks) - 3}"] if len(stacks) > 3 else []
        return f"{self.name}:{','.join([*stacks[:3], *more])}"

    def run(self, trainer: "Trainer", reporter: Reporter) -> list["Outcome"]:
        return Together(name=self.name, jobs=(self,)).run(trainer, reporter)

    def rows(self, outcome: "Outcome") -> list[Row]:
        ranked = sorted(outcome.results, key=lambda result: result.standing)
        return [self.row(result) for result in reversed(ranked)]

    def row(self, result: Result) -> Row:
        """Only the search's own candidates have a `val`, so that no control is taken for one."""
        score = "val" if is_search(self.name) else "reference_val"
        return {
            score: math.nan if result.val is None else result.val,
            **result.candidate.choices,
            "blocks": result.candidate.architecture.name,
            "rung": len(self.rungs) if result.is_finalist else len(result.rung_scores),
            "state": result.state,
            "epochs": result.epochs,
            "key": result.key,
        }


@dataclass(frozen=True, kw_only=True)
class Together(Work):
    """Jobs of one rung that share packs. Each still has a record of its own."""

    jobs: tuple[Job, ...]

    def run(self, trainer: "Trainer", reporter: Reporter) -> list["Outcome"]:
        from nas.tuning.halving import run_jobs  # the controller starts without torch

        return run_jobs(trainer, self.jobs, reporter)

    def rows(self, outcome: "Outcome") -> list[Row]:
        return next(job for job in self.jobs if job.name == outcome.name).rows(outcome)


@dataclass(frozen=True)
class Outcome:
    """`models` holds a safetensors file for each finalist's key and split."""

    name: str
    results: tuple[Result, ...]
    models: dict[tuple[str, int], bytes] = field(default_factory=dict, repr=False)
