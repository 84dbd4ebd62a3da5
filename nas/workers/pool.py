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
from gnnformer.layout import Sizes
from gnnformer.task import Task
from nas.engine.schedule import Schedule
from nas.settings import Resources
from nas.workers.hardware import Crew, form_crew, this_machine, typical_bytes
from nas.workers.ray_session import (
    PATIENCE_SECONDS,
    cluster_gpu_memory,
    cluster_machines,
    cluster_ray,
    local_ray,
)
from nas.workers.signals import StopRequest

Place = Literal["threads", "own ray", "cluster", "running ray"]


@dataclass(frozen=True)
class Pool:
    """Workers that are ready."""

    crew: Crew
    runner: Callable[[Schedule, Callable[[], bool]], None]
    on_ray: bool = True

    def run(self, schedule: Schedule, stopping: Callable[[], bool]) -> None:
        schedule.on_gpu = self.crew.device == "cuda"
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


def local_crew(
    resources: Resources, tasks: Sequence[Task], budget: int | None, threads: int | None
) -> Crew:
    machine = this_machine(gpus=resources.device != "cpu", wanted=resources.workers)
    return form_crew([machine], resources, _largest(tasks), budget=budget, threads=threads)


@contextmanager
def open_pool(
    place: Place,
    resources: Resources,
    tasks: Sequence[Task],
    crew: Crew | None,
    threads: int | None,
    *,
    say: Callable[[str], None],
    deadline: float = math.inf,
    callbacks: Sequence[Any] = (),
) -> Iterator[Pool]:
    """Open a place to train.

    Args:
        crew: This machine's. A Ray that is already running is counted once connected.
        say: Is told where the dashboard is.
        deadline: When waiting for a cluster's GPUs must end.
        callbacks: Tune's.
    """
    if crew and place == "threads":
        from nas.workers.threads import run_on_threads

        yield Pool(
            crew, lambda schedule, stop: run_on_threads(schedule, tasks, crew, stop), on_ray=False
        )
        return
    if crew:
        session = local_ray(crew, say)
    else:
        session = cluster_ray(resources.address, say) if resources.address else nullcontext()  # type: ignore[assignment]
    with session:
        from nas.workers.tune import run_on_tune

        count = (lambda: crew) if crew else _Census(resources, _largest(tasks), threads, deadline)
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
        self._crew = form_crew(self._machines(), resources, sizes, threads=threads)
        fixed = resources.model_copy(update={"device": self._crew.device})
        self._form = partial(form_crew, resources=fixed, sizes=sizes, threads=self._crew.threads)
        self._last_usable = time.monotonic()

    def __call__(self) -> Crew:
        try:
            self._crew, self._last_usable = self._form(self._machines()), time.monotonic()
        except InputError:
            if time.monotonic() > self._last_usable + PATIENCE_SECONDS:
                raise
        return self._crew
