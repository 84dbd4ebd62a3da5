"""A graph of an experiment, with its splits."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gnnformer.data.features.leaks import split_graph
from gnnformer.data.source import GraphSource
from gnnformer.errors import InputError
from gnnformer.graph import Graph, Split
from gnnformer.training.task import Task
from nas.storage.fingerprint import require_same_graph
from nas.storage.graphs import as_fingerprinted, splits_as_fingerprinted
from nas.storage.manifest import ExperimentGraph
from nas.storage.nodes import Nodes
from nas.storage.settings import Evaluation
from nas.tuning.sample import draw_sample, is_sampled


@dataclass(frozen=True, eq=False)
class Dataset:
    """What an experiment's models train and are tested on.

    Attributes:
        source: Where the graph was read, if it has columns.
        sample: If the task holds only some of the graph's nodes, those.
    """

    graph: Graph
    splits: tuple[Split, ...]
    task: Task
    summary: ExperimentGraph
    source: GraphSource | None = None
    sample: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        graph: Graph,
        evaluation: Evaluation,
        default_splits: int,
        generator_seed: int | None = None,
        source: GraphSource | None = None,
    ) -> Self:
        count = evaluation.num_splits
        if count is None:
            uses_given = graph.splits and evaluation.splits != "sealed"
            count = min(default_splits, len(graph.splits)) if uses_given else default_splits
        graph, protocol, splits = split_graph(graph, evaluation.splits, count, evaluation.seed)
        if not all(len(split.test) for split in splits):
            raise InputError(f"A split of {graph.name} has no test nodes. Use --splits sealed.")
        task = Task.of(graph, splits, evaluation.metric)
        summary = ExperimentGraph.of(
            graph, splits, task, protocol=protocol, generator_seed=generator_seed
        )
        return cls(graph, splits, task, summary, source)

    def sampled(self, size: int, seed: int) -> Self:
        """The same on a sample of up to `size` nodes, if the graph is large."""
        if not is_sampled(self.task, size):
            return self
        nodes, task = draw_sample(self.task, size, seed, [split.test for split in self.splits])
        summary = self.summary.model_copy(update={"sampled": len(nodes)})
        return replace(self, task=task, summary=summary, sample=nodes)

    @property
    def nodes(self) -> Nodes:
        """The labels and roles of the task's nodes."""
        whole, kept = Nodes.of(self.graph, self.splits), self.sample
        if kept is None:
            return whole
        unknown = np.full(len(kept), -1)
        return Nodes(whole.ids[kept], whole.labels[kept], unknown, whole.roles[:, kept])

    def resumed(self, summary: ExperimentGraph, seed: int) -> Self:
        """Take the features and splits that `summary` was made with, or refuse a changed graph."""
        if self.summary.fingerprint == summary.fingerprint:
            return self
        graph = as_fingerprinted(self.graph, self.source, summary.fingerprint)
        choice = self.summary.protocol, self.summary.num_splits, seed
        graph, splits = splits_as_fingerprinted(graph, *choice, summary.fingerprint)
        require_same_graph(summary.fingerprint, summary.facts, graph, splits)
        task = Task.of(graph, splits, summary.metric)
        return replace(self, graph=graph, splits=splits, task=task, summary=summary, sample=None)
