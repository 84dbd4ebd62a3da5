"""Training every stack up to a depth on each graph, with the topology term off and on."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from gnnformer.config import BLOCKS, Candidate
from gnnformer.data.load import load_graph
from gnnformer.data.synthetic import synthetic_graph
from gnnformer.errors import InputError
from gnnformer.nn.layout import count_multiply_adds, training_bytes
from nas.execution.job import Job
from nas.experiments.datasets import Dataset
from nas.experiments.experiment import Experiment
from nas.experiments.trends.settings import SMALL_NODES, TrendSettings
from nas.storage.manifest import GraphSummary
from nas.storage.records import ExperimentResult

# The paper's recipe, with half its patience and half its validations.
RECIPE = Candidate.of(blocks="TP", patience=50, validate_every=2)
COLUMNS = ["graph", "adjusted_homophily", "blocks", "topology", "split", "val", "test"]
COLUMNS += ["label_informativeness", "edge_homophily", "metric", "protocol", "generator_seed"]

_MOST_WITHIN = 0.96  # of edges within a class; at 1, each class would be a graph of its own
_JOB_ROWS = {"cpu": 20_000, "cuda": 2_000_000}  # nodes times members, so jobs take about as long


class Trends(Experiment[TrendSettings]):
    kind = "trends"
    movable = frozenset({"datasets", "data_dir"})

    @classmethod
    def load(cls, settings: TrendSettings) -> list[Dataset]:
        datasets = list(_generated(settings) if settings.synthetic else _real(settings))
        for summary in (dataset.summary for dataset in datasets):
            if summary.facts["adjusted_homophily"] is None:
                raise InputError(
                    f"{summary.name} has no homophily to plot: no edge joins two labelled nodes, "
                    "or all such edges lie in one class. Leave it out."
                )
        return datasets

    def progress(self) -> tuple[int, int]:
        total = sum(2 * len(self._stacks(summary)) for summary in self.store.manifest.graphs)
        return len(self.results), total

    def share_done(self) -> float:
        """A model's cost follows its graph's size."""
        done, total, counts = 0.0, 0.0, Counter(label.split()[0] for label in self.results)
        for number, dataset in enumerate(self.datasets):
            cost = dataset.summary.num_splits * count_multiply_adds(
                RECIPE.architecture, dataset.task.sizes
            )
            done += cost * counts[str(number)]
            total += cost * 2 * len(self._stacks(dataset.summary))
        return done / total

    def jobs(self) -> Iterator[Job | None]:
        for number, dataset in enumerate(self.datasets):
            missing = {}
            for at, (label, model) in enumerate(self._models(number).items()):
                if label in self.results:
                    continue
                name = f"graph{number:03d}-{at:03d}"
                if training_bytes(model.architecture, dataset.task.sizes) > self.allocation.memory:
                    self.add(
                        name, [ExperimentResult(key=label, state="failed", failure="out of memory")]
                    )
                else:
                    missing[name] = (label, model)
            names, splits = list(missing), dataset.summary.num_splits
            size = max(1, _JOB_ROWS[self.allocation.device] // (dataset.graph.num_nodes * splits))
            for first in range(0, len(names), size):
                models = dict(missing[name] for name in names[first : first + size])
                seed = self.settings.seed + (dataset.summary.generator_seed or 0)
                yield self.job(names[first], models, splits, task=number, seed=seed, keep="outputs")
        while not self.complete:
            yield None

    def table(self) -> pd.DataFrame:
        """A row per graph, architecture and split. A graph that is not finished is left out."""
        rows = []
        for number, summary in enumerate(self.store.manifest.graphs):
            models = self._models(number)
            if not models.keys() <= self.results.keys():
                continue
            about = {"graph": summary.name, **summary.facts, **dict(summary)}
            for (label, model), split in product(models.items(), range(summary.num_splits)):
                score, shape = self.results[label], model.architecture
                row = {"blocks": shape.name, "topology": shape.topology, "split": split}
                if not score.failure:
                    row |= {"val": score.splits[split].val, "test": score.test[split]}
                rows.append(about | row)
        numbers = {"val": float, "test": float, "generator_seed": "Int64", "topology": bool}
        return pd.DataFrame(rows, columns=COLUMNS).astype(numbers)

    def _stacks(self, summary: GraphSummary) -> list[tuple[str, ...]]:
        small = not self.settings.synthetic and (summary.facts["nodes"] or 0) < SMALL_NODES
        depths = range(1, (self.settings.max_depth or (3 if small else 2)) + 1)
        return [stack for depth in depths for stack in product(BLOCKS, repeat=depth)]

    def _models(self, number: int) -> dict[str, Candidate]:
        recipe = RECIPE.replace(max_epochs=self.settings.max_epochs or RECIPE.training.max_epochs)
        return {
            f"{number} {'-'.join(stack)} {topology}": recipe.replace(
                blocks=stack, topology=topology
            )
            for stack in self._stacks(self.store.manifest.graphs[number])
            for topology in (False, True)
        }


def _real(settings: TrendSettings) -> Iterator[Dataset]:
    """A graph that is named twice counts once, or it would pass for independent evidence."""
    seen: dict[str, Dataset] = {}
    for source in settings.sources:
        graph = load_graph(source)
        if graph.name in seen:  # two files of one name
            graph = replace(graph, name=str(source.dataset))
        dataset = Dataset.of(graph, settings, 3 if graph.num_nodes < SMALL_NODES else 2)
        if all(dataset.summary.fingerprint != each.summary.fingerprint for each in seen.values()):
            seen[graph.name] = dataset
            yield dataset


def _generated(settings: TrendSettings) -> Iterator[Dataset]:
    """One seed's graphs share labels, features and splits, and differ in their edges alone."""
    seeds = range(settings.seed, settings.seed + settings.seeds)
    for seed, within in product(seeds, np.linspace(0, _MOST_WITHIN, settings.steps).tolist()):
        graph = synthetic_graph(
            nodes=settings.num_nodes,
            classes=settings.classes,
            degree=settings.degree,
            signal=settings.signal,
            homophily=within,
            seed=seed,
        )
        graph = replace(graph, name=f"synthetic-{within:.3f}-seed{seed}")
        yield Dataset.of(graph, settings, 1, seed)
