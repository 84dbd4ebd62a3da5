"""A worker's job: measure one model's memory and time, as a pack of one."""

import time
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import TYPE_CHECKING, Any, Literal

from gnnformer.config import Baseline, Candidate, Training
from nas.execution.job import Job, Outcome, Reporter
from nas.storage.records import Cost, ExperimentResult

if TYPE_CHECKING:
    from gnnformer.training.trainer import Trainer

_EPOCHS, _SECONDS = 30, 1.0


@dataclass(frozen=True, kw_only=True)
class Measure(Job):
    """Times a model alone.

    Attributes:
        worker: What it is timed on, in words.
        memory: The bytes that the worker has.
        slowest: The seconds that an epoch may take.
    """

    worker: str
    model: Candidate | Baseline
    memory: int
    slowest: float

    def run(self, trainer: "Trainer", reporter: Reporter) -> list[Outcome]:
        from gnnformer.training.meter import MemoryMeter

        for _ in range(2):  # the first also builds what all models share
            member = trainer.member(self.model.model_copy(update={"training": Training()}), 0, 0)
            with MemoryMeter(self.memory) as meter:
                trainer.train([member], 1)
            if member.failure:
                return self._outcome(member.failure)

        ticks: list[float] = []  # the first is before the pack forms, and the rest after epochs

        def enough() -> bool:
            ticks.append(time.perf_counter())
            return reporter.cancelled() or (len(ticks) > 2 and ticks[-1] - ticks[1] > _SECONDS)

        trainer.train([member], _EPOCHS, enough)
        timed = ticks[1 : member.epoch]
        seconds = median([after - before for before, after in pairwise(timed)] or [0.0])
        return self._outcome(
            "too slow" if seconds > self.slowest else member.failure,
            parameters=sum(weight.numel() for weight in member.best.values()),
            seconds=seconds,
            peak_bytes=meter.peak,
        )

    def _outcome(self, failure: str | None, **measured: Any) -> list[Outcome]:
        state: Literal["failed", "complete"] = "failed" if failure else "complete"
        cost = Cost(worker=self.worker, **measured)
        result = ExperimentResult(key=self.name, state=state, failure=failure, cost=cost)
        return [Outcome(self, (result,))]
