"""One worker's means of training: the tasks, and a device."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from gnnformer.task import Task
from gnnformer.training import Trainer
from nas.engine.job import Work


class Bench:
    """Only the latest task's matrices stay on the device."""

    def __init__(self, tasks: Sequence[Task], device: str) -> None:
        self._trainer = lru_cache(maxsize=1)(lambda number: Trainer(tasks[number], device))

    def run(self, job: Work, cancelled: Callable[[], bool] = lambda: False) -> Any:
        return job.run(self._trainer(job.task), cancelled)
