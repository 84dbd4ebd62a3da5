"""A folder's manifest: what was asked for, of which graphs, and with which software."""

import platform
from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, version
from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from gnnformer.data.source import GraphSource
from gnnformer.graph import Graph, Split
from gnnformer.homophily import measured_facts
from gnnformer.nn.layout import Sizes
from gnnformer.record import Record
from gnnformer.training.task import Task
from nas.storage.fingerprint import fingerprint
from nas.storage.migrations import FORMAT
from nas.storage.records import Calibrations, Rung, Stack
from nas.storage.settings import Resources, Settings

_PACKAGES = ("gnnformer-nas", "torch", "torch-geometric", "ray", "optuna", "numpy", "scipy")


def _versions() -> dict[str, str]:
    def installed(package: str) -> str:
        try:
            return version(package)
        except PackageNotFoundError:  # a checkout that was never installed
            return "unknown"

    return {"python": platform.python_version()} | {name: installed(name) for name in _PACKAGES}


class Plan(Record):
    """What is settled when the workers are known, and then holds for every resumption.

    Attributes:
        member_bytes: The most memory that one model may take.
        windows: Pairs (first batch, W): from that batch on, batch k follows from the batches up
            to k - W. A later pair widens the window for nodes that join.
    """

    batch_size: int
    threads: int
    member_bytes: int
    windows: tuple[tuple[int, int], ...]

    def window(self, batch: int) -> int:
        return max(width for first, width in self.windows if first <= batch)


class GraphSummary(Record):
    """What the results need to know of a graph, so that they open without its files.

    Attributes:
        facts: The graph's counts and measures. Format 1 has no two-hop homophily or probe gain.
        fingerprint: A digest of each part of the graph.
        val_nodes: The size of a validation set, which says how far apart equal models may score.
            With None, the ten best finalists join the ensemble whatever their scores.
        generator_seed: For a generated graph.
    """

    name: str
    facts: dict[str, int | float | None]
    fingerprint: dict[str, str]
    protocol: Literal["given", "sealed"]
    num_splits: int
    val_nodes: int | None
    metric: str
    generator_seed: int | None = None

    @classmethod
    def of(cls, graph: Graph, splits: Sequence[Split], task: Task, **fields: Any) -> Self:
        return cls(
            name=graph.name,
            facts=measured_facts(graph, splits[0]),
            fingerprint=fingerprint(graph, splits),
            num_splits=len(splits),
            val_nodes=len(splits[0].val),
            metric=task.metric,
            **fields,
        )


class ExperimentGraph(GraphSummary):
    """One graph of a sweep or an ablation.

    Attributes:
        sampled: The nodes of the sample that its models train on, or 0 without one.
        max_depth: If given, a sweep's `--max-depth` for this graph alone.
    """

    sampled: int = 0
    max_depth: int | None = None


class Manifest(Record):
    """What every kind of folder has.

    Attributes:
        recorded: The names of the records in `batches/`, so that a missing one is noticed.
        plugins: The user's own kinds of P that the records need, each with its module.
        seconds: The time spent up to the last export.
    """

    file: ClassVar[str]
    format: int = FORMAT
    kind: Literal["search", "train", "refit", "trends", "ablate"]
    resources: Resources
    versions: dict[str, str] = Field(default_factory=_versions)
    plan: Plan | None = None
    plugins: dict[str, str] = Field(default_factory=dict)
    recorded: tuple[str, ...] | None = None
    seconds: float = 0

    @property
    def threads(self) -> int | None:
        return self.plan.threads if self.plan else None


class RunManifest(GraphSummary, Manifest):
    """That of a search, or of one candidate's training.

    Attributes:
        space: The table of choices, or None for a space function.
        edge_unit: What edge weights are divided by, in training and in every prediction.
        calibrated: Whether probabilities are calibrated, or are the models' own.
        threshold, shift, calibrations: For a refit, which has no validation nodes, those of the
            runs before it. `Ensemble` says what each is.
        tie: The standard errors of validation within which a cheaper finalist may come first.
        held_out: What a sealed test set is, in a few words. Empty if it is nodes at random.
        sampled: The nodes of the sample that candidates were compared on, or 0 without one.
        stacks: What the final stage made, by name: `ensemble`, `inductive` and `trees`.
    """

    file = "run.json"
    settings: Settings
    source: GraphSource | None
    space: dict[str, Any] | None = None
    classes: tuple[str, ...]
    sizes: Sizes
    positive: int
    edge_unit: float
    calibrated: bool = True
    rungs: tuple[Rung, ...] | None = None
    threshold: float | None = None
    shift: tuple[float, ...] | None = None
    calibrations: Calibrations | None = None
    tie: float = 0.5
    held_out: str = ""
    sampled: int = 0
    stacks: dict[str, Stack] = Field(default_factory=dict)

    @classmethod
    def of(cls, graph: Graph, splits: Sequence[Split], task: Task, **fields: Any) -> Self:
        fields |= {"positive": task.positive, "edge_unit": task.edge_unit}
        fields |= {"held_out": graph.held_out if fields["protocol"] == "sealed" else ""}
        return super().of(graph, splits, task, classes=graph.classes, sizes=task.sizes, **fields)


class ExperimentManifest(Manifest):
    """That of a sweep or an ablation. Its `kind` says how to read its `settings`."""

    file = "experiment.json"
    settings: dict[str, Any]
    graphs: tuple[ExperimentGraph, ...]
