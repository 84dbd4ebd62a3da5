"""Choosing where a schedule runs, and opening that place."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Literal

from gnnformer.errors import InputError
from gnnformer.layout import Sizes
from gnnformer.task import Task
from nas.engine.schedule import Schedule
from nas.settings import Resources
from nas.workers.hardware import Crew, form_crew, this_machine, typical_bytes
from nas.workers.ray_session import cluster_machines, cluster_ray, local_ray

Place = Literal["threads", "own ray", "cluster", "running ray"]

_PATIENCE_SECONDS = 300  # for a cluster that has lost every usable node to get one back


@dataclass(frozen=True)
class Pool:
    crew: Crew
    run: Callable[[Schedule, Callable[[], bool]], None]
    dashboard: str | None = None
    on_ray: bool = True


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


def local_crew(
    resources: Resources, tasks: Sequence[Task], budget: int | None, threads: int | None
) -> Crew:
    machine = this_machine(gpus=resources.device != "cpu")
    return form_crew([machine], resources, _largest(tasks), budget=budget, threads=threads)


@contextmanager
def open_pool(
    place: Place,
    resources: Resources,
    tasks: Sequence[Task],
    crew: Crew | None,
    threads: int | None,
) -> Iterator[Pool]:
    """`crew` is this machine's. A Ray that is already running is counted once connected."""
    if crew and place == "threads":
        from nas.workers.threads import run_on_threads

        yield Pool(
            crew, lambda schedule, stop: run_on_threads(schedule, tasks, crew, stop), on_ray=False
        )
        return
    if crew:
        session = local_ray(crew, while_starting=_import_ahead)
    else:
        session = cluster_ray(resources.address) if resources.address else nullcontext()  # type: ignore[assignment]
    with session as dashboard:
        from nas.workers.tune import run_on_tune

        count = (lambda: crew) if crew else _Census(resources, _largest(tasks), threads)
        yield Pool(count(), lambda s, stop: run_on_tune(s, tasks, count, stop), dashboard)


def _largest(tasks: Sequence[Task]) -> Sizes:
    return max((task.sizes for task in tasks), key=typical_bytes)


def _import_ahead() -> None:
    """Ray's start leaves a core idle, and these imports take seconds."""

    def load() -> None:
        for module in ("nas.workers.tune", "nas.run", "nas.reporting.page"):
            import_module(module)

    threading.Thread(target=load).start()


class _Census:
    """Counts a cluster's workers. The first count fixes their kind, and later ones their number."""

    def __init__(self, resources: Resources, sizes: Sizes, threads: int | None) -> None:
        self._crew = form_crew(cluster_machines(), resources, sizes, threads=threads)
        fixed = resources.model_copy(update={"device": self._crew.device})
        self._form = partial(form_crew, resources=fixed, sizes=sizes, threads=self._crew.threads)
        self._last_usable = time.monotonic()

    def __call__(self) -> Crew:
        try:
            self._crew, self._last_usable = self._form(cluster_machines()), time.monotonic()
        except InputError:
            if time.monotonic() > self._last_usable + _PATIENCE_SECONDS:
                raise
        return self._crew
