"""Choosing where a schedule runs, and opening that place."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from gnnformer.errors import InputError
from gnnformer.nn.layout import Sizes
from gnnformer.training.task import Task
from nas.execution.ray.connection import (
    PATIENCE_SECONDS,
    cluster_gpu_memory,
    cluster_machines,
    cluster_ray,
    local_ray,
)
from nas.execution.resources import Allocation, allocate, this_machine, typical_bytes
from nas.execution.schedule import Schedule
from nas.execution.signals import StopRequest
from nas.storage.settings import Resources

Place = Literal["threads", "own ray", "cluster", "running ray"]


@dataclass(frozen=True)
class Pool:
    """Workers that are ready."""

    allocation: Allocation
    runner: Callable[[Schedule, Callable[[], bool]], None]
    on_ray: bool = True

    def run(self, schedule: Schedule, stopping: Callable[[], bool]) -> None:
        schedule.on_gpu = self.allocation.device == "cuda"
        self.runner(schedule, stopping)


def command_place(typed: Resources, before: Resources | None = None) -> tuple[Place, Resources]:
    """Where a command trains. A resumed one keeps the options of `before` that were not typed."""
    kept = (before or Resources()).model_dump()
    kept["no_ray"] &= not typed.address
    resources = Resources.parse(kept | typed.model_dump(exclude_unset=True))
    if resources.no_ray:
        return "threads", resources
    if address := resources.address or os.environ.get("RAY_ADDRESS"):
        return "cluster", resources.model_copy(update={"address": address})
    return "own ray", resources


def stopping_in_time(
    place: Place, stop: StopRequest, conclude: Callable[[], object]
) -> AbstractContextManager[None]:
    """Within this, Ray cannot keep a command from concluding after a signal."""
    if place in ("own ray", "cluster"):
        return stop.enforced(conclude, shared_fate=place == "cluster")
    return nullcontext()


def allocate_locally(
    resources: Resources, tasks: Sequence[Task], budget: int | None, threads: int | None
) -> Allocation:
    machine = this_machine(gpus=resources.device != "cpu", wanted=resources.workers)
    return allocate([machine], resources, _largest(tasks), budget=budget, threads=threads)


@contextmanager
def open_pool(
    place: Place,
    resources: Resources,
    tasks: Sequence[Task],
    allocation: Allocation | None,
    threads: int | None,
    *,
    say: Callable[[str], None],
    deadline: float = math.inf,
    callbacks: Sequence[Any] = (),
) -> Iterator[Pool]:
    """Open a place to train.

    Args:
        allocation: This machine's. A Ray that is already running is counted once connected.
        say: Is told where the dashboard is.
        deadline: When waiting for a cluster's GPUs must end.
        callbacks: Tune's.
    """
    if allocation and place == "threads":
        from nas.execution.threads import run_on_threads

        yield Pool(
            allocation,
            lambda schedule, stop: run_on_threads(schedule, tasks, allocation, stop),
            on_ray=False,
        )
        return
    if allocation:
        session = local_ray(allocation, say)
    else:
        session = cluster_ray(resources.address, say) if resources.address else nullcontext()  # type: ignore[assignment]
    with session:
        from nas.execution.ray.tuner import run_on_tune

        count = (
            (lambda: allocation)
            if allocation
            else _Census(resources, _largest(tasks), threads, deadline)
        )
        yield Pool(count(), lambda s, stop: run_on_tune(s, tasks, count, stop, callbacks))


def _largest(tasks: Sequence[Task]) -> Sizes:
    return max((task.sizes for task in tasks), key=typical_bytes)


class _Census:
    """Counts a cluster's workers. The first count fixes their kind, and later ones their number."""

    def __init__(
        self, resources: Resources, sizes: Sizes, threads: int | None, deadline: float
    ) -> None:
        uses_gpus = resources.device != "cpu" and any(each.gpus for each in cluster_machines())
        self._machines = partial(cluster_machines, cluster_gpu_memory(deadline) if uses_gpus else 0)
        self._allocation = allocate(self._machines(), resources, sizes, threads=threads)
        fixed = resources.model_copy(update={"device": self._allocation.device})
        self._form = partial(
            allocate, resources=fixed, sizes=sizes, threads=self._allocation.threads
        )
        self._last_usable = time.monotonic()

    def __call__(self) -> Allocation:
        try:
            self._allocation, self._last_usable = self._form(self._machines()), time.monotonic()
        except InputError:
            if time.monotonic() > self._last_usable + PATIENCE_SECONDS:
                raise
        return self._allocation
