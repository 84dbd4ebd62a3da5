"""Workers as threads of this process. torch frees the interpreter lock while it computes."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import count
from typing import Any

import torch

from nas.execution.failures import Failure
from nas.execution.job import Job, Outcome, Reporter
from nas.execution.resources import Allocation
from nas.execution.schedule import Schedule
from nas.execution.worker import Worker


def run_on_threads(
    schedule: Schedule[Any], allocation: Allocation, stopping: Callable[[], bool]
) -> None:
    """Run the schedule to its end, or until `stopping` says so."""
    own, numbers, cancelled = threading.local(), count(), threading.Event()

    def work(job: Job) -> Sequence[Outcome] | Failure:
        if not hasattr(own, "worker"):
            own.worker = Worker(schedule.tasks, allocation, next(numbers))
        return own.worker.run(job, Reporter(cancelled.is_set))

    threads_before = torch.get_num_threads()
    running: set[Future[Sequence[Outcome] | Failure]] = set()
    pool = ThreadPoolExecutor(allocation.count)
    try:
        while not schedule.finished and not stopping():
            while len(running) < allocation.count and schedule.ready:
                running.add(pool.submit(work, schedule.take()))
            done, running = wait(running, timeout=0.1, return_when=FIRST_COMPLETED)
            for outcomes in (future.result() for future in done):
                if isinstance(outcomes, Failure):
                    raise outcomes.kept_in(schedule.folder)
                for outcome in outcomes:
                    schedule.record(outcome)
    finally:
        cancelled.set()
        pool.shutdown()
        torch.set_num_threads(threads_before)
