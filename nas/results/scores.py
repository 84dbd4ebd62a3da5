"""Test scores with their intervals. This is the only place where test labels are scored."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from gnnformer.metrics import METRICS
from nas.engine.controls import features_only
from nas.folder.nodes import TEST, TRAIN, VALIDATION, Nodes
from nas.folder.store import Store
from nas.results.ensemble import Ensemble, average

_RESAMPLES, _FEWEST_RESAMPLES, _MOST_DRAWS, _CHUNK = 1000, 200, 4_000_000, 8_000_000


class Scorer:
    def __init__(self, nodes: Nodes, metric: str, positive: int) -> None:
        self._nodes, self._metric, self._positive = nodes, METRICS[metric], positive

    def scores(self, outputs: Sequence[Tensor], role: int = TEST) -> Tensor:
        """Each split's score on its own nodes of one role."""
        return self._weighted(outputs, role, torch.ones(1, len(self._nodes.labels)))[:, 0]

    def interval(self, outputs: Sequence[Tensor], role: int = TEST) -> list[float] | None:
        """A 95 % bootstrap interval for the mean over splits."""
        return middle_95(self.resampled(outputs, role))

    def resampled(self, outputs: Sequence[Tensor], role: int = TEST) -> list[float]:
        """The mean over splits on each bootstrap sample. Every model meets the same samples.

        Nodes are resampled once for all splits, because splits that share nodes share their luck.
        """
        scored = np.flatnonzero((self._nodes.roles[: len(outputs)] == role).any(0))
        if not len(scored):
            return []
        resamples = int(np.clip(_MOST_DRAWS // len(scored), _FEWEST_RESAMPLES, _RESAMPLES))
        chunks = -(-resamples * len(self._nodes.labels) // _CHUNK)
        random, means = torch.Generator().manual_seed(0), []
        for size in map(len, torch.arange(resamples).chunk(chunks)):
            draws = torch.from_numpy(scored)[
                torch.randint(len(scored), (size, len(scored)), generator=random)
            ]
            counts = torch.zeros(size, len(self._nodes.labels))
            counts.scatter_add_(1, draws, torch.ones(draws.shape))
            means.append(self._weighted(outputs, role, counts).nanmean(0))
        return torch.cat(means).tolist()

    def test(self, outputs: Sequence[Tensor], pooled: Tensor | None = None) -> dict[str, Any]:
        """Score the splits' outputs. With `pooled`, score that, and take the spread from them."""
        each = self.scores(outputs)
        each = each[~each.isnan()]
        if not len(each):
            return {"test": None, "test_std": None, "test_interval": None}
        reported = outputs if pooled is None else [pooled]
        return {
            "test": float(self.scores(reported).nanmean()),
            "test_std": float(each.std(correction=0)),
            "test_interval": self.interval(reported),
        }

    def _weighted(self, outputs: Sequence[Tensor], role: int, counts: Tensor) -> Tensor:
        scores = []
        for output, roles in zip(outputs, self._nodes.roles, strict=False):
            rows = np.flatnonzero(roles == role)
            labels = torch.from_numpy(self._nodes.labels[rows])
            scores.append(
                self._metric(output[rows], labels, counts[:, rows].double(), self._positive)
            )
        return torch.stack(scores)


def middle_95(resampled: ArrayLike) -> list[float] | None:
    defined = np.asarray(resampled)[~np.isnan(resampled)]
    return np.quantile(defined, [0.025, 0.975]).tolist() if len(defined) else None


def score_run(store: Store, nodes: Nodes) -> dict[str, Any]:
    """The scores of `summary.json`."""
    scorer = Scorer(nodes, store.manifest.metric, store.manifest.positive)
    best = store.finalists[0]
    single = Ensemble.of_finalists(store, nodes, single=True).outputs
    ensemble = Ensemble.of_finalists(store, nodes)
    outputs = [ensemble.tilt(out, ensemble.threshold(s)) for s, out in enumerate(ensemble.outputs)]
    pooled = None
    if ensemble.sealed:
        pooled = ensemble.tilt(average(ensemble.outputs), ensemble.threshold(0))
    classes = store.manifest.classes
    shares = [
        torch.bincount(torch.from_numpy(nodes.labels[roles == TRAIN]), minlength=len(classes))
        for roles in nodes.roles[: len(single)]
    ]
    return {
        "best": {
            "blocks": best.candidate.architecture.name,
            "val": best.val,
            "state": best.state,
            "val_interval": scorer.interval(single, VALIDATION),
            **scorer.test(single),
        },
        "ensemble": {
            "members_per_split": max(map(len, ensemble.files)),
            "threshold": ensemble.threshold(0),
            **scorer.test(outputs, pooled),
        },
        "features_only": _features_only(store, nodes, scorer),
        "majority": scorer.test([each.float().expand_as(single[0]) for each in shares]),
        "classes": _per_class(outputs if pooled is None else [pooled], nodes, classes),
    }


def _features_only(store: Store, nodes: Nodes, scorer: Scorer) -> dict[str, Any] | None:
    name, candidate = features_only(store.finalists)
    searched = candidate.key == store.finalists[0].key
    recorded = store.batches[name].results if name in store.batches else ()
    result = store.finalists[0] if searched else next(iter(recorded), None)
    if result is None or not result.is_finalist:
        return None
    files = [[store.model_path(result.key, split, searched)] for split in range(len(result.splits))]
    return {
        "val": result.val,
        "state": result.state,
        **scorer.test(Ensemble(store, nodes, files).outputs),
    }


def _per_class(
    outputs: Sequence[Tensor], nodes: Nodes, classes: Sequence[str]
) -> list[dict[str, Any]]:
    """Precision and recall over the test predictions of all splits together."""
    tested = nodes.roles[: len(outputs)] == TEST
    truth = np.concatenate([nodes.labels[rows] for rows in tested])
    guess = np.concatenate(
        [o.argmax(1).numpy()[rows] for o, rows in zip(outputs, tested, strict=True)]
    )
    distinct, true, guessed, right = (
        np.bincount(each, minlength=len(classes)).tolist()
        for each in (nodes.labels[tested.any(0)], truth, guess, truth[truth == guess])
    )
    return [
        {
            "label": label,
            "test_nodes": distinct[i],
            "precision": right[i] / guessed[i] if guessed[i] else None,
            "recall": right[i] / true[i] if true[i] else None,
        }
        for i, label in enumerate(classes)
    ]
