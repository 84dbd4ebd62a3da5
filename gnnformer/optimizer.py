"""Adam for a pack: one fused update for each run of members that share a recipe."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import groupby

import torch
from torch import Tensor

from gnnformer.config import Training
from gnnformer.members import Members
from gnnformer.stacked import Weights


class PackAdam:
    """Updates `weights`, both moments and, if given, the moving `averages`, all in place.

    It calls Adam's kernel itself, because building a `torch.optim.Optimizer` imports the compiler,
    which costs each worker seconds.
    """

    def __init__(
        self,
        members: Members,
        recipes: Sequence[Training],
        steps: int,
        weights: Weights,
        moments: tuple[Weights, Weights],
        averages: Weights | None,
    ) -> None:
        self._steps = steps
        self._counter = torch.tensor(float(steps), device=weights["embed.bias"].device)
        self._groups = []
        for recipe, run in groupby(range(len(recipes)), recipes.__getitem__):
            first, *others = run
            spans = {}
            for name in weights:
                owners = members.having(name).positions
                start, stop = (bisect_left(owners, at) for at in (first, first + len(others) + 1))
                if start < stop:
                    spans[name] = slice(start, stop)
            tensors = [
                [whole[name].detach()[span] for name, span in spans.items()] if whole else []
                for whole in (weights, *moments, averages)
            ]
            self._groups.append((recipe, spans, tensors))

    def step(self, gradients: dict[str, Tensor]) -> None:
        self._steps += 1
        self._counter.fill_(self._steps)
        for recipe, spans, (weights, means, squares, averages) in self._groups:
            own = [gradients[name].contiguous() for name in spans]
            if len(self._groups) > 1:
                own = [whole[span] for whole, span in zip(own, spans.values(), strict=True)]
            if recipe.l2 and recipe.weight_decay:  # the fused update applies just one of the two
                own = list(torch._foreach_add(own, weights, alpha=recipe.l2))
            update = torch._fused_adamw_ if recipe.weight_decay else torch._fused_adam_
            update(
                weights,
                own,
                means,
                squares,
                [],
                [self._counter] * len(weights),
                lr=recipe.lr,
                weight_decay=recipe.weight_decay or recipe.l2,
                beta1=0.9,
                beta2=0.999,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )
            if averages:
                # Corrected as Adam's moments are, so that the random start has no weight.
                share = (1 - recipe.averaging) / (1 - recipe.averaging**self._steps)
                torch._foreach_lerp_(averages, weights, share)
