"""The options of `nas.trends`."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from gnnformer.data.datasets.catalog import is_named
from gnnformer.data.limits import MAX_NODES
from gnnformer.data.source import GraphSource
from gnnformer.record import Record
from nas.glossary import TERMS
from nas.storage.settings import Evaluation

SMALL_NODES = 2000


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
    """Which graphs, and which stacks."""

    datasets: tuple[str, ...] = Field(
        default=(), title="NAME|FILE...", description="Data sets' names, or graph files."
    )
    data_dir: Path | None = GraphSource.model_fields["data_dir"]  # type: ignore[assignment]
    label: str | None = Field(
        default=None,
        title="ATTRIBUTE",
        description="What to predict in GraphML, GEXF or GML files.",
    )
    synthetic: bool = Field(
        default=False, description="Generate graphs, from low homophily to high."
    )
    max_depth: int | None = Field(
        default=None,
        ge=1,
        le=4,
        title="N",
        description=f"The longest stack to train. A stack is {TERMS['stack']}. "
        f"Default: 3 on a real graph of under {SMALL_NODES:,} nodes, else 2.",
    )


class TrendSettings(Evaluation, Generation, Sweep):
    num_splits: int | None = Field(
        default=None,
        ge=1,
        le=1000,
        title="N",
        description=f"Splits to train on. Default: 3 under {SMALL_NODES:,} nodes, else 2, and 1 on "
        "generated graphs.",
    )

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.datasets and self.synthetic:
            raise ValueError("--datasets and --synthetic exclude each other. Run one at a time")
        return self

    @property
    def sources(self) -> list[GraphSource]:
        """Each graph once, with the options that apply to its kind."""
        return [
            GraphSource(dataset=name, data_dir=self.data_dir, label=self._label(name)).resolved()
            for name in dict.fromkeys(self.datasets)
        ]

    def resolved(self) -> Self:
        """The typed settings with absolute paths, to be read again from anywhere."""
        paths = {
            "datasets": tuple(source.dataset for source in self.sources),
            "data_dir": GraphSource(data_dir=self.data_dir).resolved().data_dir,
        }
        return self.model_copy(update={k: v for k, v in paths.items() if v})

    def _label(self, name: str) -> str | None:
        return None if is_named(name) or name.lower().endswith(".npz") else self.label
