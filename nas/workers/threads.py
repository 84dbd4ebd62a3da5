"""Workers as threads of this process. torch frees the interpreter lock while it computes."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import count
from typing import Any

import torch

from gnnformer.task import Task
from nas.engine.job import Work
from nas.engine.schedule import Schedule
from nas.workers.bench import Bench
from nas.workers.hardware import Crew


def run_on_threads(
    schedule: Schedule, tasks: Sequence[Task], crew: Crew, stopping: Callable[[], bool]
) -> None:
    """Run the schedule to its end, or until `stopping` says so."""
    own, numbers, cancelled = threading.local(), count(), threading.Event()

    def work(job: Work) -> Any:
        if not hasattr(own, "bench"):
            torch.set_num_threads(crew.threads)
            own.bench = Bench(tasks, f"cuda:{next(numbers)}" if crew.device == "cuda" else "cpu")
        return own.bench.run(job, cancelled.is_set)

    threads_before = torch.get_num_threads()
    running: set[Future[Any]] = set()
    pool = ThreadPoolExecutor(crew.count)
    try:
        while not schedule.finished and not stopping():
            while len(running) < crew.count and schedule.ready:
                running.add(pool.submit(work, schedule.take()))
            done, running = wait(running, timeout=0.1, return_when=FIRST_COMPLETED)
            for future in done:
                schedule.record(future.result())
    finally:
        cancelled.set()
        pool.shutdown()
        torch.set_num_threads(threads_before)
