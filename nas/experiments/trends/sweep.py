"""Training the same few dozen architectures on each graph, each with a few recipes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gnnformer.data.load import load_graph
from gnnformer.data.synthetic import synthetic_graph
from gnnformer.errors import InputError
from gnnformer.nn.layout import TYPICAL, training_bytes
from nas.execution.job import Job
from nas.experiments.datasets import Dataset
from nas.experiments.experiment import Experiment
from nas.experiments.trends.design import RECIPES, Variant, variants
from nas.experiments.trends.graphs import graph_source, source_of
from nas.experiments.trends.settings import TrendSettings, default_splits
from nas.storage.records import ExperimentResult

COLUMNS = ["graph", "adjusted_homophily", "blocks", "topology", "split", "val", "test"]
COLUMNS += ["label_informativeness", "edge_homophily", "metric", "protocol", "generator_seed"]
COLUMNS += ["propagation", "recipe", "source", "two_hop_homophily", "probe_gain"]
COLUMNS += ["nodes", "sampled", "num_splits"]

_MOST_WITHIN = 0.96  # of edges within a class; at 1, each class would be a graph of its own
_JOB_ROWS = {"cpu": 20_000, "cuda": 2_000_000}  # nodes times members, so jobs take about as long


class Trends(Experiment[TrendSettings]):
    kind = "trends"
    movable = frozenset({"datasets", "data_dir", "source"})

    @classmethod
    def load(cls, settings: TrendSettings) -> list[Dataset]:
        datasets = list(_generated(settings) if settings.synthetic else _real(settings))
        for summary in (dataset.summary for dataset in datasets):
            if summary.facts["adjusted_homophily"] is None:
                raise InputError(
                    f"{summary.name} has no homophily to plot: no edge joins two labelled nodes, "
                    "or all such edges lie in one class. Leave it out."
                )
        settings.require_graphs([dataset.summary.name for dataset in datasets])
        return [dataset.sampled(settings.sample_nodes, settings.seed) for dataset in datasets]

    def progress(self) -> tuple[int, int]:
        return len(self.results), sum(self._totals)

    def share_done(self) -> float:
        """A model's cost follows its graph's size."""
        counts = Counter(int(label.split()[0]) for label in self.results)
        costs = [len(task.folds) * training_bytes(TYPICAL, task.sizes) for task in self.tasks]
        done = sum(costs[number] * count for number, count in counts.items())
        return done / np.dot(costs, self._totals)

    def jobs(self) -> Iterator[Job | None]:
        for number, dataset in enumerate(self.datasets):
            missing, sizes = {}, dataset.task.sizes
            for at, (variant, recipe) in enumerate(product(self._variants(number), self._recipes)):
                if (label := variant.label(number, recipe)) in self.results:
                    continue
                name = f"graph{number:03d}-{at:03d}"
                model = variant.candidate(recipe, self.settings.max_epochs)
                if training_bytes(model.architecture, sizes) > self.allocation.memory:
                    self.add(
                        name, [ExperimentResult(key=label, state="failed", failure="out of memory")]
                    )
                else:
                    missing[name] = (label, model)
            names, splits = list(missing), dataset.summary.num_splits
            size = max(1, _JOB_ROWS[self.allocation.device] // (sizes.nodes * splits))
            for first in range(0, len(names), size):
                models = dict(missing[name] for name in names[first : first + size])
                seed = self.settings.seed + (dataset.summary.generator_seed or 0)
                yield self.job(names[first], models, splits, task=number, seed=seed, keep="outputs")
        while not self.complete:
            yield None

    def table(self) -> pd.DataFrame:
        """A row per graph, architecture and split. A graph that is not finished is left out."""
        rows, graphs = [], self.store.manifest.graphs
        self.settings.require_graphs([summary.name for summary in graphs])
        for number, summary in enumerate(graphs):
            own = self._variants(number)
            if any(v.label(number, r) not in self.results for v in own for r in self._recipes):
                continue
            seed = summary.generator_seed
            source = source_of(summary.name, self.settings.sources) if seed is None else str(seed)
            about = {"graph": summary.name, "source": source, **summary.facts, **dict(summary)}
            for variant, split in product(own, range(summary.num_splits)):
                row = variant._asdict() | {"split": split} | self._best(number, variant, split)
                rows.append(about | row)
        numbers = dict.fromkeys(("val", "test", "two_hop_homophily", "probe_gain"), float)
        kinds = numbers | {"generator_seed": "Int64", "topology": bool}
        return pd.DataFrame(rows, columns=COLUMNS).astype(kinds)

    def _best(self, number: int, variant: Variant, split: int) -> dict[str, Any]:
        """The scores of the recipe that validates best on this split, if any did not fail."""
        results = {name: self.results[variant.label(number, name)] for name in self._recipes}
        scores = {name: each.splits[split] for name, each in results.items() if not each.failure}
        if not scores:
            return {}
        best = max(scores, key=lambda name: (scores[name].val, -scores[name].loss))
        return {"recipe": best, "val": scores[best].val, "test": results[best].test[split]}

    @property
    def _recipes(self) -> Sequence[str]:
        return list(RECIPES)[: self.settings.recipes]

    @cached_property
    def _totals(self) -> list[int]:
        numbers = range(len(self.store.manifest.graphs))
        return [len(self._variants(number)) * len(self._recipes) for number in numbers]

    def _variants(self, number: int) -> list[Variant]:
        depth = self.store.manifest.graphs[number].max_depth or self.settings.max_depth
        return variants(depth, self.settings.propagations)


def _real(settings: TrendSettings) -> Iterator[Dataset]:
    """A graph that is named twice counts once, or it would pass for independent evidence."""
    seen: dict[str, Dataset] = {}
    for name in settings.datasets:
        graph = load_graph(source := graph_source(name, settings.data_dir, settings.label))
        graph = replace(graph, direction="")  # no model here reads it, so there is nothing to say
        if source.nodes:
            graph = replace(graph, name=Path(name).name)
        if graph.name in seen:  # two files of one name
            graph = replace(graph, name=name)
        dataset = Dataset.of(graph, settings, default_splits(graph.num_nodes))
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
