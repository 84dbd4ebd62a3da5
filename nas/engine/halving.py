"""A worker's job: train a batch rung by rung, and stop its weak candidates."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from gnnformer.member import Member
from gnnformer.training import Trainer
from nas.engine.job import Job, Outcome
from nas.engine.rungs import KEEP_ONE_IN
from nas.folder.models import dump_model
from nas.folder.records import Proposal, Result, Rung, SplitScore


@dataclass(eq=False)
class _Entry:
    """A candidate within a job, with the scores of the last rung that it reached."""

    proposal: Proposal
    members: list[Member] = field(default_factory=list)
    rung_scores: list[float] = field(default_factory=list)
    splits: tuple[SplitScore, ...] = ()
    finalist: bool = False

    @property
    def failure(self) -> str | None:
        return next((member.failure for member in self.members if member.failure), None)

    def reached(self, epochs: float) -> list[Member]:
        """The leading members that have stopped or trained for `epochs`."""
        behind = [not member.stopped and member.epoch < epochs for member in self.members]
        return self.members[: behind.index(True)] if any(behind) else self.members

    def score(self, members: Sequence[Member]) -> None:
        self.splits = tuple(
            SplitScore(val=m.score, loss=m.loss, best_epoch=m.best_epoch) for m in members
        )
        # Rounded, so that equal counts of right answers tie whatever the order of the sum.
        self.rung_scores.append(round(fmean(split.val for split in self.splits), 12))

    def result(self, keep_curve: bool = False) -> Result:
        cut = not all(member.stopped for member in self.members)
        finished = "cut" if cut else "complete"
        return Result(
            **dict(self.proposal),
            key=self.proposal.candidate.key,
            state="failed" if self.failure else finished if self.finalist else "pruned",
            rung_scores=tuple(self.rung_scores),
            splits=() if self.failure else self.splits,
            epochs=max(member.epoch for member in self.members),
            model_epochs=sum(member.epoch for member in self.members),
            failure=self.failure,
            curve=tuple(self.members[0].curve) if keep_curve else (),
        )


def run_job(trainer: Trainer, job: Job, cancelled: Callable[[], bool] = lambda: False) -> Outcome:
    """Train a job. Candidates that a deadline left without any score are not in the outcome."""
    entries = [_Entry(proposal) for proposal in job.proposals]
    _Halving(trainer, job, cancelled).run(entries)
    results = tuple(e.result(job.keep_curves) for e in entries if e.splits or e.failure)
    models = {
        (entry.proposal.candidate.key, m.split): dump_model(m.best, trainer.predict(m))
        for entry in entries
        if job.keep_models and entry.finalist
        for m in entry.members[: len(entry.splits)]
    }
    return Outcome(job.name, results, models)


class _Halving:
    def __init__(self, trainer: Trainer, job: Job, cancelled: Callable[[], bool]) -> None:
        self.trainer, self.job, self.cancelled = trainer, job, cancelled
        self.deadline = _part_way(job.deadline, job.time_share)

    def run(self, entries: list[_Entry]) -> None:
        alive = entries
        for number, rung in enumerate(self.job.rungs[:-1]):
            # Under a time limit, an early rung leaves most of the time to those after it.
            self.train(alive, rung, _part_way(self.deadline, 1 / 3))
            alive = [entry for entry in alive if not entry.failure]
            ranked = [entry for entry in alive if entry.reached(rung.epochs or 0) == entry.members]
            for entry in ranked:
                entry.score(entry.members)
            ranked.sort(key=lambda entry: entry.result().standing)
            bar = self.job.bars[number] if self.job.bars else -math.inf
            places = math.ceil(len(entries) / KEEP_ONE_IN ** (number + 1))
            if ranked or self.job.bars:
                alive = [entry for entry in ranked[:places] if entry.rung_scores[-1] >= bar]
            else:
                alive = alive[:1]
            for entry in set(entries) - set(alive):
                _release(entry)
        self.finish(alive)
        # If every finalist failed, the best of the pruned starts afresh in its place.
        for entry in sorted((e for e in entries if e.splits), key=lambda e: e.result().standing):
            if self.job.bars or any(each.finalist for each in entries):
                break
            if not entry.failure and entry not in alive:
                entry.members = []
                self.finish([entry])

    def finish(self, entries: list[_Entry]) -> None:
        self.train(entries, self.job.rungs[-1], self.deadline)
        enough = max(rung.epochs or 1 for rung in self.job.rungs)
        for entry in entries:
            if not entry.failure and entry.members[0].epoch:
                entry.score(entry.reached(enough) or entry.members[:1])
                entry.finalist = True

    def train(self, entries: list[_Entry], rung: Rung, deadline: float) -> None:
        for entry in entries:
            entry.members += [
                self.trainer.member(entry.proposal.candidate, split, self.job.seed)
                for split in range(len(entry.members), rung.splits)
            ]
        members = [member for entry in entries for member in entry.members]

        def interrupted() -> bool:
            if self.cancelled():
                return True
            if time.time() < deadline:
                return False
            return not self.job.essential or any(member.best_epoch for member in members)

        self.trainer.train(members, rung.epochs or math.inf, interrupted)


def _release(entry: _Entry) -> None:
    for member in entry.members:
        member.state, member.best = {}, {}


def _part_way(deadline: float, share: float) -> float:
    now = time.time()
    return now + (deadline - now) * share
