"""A worker's job: train some models to the end, with none pruned."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Literal

import numpy as np

from gnnformer.config import Baseline, Candidate
from nas.execution.job import Reporter, Row, Work
from nas.experiments.ledger import Score

if TYPE_CHECKING:
    from gnnformer.training.trainer import Trainer


@dataclass(frozen=True, kw_only=True)
class Fit(Work):
    """Train each of `models`, by label, on the first `splits` splits.

    Attributes:
        test: What the controller, which alone has the test labels, then works out.
    """

    models: Mapping[str, Candidate | Baseline]
    splits: int
    seed: int
    test: Literal["nothing", "scores", "intervals"]

    def run(self, trainer: "Trainer", reporter: Reporter) -> list["Fitted"]:
        fitted, labels = Fitted(self, {}, {}), list(self.models)
        # Where models share no packs, each is let go before the next begins.
        for group in [labels] if trainer.packing.mixed else [[label] for label in labels]:
            members = {
                label: [
                    trainer.member(self.models[label], s, self.seed) for s in range(self.splits)
                ]
                for label in group
            }
            trainer.train(
                [m for own in members.values() for m in own], interrupted=reporter.cancelled
            )
            if reporter.cancelled():
                break
            for label, own in members.items():
                if failure := next((member.failure for member in own if member.failure), None):
                    fitted.scores[label] = Score(failure=failure)
                    continue
                fitted.scores[label] = Score(
                    val=tuple(member.score for member in own),
                    loss=tuple(member.loss for member in own),
                    best_epoch=tuple(member.best_epoch for member in own),
                )
                if self.test != "nothing":
                    fitted.outputs[label] = [model.outputs.numpy() for model in trainer.models(own)]
        return [fitted]

    def rows(self, outcome: "Fitted") -> list[Row]:
        scores = {label: fmean(score.val) for label, score in outcome.scores.items() if score.val}
        return [
            {"val": scores[label], "key": label} for label in sorted(scores, key=scores.__getitem__)
        ]


@dataclass(frozen=True)
class Fitted:
    """`outputs` holds every node's log-probabilities on each split."""

    job: Fit
    scores: dict[str, Score]
    outputs: dict[str, list[np.ndarray]]
