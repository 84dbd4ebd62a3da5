"""The order of a search: pilots, batches of candidates, and controls.

Batch k is proposed and pruned from exactly the batches up to k - W, by a sampler seeded from
(seed, k). So the result does not depend on the workers' timing, and a resumed run retraces an
uninterrupted one.
"""

import math
import time
from collections.abc import Generator, Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np

from gnnformer.config import Candidate, Training
from gnnformer.errors import InputError
from gnnformer.homophily import training_homophily
from gnnformer.nn.layout import count_parameters, is_small, training_bytes
from gnnformer.training.task import Task
from nas.cli.console import Console
from nas.execution.job import Job, Outcome, Work
from nas.execution.schedule import RunSchedule
from nas.results.wording import percent, stack
from nas.storage.records import Plan, Proposal, Rung
from nas.storage.store import Store, is_search, search_batch
from nas.tuning.controls import features_only, shared_recipe
from nas.tuning.history import History
from nas.tuning.proposals import propose
from nas.tuning.rungs import PILOTS, set_rungs
from nas.tuning.study import LiveStudy
from search_spaces import Space, SpaceFunction

# Shares of a time limit.
_PILOT_SHARE, _CONTROL_SHARE, _SMALLEST_BATCH = 0.04, 0.1, 0.03


class Controller(RunSchedule):
    """`deadline` is when, as `time.time()`, training must end."""

    def __init__(
        self,
        store: Store,
        space: SpaceFunction,
        task: Task,
        console: Console,
        *,
        started: float,
        deadline: float = math.inf,
    ) -> None:
        super().__init__(store, started)
        self._space, self._val_size, self._console = space, len(task.folds[0].val.nodes), console
        self._portfolio: list[dict[str, Any]] = []
        if isinstance(space, Space) and space.portfolio:
            training_nodes = len(task.folds[0].train.nodes)
            self._portfolio = space.openings(training_homophily(task), training_nodes)
        self._settings, self.deadline = store.manifest.settings, deadline
        self._seen = {result.key for result in store.results}
        self._recorded = len(self._seen)
        self._number = 0
        self._study = LiveStudy(store)

    @property
    def _plan(self) -> Plan:
        assert self.store.manifest.plan is not None
        return self.store.manifest.plan

    def widen(self, window: int) -> None:
        """Let `window` batches train at once, from the first that no process has proposed yet."""
        if window > self._plan.windows[-1][1]:
            recorded = [int(name.split("-")[1]) for name in self.store.batches if is_search(name)]
            first = max([self._number, *recorded]) + 1
            windows = (*self._plan.windows, (first, window))
            self.store.update(plan=self._plan.model_copy(update={"windows": windows}))

    def retrying(self, job: Work) -> None:
        self._console.retrying(job.name)

    def record(self, outcome: Outcome) -> None:
        is_new = is_search(outcome.name) and outcome.name not in self.store.batches
        super().record(outcome)
        if is_new:
            self._recorded += len(outcome.results)
            self._study.catch_up()
            self._show_progress()

    def _show_progress(self) -> None:
        status = "training the first candidates"
        for best in self.store.finalists[:1]:
            status = f"best {percent(best.val)} {stack(best.candidate.architecture.name)}"
        total = self._settings.budget
        self._console.progress(self._recorded, total, "candidates", status, self.deadline)

    def jobs(self) -> Iterator[Work | None]:
        self._show_progress()
        rungs = self.store.manifest.rungs or (yield from self._pilots())
        yield from self._batches(rungs)
        if self.store.finalists:
            yield from self._controls(rungs)

    def _pilots(self) -> Generator[Work | None, None, tuple[Rung, ...]]:
        max_epochs = self._settings.max_epochs or Training().max_epochs
        jobs = [
            self._job(
                f"pilot-{number}",
                [pilot.replace(max_epochs=min(max_epochs, pilot.training.max_epochs))],
                [Rung(splits=1)],
                keep_curves=True,
                time_share=_PILOT_SHARE,
            )
            for number, pilot in enumerate(PILOTS)
            if self._fits(pilot)
        ]
        yield from self.complete(jobs, "pilots")
        curves = [result.curve for job in jobs for result in self.store.batches[job.name].results]
        rungs = set_rungs(curves, self.store.manifest.num_splits, self._val_size, max_epochs)
        if self.on_gpu and is_small(self.store.manifest.sizes):
            # Splits that join at the last rung would first have to catch up, epoch by epoch.
            first, second, last = rungs
            rungs = (first, Rung(splits=last.splits, epochs=second.epochs), last)
        self.store.update(rungs=rungs)
        return rungs

    def _batches(self, rungs: Sequence[Rung]) -> Iterator[Work | None]:
        history, known, proposed = History(len(rungs) - 1), 0, 0
        deadline, last_start = self.deadline, math.inf
        if math.isfinite(deadline):
            left = deadline - time.time()
            deadline -= _CONTROL_SHARE * left
            last_start = deadline - _SMALLEST_BATCH * left
        for self._number in count():
            number = self._number
            if self._has(number):
                proposed += len(self.store.batches[search_batch(number)].results)
                continue
            while known < self._known_to(number):
                yield from self.wait([search_batch(known)])
                history.add(self.store.batches[search_batch(known)].results)
                known += 1
            essential = number == 0
            size = min(self._plan.batch_size, self._settings.budget - proposed)
            if time.time() > last_start and not essential:
                break
            if not (proposals := self._propose(size, number, history)):
                break
            proposed += len(proposals)
            yield Job(
                name=search_batch(number),
                proposals=tuple(proposals),
                rungs=tuple(rungs),
                seed=self._settings.seed,
                cutoffs=history.cutoffs,
                keep_models=True,
                deadline=deadline,
                essential=essential,
            )
        yield from self.wait([search_batch(earlier) for earlier in range(self._number)])

    def _known_to(self, number: int) -> int:
        """How many batches batch `number` follows from. Widening never takes any back."""
        ends = [first - 1 for first, _ in self._plan.windows if 0 < first <= number]
        return max(each - self._plan.window(each) + 1 for each in [*ends, number])

    def _has(self, number: int) -> bool:
        return search_batch(number) in self.store.batches

    def _propose(self, size: int, number: int, history: History) -> list[Proposal]:
        if size <= 0:
            return []
        seed = np.random.SeedSequence([self._settings.seed, number]).generate_state(1)[0] // 2
        # Dealt like cards, or the nearest entries would all compete for one batch's last rung.
        opening = math.ceil(len(self._portfolio) / self._plan.batch_size)
        proposals = propose(
            self._space,
            size,
            sampler=self._settings.sampler,
            seed=int(seed),
            history=history.trials,
            accept=self._accept,
            portfolio=self._portfolio,
            openings=self._portfolio[number::opening] if number < opening else (),
        )
        if not self._seen:
            limit = self._settings.max_parameters
            within = f"has at most {limit:,} parameters and " if limit else ""
            raise InputError(
                f"No candidate in the space {within}fits in memory. "
                "Allow more, or give a --space with a smaller `hidden`."
            )
        return proposals

    def _accept(self, candidate: Candidate) -> Candidate | None:
        if self._settings.max_epochs:
            candidate = candidate.replace(max_epochs=self._settings.max_epochs)
        parameters = count_parameters(candidate.architecture, self.store.manifest.sizes)
        allowed = parameters <= (self._settings.max_parameters or math.inf)
        if not allowed or not self._fits(candidate) or candidate.key in self._seen:
            return None
        self._seen.add(candidate.key)
        return candidate

    def _fits(self, candidate: Candidate) -> bool:
        needed = training_bytes(candidate.architecture, self.store.manifest.sizes)
        return needed <= self._plan.member_bytes

    def _controls(self, rungs: Sequence[Rung]) -> Iterator[Work | None]:
        finalists, jobs = self.store.finalists, []
        blind = features_only(finalists)
        if blind.candidate.key != finalists[0].key:
            rung = Rung(splits=len(finalists[0].splits))
            jobs.append(self._job(blind.name, [blind.candidate], [rung], keep_models=True))
        # A new seed, or the winner would repeat the luck that it was chosen for.
        seed, rung = self._settings.seed + 1, Rung(splits=rungs[1].splits)
        for name, candidate in shared_recipe(self.store.results):
            if self._fits(candidate):
                jobs.append(self._job(name, [candidate], [rung], seed=seed))
        for job in jobs:  # one that an earlier time limit cut short gets another chance
            batch = self.store.batches.get(job.name)
            if batch and all(result.state == "cut" for result in batch.results):
                del self.store.batches[job.name]
        yield from self.complete(jobs, "controls")

    def _job(
        self, name: str, candidates: Sequence[Candidate], rungs: Sequence[Rung], **options: Any
    ) -> Job:
        proposals = tuple(Proposal(candidate=candidate) for candidate in candidates)
        options = {"seed": self._settings.seed, "deadline": self.deadline} | options
        return Job(name=name, proposals=proposals, rungs=tuple(rungs), **options)
