"""Workers as Ray Tune trials. One trial trains one job, and one `Tuner` runs the whole schedule."""

import gc
import tempfile
import time
from collections.abc import Callable
from typing import Any

import ray
from ray import tune

from gnnformer.allocator import keep_freed_memory
from gnnformer.errors import InputError
from gnnformer.task import Task
from nas.engine.job import Job
from nas.engine.schedule import Schedule
from nas.workers.hardware import Crew
from nas.workers.ray_session import environment, quiet_ray

_RETRIES = 5
_CREW_SECONDS = 2.0
_TUNE = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a table even at verbosity 0
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the run's own records are the checkpoint
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the dispatcher limits them itself
}


class Worker(tune.Trainable):
    """The first step trains the job. Later steps idle until the dispatcher lets the trial end."""

    def setup(self, config: dict[str, Any], task: Task, crew: Crew) -> None:  # type: ignore[override]
        gc.set_threshold(50_000)  # which speeds the imports up
        keep_freed_memory()
        import torch

        from gnnformer.training import Trainer

        torch.set_num_threads(crew.threads)
        self._trainer = Trainer(task, crew.device)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._job: Job | None = new_config["job"]
        return True

    def step(self) -> dict[str, Any]:
        from nas.engine.halving import run_job

        job, self._job = self._job, None
        if job is None:
            time.sleep(0.02)
            return {"idle": True}
        # The dashboard lists workers by process title. An actor's own name is fixed at its start.
        ray._raylet.setproctitle(f"ray::Worker.{job.title}")  # type: ignore[attr-defined]
        return {"outcome": run_job(self._trainer, job)}


class _Stopped(Exception):
    """Leaves Tune's loop, which then frees its actors."""


class _Dispatcher(tune.search.Searcher, tune.Stopper, tune.Callback):
    """Hands the schedule's jobs to Tune, and their outcomes back.

    Tune kills a worker that has no next trial, and starting one takes seconds. So a trial that has
    reported is held until a job is ready for its worker.
    """

    def __init__(
        self, schedule: Schedule, crew: Callable[[], Crew], stopping: Callable[[], bool]
    ) -> None:
        super().__init__()
        self._schedule, self._recount, self._stopping = schedule, crew, stopping
        self._seats, self._counted = crew().count, time.monotonic()
        self._live: set[str] = set()
        self._started: set[str] = set()
        self._held: set[str] = set()
        self._freed = False

    def suggest(self, trial_id: str) -> Any:
        has_seat = len(self._live) < self._seats and (self._freed or not self._held)
        self._freed = False
        if has_seat and self._schedule.ready:
            self._live.add(trial_id)
            return {"job": self._schedule.take()}
        return self.FINISHED if self._schedule.finished else None

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        # Popped, or Tune would keep every trial's weights to the end.
        if outcome := result.pop("outcome", None):
            self._schedule.record(outcome)
            self._held.add(trial_id)
        waiting = self._live - self._started
        if not (self._schedule.ready or self._schedule.finished or waiting):
            return False
        for group in (self._live, self._started, self._held):
            group.discard(trial_id)
        self._freed = True
        return True

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._started.add(trial.trial_id)

    def on_trial_recover(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._started.discard(trial.trial_id)
        self._held.discard(trial.trial_id)
        self._schedule.retrying(trial.config["job"])

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        cause = str(trial.get_error()).strip().splitlines()[-1]
        _kill_workers(trials)
        raise InputError(f"{trial} failed on {_RETRIES + 1} workers in a row: {cause}")

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        if self._stopping() or self._schedule.finished:
            _kill_workers(trials)
            raise _Stopped
        if time.monotonic() > self._counted + _CREW_SECONDS:
            crew, self._counted = self._recount(), time.monotonic()
            if crew.count > self._seats:
                self._schedule.widen(crew.window)
            self._seats = crew.count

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


def _kill_workers(trials: list[Any]) -> None:
    """Tune would wait for a busy worker to finish its step."""
    for trial in trials:
        if actor := trial.temporary_state.ray_actor:
            ray.kill(actor)


def run_on_tune(
    schedule: Schedule, task: Task, crew: Callable[[], Crew], stopping: Callable[[], bool]
) -> None:
    """Run the schedule on the connected Ray. `crew` is asked again, as nodes come and go."""
    first = crew()
    dispatcher = _Dispatcher(schedule, crew, stopping)
    worker = tune.with_resources(
        tune.with_parameters(Worker, task=task, crew=first),  # sent once, by the object store
        {"gpu": 1} if first.device == "cuda" else {"cpu": first.threads},
    )
    with tempfile.TemporaryDirectory() as scratch, environment(_TUNE), quiet_ray():
        tuner = tune.Tuner(
            worker,
            tune_config=tune.TuneConfig(
                search_alg=dispatcher,
                num_samples=-1,
                reuse_actors=True,
                trial_name_creator=lambda trial: trial.config["job"].title,
                trial_dirname_creator=lambda trial: trial.config["job"].name,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                stop=dispatcher,
                callbacks=[dispatcher],
                failure_config=tune.FailureConfig(max_failures=_RETRIES),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        )
        try:
            tuner.fit()
        except _Stopped:
            return
