"""A schedule as a Ray Tune experiment: a trial for each job, and a row for each candidate."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.logger import JsonLoggerCallback, TBXLoggerCallback
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from gnnformer.errors import InputError
from nas.execution.ray.connection import environment, quiet_ray
from nas.execution.ray.dispatcher import STARTING, Dispatcher
from nas.execution.ray.trainable import OUTCOMES, TuneWorker
from nas.execution.resources import Allocation
from nas.execution.schedule import Schedule
from nas.storage.files import TUNE, write_atomically

_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a table even at verbosity 0
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # pilots and controls have no `val`
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the dispatcher limits them itself
}


def run_on_tune(
    schedule: Schedule[Any],
    allocation: Callable[[], Allocation],
    callbacks: Sequence[tune.Callback],
    stopping: Callable[[], bool],
) -> None:
    """Run the schedule on the connected Ray. `allocation` is asked again, as nodes come and go."""
    first, dispatcher = allocation(), Dispatcher(schedule, allocation, stopping)
    # The tasks are sent once, through the object store.
    worker = tune.with_parameters(TuneWorker, tasks=schedule.tasks, allocation=first)
    worker.__name__ = worker.__qualname__ = "Worker"  # which the dashboard shows
    needs = {"GPU": 1} if first.device == "cuda" else {"CPU": first.threads}
    folder = (schedule.folder / TUNE).resolve()
    while not dispatcher.over:
        recorder = Recorder(dispatcher)
        with environment(_SETTINGS), quiet_ray(), _one_experiment(folder):
            tuner = tune.Tuner(
                worker,
                param_space={"resources": needs},
                tune_config=tune.TuneConfig(
                    search_alg=JobSearcher(dispatcher),
                    scheduler=KeepWorkers(dispatcher),
                    num_samples=-1,
                    reuse_actors=True,
                    trial_name_creator=lambda trial: trial.config["job"],
                    trial_dirname_creator=lambda trial: f"{trial.config['job']}_{trial.trial_id}",
                ),
                run_config=tune.RunConfig(
                    name=folder.name,
                    storage_path=str(folder.parent),
                    callbacks=[
                        recorder,
                        JsonLoggerCallback(),
                        TBXLoggerCallback(),
                        _Silent(),
                        *callbacks,
                    ],
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                    verbose=0,
                ),
            )
            # Nothing restores it, and it holds the caller's callbacks, with any keys in them.
            (folder / "tuner.pkl").unlink()
            try:
                tuner.fit()
            except Exception as error:
                # Tune survives neither a death between two trials nor Ray's out-of-memory killer.
                lost = _ray_error(error)
                if lost is None and not dispatcher.over:
                    raise
                _kill(recorder.trials)
                if not dispatcher.over:
                    dispatcher.start_over(str(lost))
    if dispatcher.error:
        raise dispatcher.error


class JobSearcher(Searcher):
    """Suggests a trial whenever the schedule has a job for a free worker."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__(metric="val", mode="max")
        self._dispatcher = dispatcher

    def suggest(self, trial_id: str) -> Any:
        with _stopping_on_error(self._dispatcher):
            if not self._dispatcher.over and self._dispatcher.open_trial(trial_id):
                job = self._dispatcher.jobs[trial_id]
                return {"job": job.name, "trains": job.title} if job else {"job": STARTING}
        return Searcher.FINISHED if self._dispatcher.over else None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The schedule has learned from the records already."""


class KeepWorkers(FIFOScheduler):
    """Holds a finished trial until another needs its worker, and ends all when the run is over."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        return self.NOOP if OUTCOMES in result else self.CONTINUE

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """Choose none, or Tune would give a freed worker to a trial that is starting its own."""
        dispatcher = self._dispatcher
        for trial in list(tune_controller.get_live_trials()):
            if dispatcher.over and trial.trial_id not in dispatcher.idle:
                _kill([trial])
            if dispatcher.over or trial.trial_id == dispatcher.relieved:
                tune_controller.stop_trial(trial)
        dispatcher.relieved = None


class Recorder(tune.Callback):
    """Sends each trial its job, and records what comes back. It runs before any logger."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self.trials: list[Trial] = []

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        job, self.trials = self._dispatcher.jobs[trial.trial_id], trials
        name = job.title if job else STARTING  # listed on the worker's page in the dashboard
        _actor(trial).assign.options(name=name).remote(job)

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **_: Any
    ) -> None:
        if OUTCOMES in result:  # popped, or Tune would log the weights and keep them to the end
            with _stopping_on_error(self._dispatcher):
                self._dispatcher.finish(trial.trial_id, result.pop(OUTCOMES))

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **_: Any) -> None:
        with _stopping_on_error(self._dispatcher):
            # `trial.get_error` reads a copy of this file that Tune has not made yet.
            self._dispatcher.lose(trial.trial_id, Path(trial.error_file).read_text())

    def on_step_end(self, iteration: int, trials: list[Trial], **_: Any) -> None:
        with _stopping_on_error(self._dispatcher):
            if not self._dispatcher.over:
                self._dispatcher.look_around()


class _Silent(TrialProgressCallback):
    """Stands in for Tune's own, which announces some trials' ends even at verbosity 0."""

    def on_trial_complete(self, *arguments: Any, **info: Any) -> None:
        pass


@contextmanager
def _stopping_on_error(dispatcher: Dispatcher) -> Iterator[None]:
    """Let Tune end in order. It would turn the error into a traceback of its own."""
    try:
        yield
    except Exception as error:
        dispatcher.error = dispatcher.error or error


def _actor(trial: Trial) -> Any:
    return trial.temporary_state.ray_actor


def _kill(trials: Sequence[Trial]) -> None:
    """Tune would wait for a busy worker's next row."""
    for trial in trials:
        if actor := _actor(trial):
            ray.kill(actor)


def _ray_error(error: BaseException | None) -> BaseException | None:
    """The error of Ray's own that led to `error`, if any."""
    while error is not None and not isinstance(error, ray.exceptions.RayError):
        error = error.__cause__ or error.__context__
    return error


@contextmanager
def _one_experiment(folder: Path) -> Iterator[None]:
    """Tune's analysis reads only the newest list of trials, so add those of earlier `Tuner`s."""
    try:
        yield
    finally:
        trials: dict[str, Any] = {}
        lists = sorted(folder.glob("experiment_state-*.json"))
        with suppress(OSError, ValueError, InputError):  # they are only for watching
            for file in lists if len(lists) > 1 else ():
                state = json.loads(file.read_bytes())
                trials |= {json.loads(each[0])["trial_id"]: each for each in state["trial_data"]}
            if trials:
                write_atomically(lists[-1], json.dumps(state | {"trial_data": [*trials.values()]}))
                for file in lists[:-1]:
                    file.unlink()
