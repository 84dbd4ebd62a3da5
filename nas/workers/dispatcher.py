"""Hands a schedule's jobs to Ray Tune, and their outcomes back."""

import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray import tune

from gnnformer.errors import InputError
from nas.engine.job import Work
from nas.engine.schedule import Schedule
from nas.workers.hardware import Crew

_ATTEMPTS = 6
_RECOUNT_SECONDS = 2.0
_STARTING = "Starting a worker"
_OUT_OF_MEMORY = "low on memory"  # in what Ray says of a worker that it killed


class Stopped(Exception):
    """Leaves Tune's loop, which then frees its actors."""


class Dispatcher(tune.search.Searcher, tune.Stopper, tune.Callback):
    """Starting a worker takes seconds, and Tune kills one that has no next trial. So:

    - a worker starts on a trial without a job, and holds up nothing meanwhile;
    - a trial with nothing left to train idles, and ends only once a job is ready for its worker.
    """

    def __init__(
        self, schedule: Schedule, crew: Callable[[], Crew], stopping: Callable[[], bool]
    ) -> None:
        super().__init__()
        self._schedule, self._recount, self._stopping = schedule, crew, stopping
        self._seats, self._counted = crew().count, time.monotonic()
        self._live: dict[str, Work | None] = {}  # each trial's job, until it is recorded
        self._waiting: set[str] = set()  # trials with a job, and no worker yet
        self._again: list[Work] = []
        self._failures: Counter[str] = Counter()
        self._freed = False
        self._trials: list[Any] = []
        self._error: Exception | None = None

    def suggest(self, trial_id: str) -> Any:
        freed, self._freed = self._freed, False
        if freed and (self._again or self._schedule.ready):
            self._live[trial_id] = self._again.pop(0) if self._again else self._schedule.take()
            self._waiting.add(trial_id)
        elif not freed and len(self._live) < self._seats:
            self._live[trial_id] = None
        else:
            return None
        return {"job": self._live[trial_id]}

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        """Take a trial's report, and say whether the trial ends."""
        try:
            # Popped, or Tune would keep every trial's weights to the end.
            if outcome := result.pop("outcome", None):
                self._schedule.record(outcome)
                self._live[trial_id] = None
                self._failures.pop(_STARTING, None)
            self._freed = bool(self._again or self._schedule.ready or self._waiting)
        except Exception as error:  # Tune would turn it into a traceback of its own
            self._error = error
        if self._freed:
            del self._live[trial_id]
        return self._freed

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._waiting.discard(trial.trial_id)

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        # `trial.get_error` reads a copy of this file that Tune has not made yet.
        self._lose(trial.trial_id, Path(trial.error_file).read_text())

    def start_over(self, error: Exception) -> None:
        """Take back every job, for a new `Tuner`."""
        self._kill_workers()
        for trial_id in [trial_id for trial_id, job in self._live.items() if job]:
            self._lose(trial_id, error)
        self._count_failure("Ray Tune", error)
        self._live.clear()
        self._freed = False
        if self._error:
            raise self._error

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        self._trials = trials
        if self._error or self._stopping() or self._schedule.finished:
            self._kill_workers()
            raise self._error or Stopped
        if time.monotonic() > self._counted + _RECOUNT_SECONDS:
            crew, self._counted = self._recount(), time.monotonic()
            if crew.count > self._seats:
                self._schedule.widen(crew.window)
            self._seats = crew.count

    def _lose(self, trial_id: str, error: object) -> None:
        self._waiting.discard(trial_id)
        if job := self._live.pop(trial_id, None):
            self._again.append(job)
            self._schedule.retrying(job)
        self._count_failure(job.name if job else _STARTING, error)

    def _count_failure(self, name: str, error: object) -> None:
        self._failures[name] += 1
        # Losing a node ends all of its idle workers at once.
        if self._failures[name] >= _ATTEMPTS * (self._seats if name == _STARTING else 1):
            out_of_memory = _OUT_OF_MEMORY in str(error)
            cause = str(error).strip().splitlines()[-1][:300]
            cause = "its node ran out of memory. Use fewer --workers." if out_of_memory else cause
            self._error = InputError(f"{name} failed {self._failures[name]} times: {cause}")

    def _kill_workers(self) -> None:
        """Tune would wait for a busy worker to finish its step."""
        for trial in self._trials:
            if actor := trial.temporary_state.ray_actor:
                ray.kill(actor)

    def on_trial_result(self, *args: Any, **info: Any) -> None:
        """Searcher and Callback both have this hook, with different arguments."""

    def on_trial_complete(self, *args: Any, **info: Any) -> None:
        """As above."""

    def stop_all(self) -> bool:
        return False

    # Tune saves these objects to resume an experiment. A run resumes from its own records.
    def save(self, checkpoint_path: str) -> None:
        pass

    def get_state(self) -> Any:
        return None

    def __getstate__(self) -> dict[str, Any]:
        return {}
