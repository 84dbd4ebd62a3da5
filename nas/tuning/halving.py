"""A worker's job: train a batch rung by rung, and stop its weak candidates."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal

from gnnformer.training.member import Member
from gnnformer.training.trainer import Trainer
from nas.execution.job import Job, Outcome, Reporter
from nas.storage.models import dump_model
from nas.storage.records import Proposal, Result, Rung, SplitScore
from nas.tuning.rungs import KEEP_ONE_IN


@dataclass(eq=False)
class _Entry:
    """A candidate within a job, with the scores of the last rung that it reached."""

    proposal: Proposal
    members: list[Member] = field(default_factory=list)
    rung_scores: list[float] = field(default_factory=list)
    splits: tuple[SplitScore, ...] = ()
    finalist: bool = False
    started: float | None = None
    ended: float | None = None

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
        finished: Literal["cut", "complete"] = "cut" if cut else "complete"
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
            started=self.started,
            ended=self.ended,
        )


def run_jobs(trainer: Trainer, jobs: Sequence[Job], reporter: Reporter) -> list[Outcome]:
    """Train one job, or several of one rung each in shared packs."""
    halvings = [_Halving(trainer, job, reporter) for job in jobs]
    if len(halvings) > 1:
        members = [m for each in halvings for m in each.enrol(each.entries, each.job.rungs[0])]
        trainer.train(members, interrupted=lambda: all(h.must_stop(h.deadline) for h in halvings))
    return [each.outcome() for each in halvings]


class _Halving:
    """Successive halving within one batch: each rung trains fewer candidates, for longer."""

    def __init__(self, trainer: Trainer, job: Job, reporter: Reporter) -> None:
        self.trainer, self.job, self.reporter = trainer, job, reporter
        self.entries = [_Entry(proposal) for proposal in job.proposals]
        self.deadline = _part_way(job.deadline, job.time_share)
        self.unreported: list[_Entry] = []  # pruned since the last training began

    def outcome(self) -> Outcome:
        """Train the job. Candidates that a deadline left without any score are left out."""
        entries, job = self.run(), self.job
        results = tuple(e.result(job.keep_curves) for e in entries if e.splits or e.failure)
        finalists = [entry for entry in entries if entry.finalist and job.keep_models]
        kept = [member for entry in finalists for member in entry.members[: len(entry.splits)]]
        models = {
            (member.candidate.key, member.split): dump_model(*model)
            for member, model in zip(kept, self.trainer.models(kept), strict=True)
        }
        return Outcome(job.name, results, models)

    def run(self) -> list[_Entry]:
        alive = self.entries
        for number in range(len(self.job.rungs) - 1):
            alive = self.cut(alive, number)
        self.finish(alive)
        # If the run has no finalist because they failed, the best of the pruned starts afresh.
        for entry in sorted((e for e in self.entries if e.splits), key=_standing):
            if self.job.cutoffs or any(each.finalist for each in self.entries):
                break
            if not entry.failure and entry not in alive:
                entry.members = []
                self.finish([entry])
        return self.entries

    def cut(self, entries: list[_Entry], number: int) -> list[_Entry]:
        """Train to a rung, and return those that are among the batch's best and pass its bar."""
        rung, bar = (
            self.job.rungs[number],
            self.job.cutoffs[number] if self.job.cutoffs else -math.inf,
        )
        places = math.ceil(len(self.entries) / math.prod(KEEP_ONE_IN[: number + 1]))
        # Under a time limit, an early rung leaves most of the time to those after it.
        deadline = _part_way(self.deadline, 1 / 3)
        leaders: list[_Entry] = []
        # Where candidates share no packs, each is judged at once, so that few wait in memory.
        for group in [entries] if self.trainer.packing.mixed else [[entry] for entry in entries]:
            self.train(group, rung, deadline)
            for entry in group:
                if not entry.failure and entry.reached(rung.epochs or 0) == entry.members:
                    entry.score(entry.members)
                    leaders.append(entry)
            leaders.sort(key=_standing)
            while leaders and (len(leaders) > places or leaders[-1].rung_scores[-1] < bar):
                self.unreported.append(pruned := leaders.pop())
                for member in pruned.members:
                    member.state, member.best = {}, {}
        if leaders or self.job.cutoffs:
            return leaders
        return [entry for entry in entries if not entry.failure][:1]  # time ran out for them all

    def finish(self, entries: list[_Entry]) -> None:
        self.train(entries, self.job.rungs[-1], self.deadline)
        for entry in entries:
            if not entry.failure and entry.members[0].best_epoch:
                entry.score(entry.reached(math.inf) or entry.members[:1])
                entry.finalist = True
            for member in entry.members:
                member.state = {}

    def train(self, entries: list[_Entry], rung: Rung, deadline: float) -> None:
        while entries and self.unreported:  # what is left at the end is in the outcome
            self.reporter.report(self.job.row(self.unreported.pop(0).result()))
        members = self.enrol(entries, rung)
        self.trainer.train(members, rung.epochs or math.inf, lambda: self.must_stop(deadline))
        for entry in entries:
            entry.ended = time.time()

    def enrol(self, entries: list[_Entry], rung: Rung) -> list[Member]:
        """Give each entry a member for each of the rung's splits, and return them all."""
        for entry in entries:
            entry.started = entry.started or time.time()
            entry.members += [
                self.trainer.member(entry.proposal.candidate, split, self.job.seed)
                for split in range(len(entry.members), rung.splits)
            ]
        return [member for entry in entries for member in entry.members]

    def must_stop(self, deadline: float) -> bool:
        late = time.time() >= deadline
        return self.reporter.cancelled() or (late and (self.has_model() or not self.job.essential))

    def has_model(self) -> bool:
        return any(e.members and e.members[0].best_epoch and not e.failure for e in self.entries)


def _standing(entry: _Entry) -> tuple[object, ...]:
    return entry.result().standing


def _part_way(deadline: float, share: float) -> float:
    now = time.time()
    return now + (deadline - now) * share
