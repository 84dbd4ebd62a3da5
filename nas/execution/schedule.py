"""The link between what decides on jobs and the workers that run them."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from nas.execution.job import Job, Outcome, Together, Work
from nas.storage.records import Batch
from nas.storage.store import Store


class Schedule(ABC):
    """Workers `take` a job whenever one is `ready`, and `record` its outcome, until `finished`.

    Attributes:
        on_gpu: Whether the workers have GPUs, where jobs gain from sharing packs.
        deadline: When, as `time.time()`, waiting for a worker must end.
    """

    on_gpu = False
    deadline = math.inf

    def __init__(self, folder: Path) -> None:
        self.folder, self.finished = folder, False
        self._jobs = self.jobs()
        self._next: Work | None = None

    @abstractmethod
    def jobs(self) -> Iterator[Work | None]:
        """Yield each job, and None while waiting. End when all are recorded."""

    @abstractmethod
    def record(self, outcome: Any) -> None:
        """Store an outcome. One can come twice, if its worker was taken for lost."""

    def widen(self, window: int) -> None:  # noqa: B027
        """Hear that there are now workers enough for `window` jobs at once."""

    def retrying(self, job: Work) -> None:  # noqa: B027
        """Hear that a job lost its worker, and will run again."""

    @property
    def ready(self) -> bool:
        if self._next is None:
            try:
                self._next = next(self._jobs)
            except StopIteration:
                self.finished = True
        return self._next is not None

    def take(self) -> Work:
        assert self.ready and self._next is not None
        job, self._next = self._next, None
        return job


class RunSchedule(Schedule):
    """A schedule whose records are a run folder's."""

    def __init__(self, store: Store, started: float) -> None:
        super().__init__(store.path)
        self.store = store
        self._born = started - store.seconds

    @property
    def age(self) -> float:
        """The seconds spent on the run, over all its resumptions."""
        return time.time() - self._born

    def record(self, outcome: Outcome) -> None:
        if outcome.name not in self.store.batches:
            batch = Batch(results=outcome.results, seconds=self.age)
            self.store.add(outcome.name, batch, outcome.models)

    def complete(self, jobs: Sequence[Job], name: str = "together") -> Iterator[Work | None]:
        """Yield the jobs that are not yet recorded, and wait for them all."""
        missing = tuple(job for job in jobs if job.name not in self.store.batches)
        if self.on_gpu and len(missing) > 1:
            yield Together(name=name, jobs=missing)
        else:
            yield from missing
        yield from self.wait(job.name for job in jobs)

    def wait(self, names: Iterable[str]) -> Iterator[None]:
        for name in names:
            while name not in self.store.batches:
                yield None
