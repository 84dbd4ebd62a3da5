"""What a user can set. Each described field is also a command-line option."""

import re
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ByteSize, Field, field_validator, model_validator

from gnnformer.errors import InputError
from gnnformer.record import Record
from nas.glossary import TERMS

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_LEAST_MEMORY = 2**20
SAMPLE_NODES, _SMALLEST_SAMPLE = 4000, 100
_PART = r"(\d+\.?\d*|\.\d+)\s*(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?)\s*"


def _is_enough(nodes: int) -> int:
    if 0 < nodes < _SMALLEST_SAMPLE:
        raise ValueError(f"A sample needs at least {_SMALLEST_SAMPLE} nodes, or 0 for none")
    return nodes


SampleNodes = Annotated[int, Field(ge=0), AfterValidator(_is_enough)]


class Evaluation(Record):
    """How a model is trained and scored."""

    splits: Literal["given", "sealed"] | None = Field(
        default=None,
        title="given|sealed",
        description=f"A split is {TERMS['split']}. With given, {TERMS['given']}. With sealed, "
        f"{TERMS['sealed']}. Default: given, where there are any.",
    )
    num_splits: int | None = Field(
        default=None,
        ge=1,
        le=1000,
        title="N",
        description="Splits to train on. Default: all given splits, or up to 10 sealed ones.",
    )
    max_epochs: int | None = Field(
        default=None,
        ge=1,
        title="N",
        description=f"The most epochs that a model trains for. An epoch is {TERMS['epoch']}.",
    )
    metric: Literal["accuracy", "roc-auc", "macro-f1", "average-precision"] | None = Field(
        default=None,
        title="NAME",
        description="The score: accuracy, roc-auc, macro-f1 or average-precision. Default: the "
        "benchmark's, else roc-auc for two classes, else accuracy.",
    )
    seed: int = Field(default=0, ge=0, title="N", description="Seeds everything that is random.")

    @field_validator("metric", mode="before")
    @classmethod
    def _read_metric(cls, name: Any) -> Any:
        return re.sub("[_ ]", "-", name.lower()) if isinstance(name, str) else name


class Scope(Record):
    """What a search tries, and for how long."""

    budget: int = Field(
        default=200,
        ge=1,
        le=1_000_000,
        title="N",
        description=f"Distinct candidates to try. Each is {TERMS['candidate']}.",
    )
    time_limit: float | None = Field(
        default=None, gt=0, title="TIME", description="End within this time: 90s, 10m, 1h30m."
    )
    space: str = Field(
        default="wide",
        title="NAME|FILE",
        description="The choices that candidates are drawn from: wide, paper or a YAML file.",
    )
    sampler: Literal["tpe", "evolution", "random"] = Field(
        default="tpe",
        title="tpe|evolution|random",
        description="How Optuna proposes candidates.",
    )
    max_parameters: int | None = Field(
        default=None, ge=1, title="N", description="Try no candidate with more parameters."
    )
    sample_nodes: SampleNodes = Field(
        default=SAMPLE_NODES,
        title="N",
        description="On a graph of at least three times this many nodes, candidates are compared "
        "on a sample, and only the best train on the whole. 0 turns that off.",
    )

    @field_validator("time_limit", mode="before")
    @classmethod
    def _read_duration(cls, text: Any) -> Any:
        if not isinstance(text, str) or re.fullmatch(r"[\d.]+", text):
            return text
        if not re.fullmatch(f"({_PART})+", text.lower().strip()):
            raise ValueError(f"The time limit {text!r} is not a time such as 90s, 10m or 1h30m")
        return sum(float(n) * _SECONDS[unit[0]] for n, unit in re.findall(_PART, text.lower()))


class Settings(Evaluation, Scope):
    """All that decides a search's result."""


class Resources(Record):
    """Where a search runs."""

    device: Literal["auto", "cpu", "cuda"] = Field(
        default="auto", title="auto|cpu|cuda", description="auto takes a GPU if there is one."
    )
    workers: int | None = Field(
        default=None,
        ge=1,
        title="N",
        description="Processes that train at once. Default: one per GPU or core, as memory allows.",
    )
    memory_limit: ByteSize | None = Field(
        default=None,
        title="SIZE",
        description="The most memory to take on a machine, such as 8GiB. Models that need more "
        "train in batches. Default: what is free.",
    )
    address: str | None = Field(
        default=None, title="RAY", description="Run on this Ray cluster. Default: RAY_ADDRESS."
    )
    no_ray: bool = Field(default=False, description="Train without Ray.")

    @field_validator("memory_limit")
    @classmethod
    def _has_a_unit(cls, size: int | None) -> int | None:
        if size is not None and size < _LEAST_MEMORY:
            raise ValueError(f"The memory limit is {size} bytes. Give it with a unit, as in 8GiB")
        return size

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.address and self.no_ray:
            raise ValueError("--address and --no-ray exclude each other")
        return self


def require_kept(
    before: Mapping[str, Any], typed: Mapping[str, Any], free: Container[str], *also: str
) -> None:
    """Refuse to resume with other settings than the `free` ones changed, or for reasons `also`."""
    differing = [
        f"--{name.replace('_', '-')} was {before[name]}, not {value}"
        for name, value in sorted(typed.items())
        if value != before[name] and name not in free
    ]
    if differing or also:
        raise InputError(f"A resumed run keeps its settings: {'; '.join([*differing, *also])}.")


def require_one_folder(out: Path | None, resume: Path | None) -> None:
    if out and resume:
        raise InputError("--resume goes on in the run's own folder, so it takes no --out.")
