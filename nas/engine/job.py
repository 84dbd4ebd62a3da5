"""What a worker is asked to train, and what it sends back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from nas.folder.records import Proposal, Result, Rung

if TYPE_CHECKING:
    from gnnformer.training import Trainer


@dataclass(frozen=True, kw_only=True)
class Work(ABC):
    """It is complete in itself, so that any worker can run it again.

    Attributes:
        name: The name of its record.
        task: Which of the workers' tasks it trains on.
    """

    name: str
    task: int = 0

    @property
    def title(self) -> str:
        return self.name

    @abstractmethod
    def run(self, trainer: "Trainer", cancelled: Callable[[], bool]) -> Any:
        """Return the outcome that its schedule records."""


@dataclass(frozen=True, kw_only=True)
class Job(Work):
    """A search's batch of candidates.

    Attributes:
        bars: The score needed to pass each rung, from the batches that this one follows.
        deadline: The time, as `time.time()`, by which it must end.
        time_share: How much of the time left it may use.
        essential: Whether it must yield a model, even past the deadline.
    """

    proposals: tuple[Proposal, ...]
    rungs: tuple[Rung, ...]
    seed: int
    bars: tuple[float, ...] = ()
    keep_models: bool = False
    keep_curves: bool = False
    deadline: float = float("inf")
    time_share: float = 1.0
    essential: bool = False

    @property
    def title(self) -> str:
        """Say what it trains, as in `search-000003:TP,PT-TT,PP,+6`."""
        stacks = [proposal.candidate.architecture.name for proposal in self.proposals]
        more = [f"+{len(stacks) - 3}"] if len(stacks) > 3 else []
        return f"{self.name}:{','.join([*stacks[:3], *more])}"

    def run(self, trainer: "Trainer", cancelled: Callable[[], bool]) -> "Outcome":
        from nas.engine.halving import run_job  # the controller starts without torch

        return run_job(trainer, self, cancelled)


@dataclass(frozen=True)
class Outcome:
    """`models` holds a safetensors file for each finalist's key and split."""

    name: str
    results: tuple[Result, ...]
    models: dict[tuple[str, int], bytes] = field(default_factory=dict, repr=False)
