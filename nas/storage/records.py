"""What a run stores. Every other file in its folder is made from these records."""

from statistics import fmean
from typing import Any, Literal

from pydantic import Field

from gnnformer.config import Candidate
from gnnformer.data.source import GraphSource
from gnnformer.nn.layout import Sizes
from gnnformer.record import Record
from nas.storage.migrations import FORMAT
from nas.storage.settings import Resources, Settings


class Rung(Record):
    """A fidelity: the first `splits` splits, for `epochs` epochs, or to the end if None."""

    splits: int
    epochs: int | None = None


class Proposal(Record):
    """A candidate, with the values and distributions, in Optuna's JSON, that it was drawn from."""

    candidate: Candidate
    params: dict[str, Any] = Field(default_factory=dict)
    distributions: dict[str, str] = Field(default_factory=dict)


class SplitScore(Record):
    """A member's best validation score, its loss and its epoch."""

    val: float
    loss: float
    best_epoch: int


class Result(Proposal):
    """How far a candidate came.

    Attributes:
        key: The candidate's key, which names its weights.
        state: `complete` and `cut` candidates reached the last rung, where a time limit may cut
            them short. They are the finalists.
        rung_scores: The mean validation score at each rung that it reached.
        splits: The scores at the last of those rungs.
        epochs: The most that it trained on any split. `model_epochs` sums them.
        curve: The best score up to each epoch, kept for pilots.
        started, ended: When its training began and when it was last scored, as `time.time()`.
    """

    key: str
    state: Literal["complete", "cut", "pruned", "failed"]
    rung_scores: tuple[float, ...] = ()
    splits: tuple[SplitScore, ...] = ()
    epochs: int = 0
    model_epochs: int = 0
    failure: str | None = None
    curve: tuple[float, ...] = ()
    started: float | None = None
    ended: float | None = None

    @property
    def is_finalist(self) -> bool:
        return self.state in ("complete", "cut")

    @property
    def val(self) -> float | None:
        return self.rung_scores[-1] if self.splits else None

    @property
    def standing(self) -> tuple[Any, ...]:
        """A key that sorts the best first: by fidelity, then validation score, then loss."""
        if not self.splits:
            return (2, self.key)
        fidelity = len(self.splits) if self.is_finalist else len(self.rung_scores)
        loss = fmean(split.loss for split in self.splits)
        return (not self.is_finalist, -fidelity, -self.rung_scores[-1], loss, self.key)


class Batch(Record):
    """One finished job. `seconds` is the run's age when it was recorded."""

    format: int = FORMAT
    results: tuple[Result, ...]
    seconds: float = 0


class Plan(Record):
    """What is settled when the workers are known, and then holds for every resumption.

    Attributes:
        member_bytes: The most memory that one model may need.
        windows: Pairs (first batch, W): from that batch on, batch k follows from the batches up
            to k - W. A later pair widens the window for nodes that join.
    """

    batch_size: int
    threads: int
    member_bytes: int
    windows: tuple[tuple[int, int], ...]

    def window(self, batch: int) -> int:
        return max(width for first, width in self.windows if first <= batch)


class Calibration(Record):
    """What turns a model's log-probabilities into calibrated ones: a slope, and a bias a class."""

    slope: float
    bias: tuple[float, ...]


class Calibrations(Record):
    """The calibration of each split's models, and of the average over splits if it needs one."""

    splits: tuple[Calibration | None, ...]
    pooled: Calibration | None


class Manifest(Record):
    """`run.json`: what was asked for, of which graph, and with which software.

    Attributes:
        space: The table of choices, or None for a space function.
        facts: The graph's counts and homophily.
        fingerprint: A digest of each part of the graph.
        val_nodes: The size of a validation set, which says how far apart equal models may score.
            With None, the ten best finalists join the ensemble whatever their scores.
        edge_unit: What edge weights are divided by, in training and in every prediction.
        calibrated: Whether probabilities are calibrated, or are the models' own.
        threshold, shift, calibrations: For a refit, which has no validation nodes, those of the
            runs before it. `Ensemble` says what each is.
        recorded: The names of the records in `batches/`, so that a missing one is noticed.
        seconds: The time spent up to the last export.
    """

    format: int = FORMAT
    kind: Literal["search", "train", "refit"] = "search"
    settings: Settings
    resources: Resources
    source: GraphSource | None
    space: dict[str, Any] | None
    name: str
    classes: tuple[str, ...]
    sizes: Sizes
    facts: dict[str, int | float | None]
    fingerprint: dict[str, str]
    protocol: Literal["given", "sealed"]
    num_splits: int
    metric: str
    positive: int
    versions: dict[str, str]
    val_nodes: int | None
    edge_unit: float
    calibrated: bool = True
    plan: Plan | None = None
    rungs: tuple[Rung, ...] | None = None
    threshold: float | None = None
    shift: tuple[float, ...] | None = None
    calibrations: Calibrations | None = None
    recorded: tuple[str, ...] | None = None
    seconds: float = 0

    @property
    def threads(self) -> int | None:
        return self.plan.threads if self.plan else None
