"""The sample of a large graph, on which candidates are compared before any sees the whole."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gnnformer.nn.layout import MOST_TIED_NODES
from gnnformer.training.subgraphs import Cells, Subgraph
from gnnformer.training.task import Fold, Labelled, Task
from nas.tuning.rungs import VALIDATION_NODES

_LARGE = 3  # times the sample's nodes, from which a graph is sampled
_SEED_SHARE = 0.25  # of the sample: labelled nodes, whose surroundings make up the rest
_PER_CLASS = 40  # training and validation nodes that a rare class keeps, if there is room


def is_sampled(task: Task, size: int) -> bool:
    """Whether the graph is large enough for a sample of `size` nodes to pay."""
    return 0 < _LARGE * size <= task.sizes.nodes


def sample_of(task: Task, size: int, seed: int) -> Task | None:
    """A search's task of at most `size` nodes, or None if it takes the graph whole."""
    if not is_sampled(task, size):
        return None
    folds = task.folds[: math.ceil(2 * VALIDATION_NODES / len(task.folds[0].val.nodes))]
    nodes, sample = draw_sample(replace(task, folds=folds), size, seed)
    has_positions = task.sizes.nodes <= MOST_TIED_NODES
    return replace(sample, whole_positions=task.positions[nodes] if has_positions else None)


def draw_sample(
    task: Task, size: int, seed: int, tested: Sequence[np.ndarray] = ()
) -> tuple[np.ndarray, Task]:
    """Up to `size` nodes, and the task among them.

    Args:
        tested: Nodes outside the folds that are to be scored, and so drawn as the folds' are.
    """
    random = np.random.default_rng(seed)
    parts = [part for fold in task.folds for part in (fold.train, fold.val)]
    labelled = np.unique(np.concatenate([*(part.nodes for part in parts), *tested]))
    share = int(_SEED_SHARE * size)
    each = int(np.clip(share / 2 / task.num_classes / len(parts), 1, _PER_CLASS))
    seeds = [labelled[Cells(task.adjacency, random).draw(labelled, share, random)]]
    seeds += [_of_each_class(part, seeds[0], each, random) for part in parts]
    nodes, (adjacency, *relations), _ = Subgraph.around(
        task, np.unique(np.concatenate(seeds)), size, random
    )
    places = np.full(task.sizes.nodes, -1)
    places[nodes] = np.arange(len(nodes))

    def within(part: Labelled) -> Labelled:
        kept = places[part.nodes] >= 0
        return Labelled(places[part.nodes[kept]], part.labels[kept])

    return nodes, replace(
        task,
        features=task.features[nodes],
        adjacency=adjacency,
        relations=dict(zip(task.relations, relations, strict=True)),
        folds=tuple(Fold(within(fold.train), within(fold.val)) for fold in task.folds),
    )


def _of_each_class(
    part: Labelled, drawn: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """`count` nodes of each class, or all that it has. Those that are `drawn` anyway come first."""
    order = np.lexsort((random.random(len(part.nodes)), ~np.isin(part.nodes, drawn), part.labels))
    labels = part.labels[order]
    return part.nodes[order[np.arange(len(order)) - np.searchsorted(labels, labels) < count]]
