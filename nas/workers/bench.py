"""One worker's means of training: the tasks, and a device."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch

from gnnformer import devices
from gnnformer.task import Task
from gnnformer.training import Trainer
from nas.engine.job import Watcher, Work
from nas.workers.failures import Failure
from nas.workers.hardware import Crew


class Bench:
    """Make it on the thread that trains. Only the latest task's matrices stay on the device.

    Args:
        number: Which of the GPUs that this process sees is the worker's.
    """

    def __init__(self, tasks: Sequence[Task], crew: Crew, number: int = 0) -> None:
        torch.set_num_threads(crew.threads)
        device = devices.gpu(number) if crew.device == "cuda" else "cpu"
        self._trainer = lru_cache(maxsize=1)(lambda task: Trainer(tasks[task], device))

    def run(self, job: Work, watcher: Watcher) -> Sequence[Any] | Failure:
        try:
            return job.run(self._trainer(job.task), watcher)
        except Exception as error:
            return Failure.of(job.name, error)
