"""Averaging stored models, and turning their probabilities into classes."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property, reduce
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from gnnformer.metrics import METRICS
from nas.folder.models import read_outputs
from nas.folder.nodes import NO_LABEL, TEST, VALIDATION, Nodes
from nas.folder.store import Store

Outputs = Float[Tensor, "nodes classes"]  # log-probabilities


def average(outputs: Iterable[Tensor]) -> Outputs:
    """The mean of probabilities, in logarithms."""
    return reduce(torch.logaddexp, outputs).log_softmax(-1)


class Ensemble:
    """For each split, the average of some models that were trained on that split.

    Under `sealed`, no split has seen a test node, so all of them may predict it. Under `given`,
    one split's test nodes train another, so splits share only the unlabelled nodes.
    """

    def __init__(self, store: Store, nodes: Nodes, files: list[list[Path]]) -> None:
        self.files, self.nodes, self._manifest = files, nodes, store.manifest
        self.sealed = store.manifest.protocol == "sealed"

    @classmethod
    def of_finalists(cls, store: Store, nodes: Nodes, single: bool = False) -> "Ensemble":
        """Each split's best finalists, or the best candidate alone."""
        best = store.finalists[0]
        files = [
            [
                store.model_path(each.key, split)
                for each in ([best] if single else store.ensemble(split))
            ]
            for split in range(len(best.splits))
        ]
        return cls(store, nodes, files)

    @cached_property
    def outputs(self) -> list[Tensor]:
        """Each split's outputs on the graph that it trained on."""
        return self.run(read_outputs)

    def run(self, model: Callable[[Path], Tensor]) -> list[Tensor]:
        return [average(map(model, files)) for files in self.files]

    def combine(self, outputs: list[Tensor], roles: np.ndarray, split: int) -> Outputs:
        """Use `split`'s outputs, and every split's for the nodes that all of them held out."""
        shared = torch.from_numpy((roles == NO_LABEL) | ((roles == TEST) & self.sealed))
        return average(outputs).where(shared[:, None], outputs[split])

    def threshold(self, split: int) -> float | None:
        """For two classes: the positive probability that best divides the validation nodes."""
        manifest = self._manifest
        if len(manifest.classes) != 2 or manifest.kind == "refit":
            return manifest.threshold
        return self._sealed_threshold if self.sealed else self._threshold([split])

    @cached_property
    def _sealed_threshold(self) -> float:
        return self._threshold(range(len(self.files)))

    def _threshold(self, splits: Iterable[int]) -> float:
        rows = {split: np.flatnonzero(self.nodes.roles[split] == VALIDATION) for split in splits}
        outputs = torch.cat([self.outputs[split][nodes] for split, nodes in rows.items()])
        labels = torch.from_numpy(self.nodes.labels[np.concatenate(list(rows.values()))])
        # Accuracy would let a rare class vanish, so it is used only where the user asked for it.
        metric = METRICS["accuracy" if self._manifest.metric == "accuracy" else "macro-f1"]
        ones = torch.ones(len(labels))
        # Nearest to a half first, since the first of equal scores wins.
        percents = sorted(range(1, 100), key=lambda percent: abs(percent - 50))
        return (
            max(percents, key=lambda p: float(metric(self.tilt(outputs, p / 100), labels, ones, 1)))
            / 100
        )

    def tilt(self, outputs: Tensor, threshold: float | None) -> Tensor:
        """Shift the outputs so that the larger one follows the threshold."""
        if threshold is None:
            return outputs
        shift = torch.zeros(2)
        shift[self._manifest.positive] = math.log((1 - threshold) / threshold)
        return outputs + shift
