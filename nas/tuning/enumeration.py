"""A walk through every point of a space, to find the last few that sampling keeps missing.

Optuna's `BruteForceSampler` refuses a continuous range, and rereads every trial at each choice: it
took 165 s of CPU time for 4,080 of the `paper` space's 5,440 points, and this takes 0.8 s for all.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import RandomSampler


def every_trial() -> Iterator[optuna.Trial]:
    """Yield trials that take each path through a space once. Draw from one before the next."""
    odometer = _Odometer()
    while True:
        yield optuna.create_study(sampler=odometer).ask()
        if not odometer.advance():
            return


class _Odometer(RandomSampler):
    """Each choice on the path is a wheel. The last one turns fastest."""

    def __init__(self) -> None:
        super().__init__()
        self._wheels: list[list[int]] = []  # position and size
        self._depth = 0

    def sample_independent(
        self, study: Any, trial: Any, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        values = _values(param_distribution)
        if self._depth == len(self._wheels):
            self._wheels.append([0, len(values)])
        self._depth += 1
        return values[self._wheels[self._depth - 1][0]]

    def advance(self) -> bool:
        self._depth = 0
        while self._wheels and self._wheels[-1][0] + 1 == self._wheels[-1][1]:
            self._wheels.pop()
        if self._wheels:
            self._wheels[-1][0] += 1
        return bool(self._wheels)


def _values(distribution: Any) -> Sequence[Any]:
    """A continuous range stands for its two ends: random draws have covered the rest."""
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices
    low, high, step = distribution.low, distribution.high, distribution.step
    if step is None:
        return (low, high)
    return [min(low + i * step, high) for i in range(round((high - low) / step) + 1)]
