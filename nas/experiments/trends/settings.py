"""The options of `nas.trends`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import Field, field_validator, model_validator

from gnnformer.data.limits import MAX_NODES
from gnnformer.data.source import GraphSource
from gnnformer.errors import unknown
from gnnformer.propagation import PROPAGATIONS
from gnnformer.record import Record
from nas.experiments.trends.design import DEEP, DEPTH, RECIPES
from nas.experiments.trends.graphs import ALL, at_hand
from nas.glossary import TERMS
from nas.storage.settings import SAMPLE_NODES, Evaluation, SampleNodes

_SMALL_NODES, _LARGE_NODES = 2000, 2500


def default_splits(nodes: int) -> int:
    return 1 + (nodes < _LARGE_NODES) + (nodes < _SMALL_NODES)


class Generation(Record):
    """The generated graphs of `--synthetic`."""

    steps: int = Field(
        default=9,
        ge=2,
        le=101,
        title="N",
        description=f"Levels of homophily, which is {TERMS['homophily']}.",
    )
    seeds: int = Field(default=5, ge=1, le=100, title="N", description="Graphs at each level.")
    num_nodes: int = Field(
        default=900, ge=50, le=MAX_NODES, title="N", description="A generated graph's size."
    )
    classes: int = Field(default=3, ge=2, le=1000, title="N", description="Its classes.")
    degree: float = Field(
        default=8, gt=0, title="MEAN", description="Its nodes' mean number of neighbours."
    )
    signal: float = Field(
        default=1,
        ge=0,
        title="LENGTH",
        description="How much the features say about the class: the distance of a class's mean "
        "features from 0, under noise of size 1.",
    )


class Sweep(Record):
    """Which graphs, and which models."""

    datasets: tuple[str, ...] = Field(
        default=(),
        title="NAME|PATH...",
        description="Data sets' names, graph files, folders that hold a table of nodes and one of "
        f"edges, or `{ALL}` for every graph at hand.",
    )
    data_dir: Path | None = GraphSource.model_fields["data_dir"]  # type: ignore[assignment]
    label: str | None = Field(
        default=None,
        title="COLUMN",
        description="What to predict in graph files and tables. Default for tables: label.",
    )
    source: tuple[str, ...] = Field(
        default=(),
        title="GRAPH=SOURCE...",
        description="Where a graph comes from. Graphs from one source count once in an interval. "
        "Default: a benchmark's collection, or the first word of the graph's name.",
    )
    synthetic: bool = Field(
        default=False, description="Generate graphs, from low homophily to high."
    )
    max_depth: int | None = Field(
        default=None,
        ge=1,
        le=4,
        title="N",
        description="Train every stack up to this many blocks, with the topology term and without. "
        f"A stack is {TERMS['stack']}. Default: {DEPTH}, with the term on single blocks only, "
        f"and also stacks of {DEEP[0]} and {DEEP[1]} TP blocks.",
    )
    recipes: int = Field(
        default=len(RECIPES),
        ge=1,
        le=len(RECIPES),
        title="N",
        description="Ways to train each stack, of which the best counts. The first is the paper's.",
    )
    propagations: tuple[str, ...] = Field(
        default_factory=lambda: tuple(PROPAGATIONS),
        title="NAME...",
        description="The kinds of P to compare with the paper's. Default: all, with any plugin's.",
    )
    sample_nodes: SampleNodes = Field(
        default=SAMPLE_NODES,
        title="N",
        description="A graph of at least three times this many nodes is replaced by a sample. "
        "0 turns that off.",
    )

    @field_validator("propagations")
    @classmethod
    def _are_registered(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in sorted({*names} - PROPAGATIONS.keys()):
            raise ValueError(str(unknown("propagation", name, PROPAGATIONS)))
        return names

    @field_validator("source")
    @classmethod
    def _are_pairs(cls, pairs: tuple[str, ...]) -> tuple[str, ...]:
        for pair in pairs:
            if not all(pair.rpartition("=")):
                raise ValueError(f"--source takes GRAPH=SOURCE, not {pair!r}")
        return pairs


class TrendSettings(Evaluation, Generation, Sweep):
    num_splits: int | None = Field(
        default=None,
        ge=1,
        le=1000,
        title="N",
        description=f"Splits to train on. Default: 3 under {_SMALL_NODES:,} nodes, 2 under "
        f"{_LARGE_NODES:,}, and 1 on larger or generated graphs.",
    )

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.datasets and self.synthetic:
            raise ValueError("--datasets and --synthetic exclude each other. Run one at a time")
        return self

    @property
    def sources(self) -> dict[str, str]:
        return dict(pair.rsplit("=", 1) for pair in self.source)

    def require_graphs(self, names: Sequence[str]) -> None:
        """Refuse a `source` for a graph that is not among `names`."""
        for name in sorted(self.sources.keys() - {*names}):
            raise unknown("graph in --source", name, names)

    def resolved(self) -> Self:
        """The typed settings with each graph once and by its absolute path, to be read anywhere."""
        data_dir = GraphSource(data_dir=self.data_dir).resolved().data_dir
        names = [
            GraphSource(dataset=name).resolved().dataset
            for word in self.datasets
            for name in (at_hand(data_dir) if word.lower() == ALL else [word])
        ]
        paths = {"datasets": tuple(dict.fromkeys(names)), "data_dir": data_dir}
        return self.model_copy(update={k: v for k, v in paths.items() if v})
