"""Which Tune trial has which job, and what happens when one ends or is lost."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from nas.execution.failures import Failure, NoWorkerError
from nas.execution.job import Job, Outcome
from nas.execution.resources import Allocation
from nas.execution.schedule import Schedule

STARTING = "starting-a-worker"

_ATTEMPTS = 6
_RECOUNT_SECONDS = 2.0
_OUT_OF_MEMORY = "low on memory"  # in what Ray says of a worker that it killed


class Dispatcher:
    """The state that the searcher, the scheduler and the recorder share. It knows trials by id.

    Starting a worker takes seconds, and Tune kills one that has no next trial. So a worker starts
    on a trial without a job, which holds up nothing. And a trial that has nothing left to train
    stays `idle` until a job is ready, and only then is `relieved` by that job's trial.

    Attributes:
        jobs: Each live trial's job, until it is recorded.
        error: What ended the run early, to be raised once Tune has stopped.
    """

    def __init__(
        self,
        schedule: Schedule[Any],
        allocation: Callable[[], Allocation],
        stopping: Callable[[], bool],
    ) -> None:
        self.jobs: dict[str, Job | None] = {}
        self.idle: list[str] = []
        self.relieved: str | None = None
        self.error: Exception | None = None
        self._schedule, self._recount, self._stopping = schedule, allocation, stopping
        self._seats, self._counted = allocation().count, time.monotonic()
        self._starting: set[str] = set()
        self._again: list[Job] = []
        self._failures: Counter[str] = Counter()

    def __reduce__(self) -> tuple[Any, ...]:
        """Tune pickles its plug-ins to resume an experiment. A run resumes from its own records."""
        return tuple, ()

    @property
    def over(self) -> bool:
        return bool(self.error) or self._stopping() or self._schedule.finished

    def open_trial(self, trial_id: str) -> bool:
        """Give a new trial a job for an idle worker, or else a worker to start, if there is one."""
        if self.relieved:
            return False
        if self.idle and (self._again or self._schedule.ready):
            self.relieved = self.idle.pop(0)
            del self.jobs[self.relieved]
            self.jobs[trial_id] = self._again.pop(0) if self._again else self._schedule.take()
        elif len(self.jobs) < self._seats and not self.over:
            self.jobs[trial_id] = None
            self._starting.add(trial_id)
        return trial_id in self.jobs

    def finish(self, trial_id: str, outcomes: Sequence[Outcome] | Failure) -> None:
        self.jobs[trial_id] = None
        self.idle.append(trial_id)
        self._starting.discard(trial_id)
        if isinstance(outcomes, Failure):  # another try would only fail the same way
            raise outcomes.kept_in(self._schedule.folder)
        for outcome in outcomes:
            self._schedule.record(outcome)
            self._failures.pop(STARTING, None)

    def lose(self, trial_id: str, why: str) -> None:
        """Take back the job of a trial whose worker has died."""
        self._starting.discard(trial_id)
        if trial_id in self.idle:
            self.idle.remove(trial_id)
        if job := self.jobs.pop(trial_id, None):
            self._again.append(job)
            self._schedule.display.say(f"A worker failed or was lost, so {job.name} runs again.")
        self._count_failure(job.name if job else STARTING, why)

    def start_over(self, why: str) -> None:
        """Take back every job, for a new `Tuner`."""
        for trial_id in [trial_id for trial_id, job in self.jobs.items() if job]:
            self.lose(trial_id, why)
        self._count_failure("tune", why)
        self.jobs, self.idle, self.relieved, self._starting = {}, [], None, set()

    def look_around(self) -> None:
        """Take up nodes that have joined, and wait for no worker past the deadline."""
        if time.time() > self._schedule.deadline and self._starting == set(self.jobs):
            raise NoWorkerError(
                "Ray had no worker free within the time limit. `ray status` shows what is in use."
            )
        if time.monotonic() > self._counted + _RECOUNT_SECONDS:
            allocation, self._counted = self._recount(), time.monotonic()
            if allocation.count > self._seats:
                self._schedule.widen(allocation.window)
            self._seats = allocation.count

    def _count_failure(self, name: str, why: str) -> None:
        self._failures[name] += 1
        # Losing a node ends all of its idle workers at once.
        if self._failures[name] >= _ATTEMPTS * (self._seats if name == STARTING else 1):
            cause = why.strip().splitlines()[-1]
            if _OUT_OF_MEMORY in why:
                cause = "its node ran out of memory. Use fewer --workers"
            failure = Failure(name, f"{self._failures[name]} workers were lost: {cause}", why)
            raise failure.kept_in(self._schedule.folder)
