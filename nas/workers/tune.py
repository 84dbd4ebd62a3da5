"""Workers as Ray Tune trials. One trial trains one job, and one `Tuner` runs the whole schedule."""

import gc
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import FIFOScheduler

from gnnformer.allocator import keep_freed_memory
from gnnformer.task import Task
from nas.engine.job import Work
from nas.engine.schedule import Schedule
from nas.workers.dispatcher import Dispatcher, Stopped
from nas.workers.hardware import Crew
from nas.workers.ray_session import environment, quiet_ray

_TUNE = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints a table even at verbosity 0
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the run's own records are the checkpoint
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the dispatcher limits them itself
}


class Worker(tune.Trainable):
    """The first step trains the trial's job, if any. Later ones idle until the trial is ended."""

    def setup(self, config: dict[str, Any], tasks: Sequence[Task], crew: Crew) -> None:  # type: ignore[override]
        gc.set_threshold(50_000)  # which speeds the imports up
        keep_freed_memory()
        import torch

        from nas.workers.bench import Bench

        torch.set_num_threads(crew.threads)
        self._bench = Bench(tasks, crew.device)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._job: Work | None = new_config["job"]
        return True

    def step(self) -> dict[str, Any]:
        job, self._job = self._job, None
        if job is None:
            time.sleep(0.02)
            return {"idle": True}
        # The dashboard lists workers by process title. An actor's own name is fixed at its start.
        ray._raylet.setproctitle(f"ray::Worker.{job.title}")  # type: ignore[attr-defined]
        return {"outcome": self._bench.run(job)}


def run_on_tune(
    schedule: Schedule,
    tasks: Sequence[Task],
    crew: Callable[[], Crew],
    stopping: Callable[[], bool],
) -> None:
    """Run the schedule on the connected Ray. `crew` is asked again, as nodes come and go."""
    first, dispatcher = crew(), Dispatcher(schedule, crew, stopping)
    worker = tune.with_resources(
        tune.with_parameters(Worker, tasks=tasks, crew=first),  # sent once, by the object store
        {"gpu": 1} if first.device == "cuda" else {"cpu": first.threads},
    )
    while True:
        with tempfile.TemporaryDirectory() as scratch, environment(_TUNE), quiet_ray():
            tuner = tune.Tuner(
                worker,
                tune_config=tune.TuneConfig(
                    search_alg=dispatcher,
                    scheduler=_LeaveStartingWorkers(),
                    num_samples=-1,
                    reuse_actors=True,
                    trial_name_creator=_name,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                ),
                run_config=tune.RunConfig(
                    storage_path=scratch,
                    stop=dispatcher,
                    callbacks=[dispatcher],
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                    verbose=0,
                ),
            )
            try:
                tuner.fit()
            except Stopped:
                return
            # Tune survives neither a death between two trials nor Ray's out-of-memory killer.
            except (tune.TuneError, ray.exceptions.RayError) as error:
                dispatcher.start_over(error)
            except RuntimeError as error:  # how Tune passes on a kill in the middle of a job
                if not isinstance(error.__cause__, ray.exceptions.RayError):
                    raise
                dispatcher.start_over(error.__cause__)


def _name(trial: Any) -> str:
    return trial.config["job"].title if trial.config["job"] else "starting-a-worker"


class _LeaveStartingWorkers(FIFOScheduler):
    """Tune would give a freed worker to the oldest waiting trial, and kill the one it is starting.

    With jobs shorter than a start, no second worker would ever get going.
    """

    def choose_trial_to_run(self, tune_controller: Any) -> None:
        return None
