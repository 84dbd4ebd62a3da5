"""A graph of an experiment, with its splits."""

from dataclasses import dataclass
from typing import Self

from gnnformer.errors import InputError
from gnnformer.graph import Graph, Split
from gnnformer.homophily import graph_facts
from gnnformer.splits import choose_splits
from gnnformer.task import Task
from nas.experiments.ledger import GraphNote
from nas.folder.manifest import fingerprint
from nas.settings import Evaluation


@dataclass(frozen=True, eq=False)
class Subject:
    graph: Graph
    splits: tuple[Split, ...]
    task: Task
    note: GraphNote

    @classmethod
    def of(
        cls,
        graph: Graph,
        evaluation: Evaluation,
        default_splits: int,
        generator_seed: int | None = None,
    ) -> Self:
        count = evaluation.num_splits
        if count is None:
            uses_given = graph.splits and evaluation.splits != "sealed"
            count = min(default_splits, len(graph.splits)) if uses_given else default_splits
        protocol, splits = choose_splits(graph, evaluation.splits, count, evaluation.seed)
        if not all(len(split.test) for split in splits):
            raise InputError(f"A split of {graph.name} has no test nodes. Use --splits sealed.")
        task = Task.of(graph, splits, evaluation.metric)
        note = GraphNote(
            name=graph.name,
            facts=graph_facts(graph),
            fingerprint=fingerprint(graph, splits),
            protocol=protocol,
            num_splits=len(splits),
            val_nodes=len(splits[0].val),
            metric=task.metric,
            generator_seed=generator_seed,
        )
        return cls(graph, splits, task, note)
