"""What a sweep over public graphs found, and what it lets one expect of another graph.

`known_graphs.csv` is that sweep's `graphs.csv`. `make known-graphs` makes it again.
"""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

MEASURES = {
    "adjusted_homophily": "adjusted homophily",
    "label_informativeness": "label informativeness",
    "two_hop_homophily": "two-hop homophily",
    "probe_gain": "probe gain",
}
NEAREST = 5  # graphs whose median gain is the guess
HELPS = 1  # points that P must gain


class Advice(NamedTuple):
    """Whether P is likely to help a graph.

    Attributes:
        helps: None where the method does no better than always giving the commonest answer.
        nearest: The known graphs that are nearest in `measure`, by their places.
        right: On how many known graphs it is right when their source is left out.
        commonest: On how many the commonest answer is right.
    """

    helps: bool | None
    measure: str
    nearest: list[int]
    right: int
    commonest: int


@dataclass(frozen=True, eq=False)
class KnownGraphs:
    """Each graph's measures, and the points that P `gains` on it."""

    names: np.ndarray
    sources: np.ndarray
    measures: dict[str, np.ndarray]
    gains: np.ndarray

    @classmethod
    def of(cls, columns: Any) -> "KnownGraphs":
        """From the columns of a `graphs.csv`."""
        names, sources = (np.array(columns[name], str) for name in ("graph", "source"))
        measures = {name: np.array(columns[name], float) for name in MEASURES}
        return cls(names, sources, measures, np.array(columns["gain_p"], float))

    def advise(self, facts: Mapping[str, Any]) -> Advice:
        """`facts` holds the graph's measures."""
        measure, helped = self._best_measure(np.ones(len(self.names), bool)), self.gains >= HELPS
        right = 0
        for source in np.unique(self.sources):  # which has no say in the choice of measure either
            own = self.sources == source
            guesses = left_out_guesses(
                self.measures[self._best_measure(~own)], self.gains, self.sources
            )
            right += int(((guesses >= HELPS) == helped)[own].sum())
        commonest = int(max(helped.sum(), (~helped).sum()))
        nearest = _nearest(self.measures[measure], facts[measure])
        helps = bool(np.median(self.gains[nearest]) >= HELPS) if right > commonest else None
        return Advice(helps, measure, nearest.tolist(), right, commonest)

    def _best_measure(self, rows: np.ndarray) -> str:
        gains, sources = self.gains[rows], self.sources[rows]
        _, places, sizes = np.unique(sources, return_inverse=True, return_counts=True)

        def error(measure: str) -> float:
            guesses = left_out_guesses(self.measures[measure][rows], gains, sources)
            return float((abs(guesses - gains) / sizes[places]).sum())

        return min(self.measures, key=error)


@cache
def known_graphs() -> KnownGraphs:
    rows = csv.reader(files(__package__).joinpath("known_graphs.csv").read_text().splitlines())
    return KnownGraphs.of({name: cells for name, *cells in zip(*rows, strict=True)})


def left_out_guesses(
    values: np.ndarray | None, gains: np.ndarray, sources: np.ndarray
) -> np.ndarray:
    """Guess each graph's gain from other sources': the nearest in `values`, or else all."""
    guesses = np.empty(len(gains))
    for source in np.unique(sources):
        own = sources == source
        chosen = slice(None) if values is None else _nearest(values[~own], values[own, None])
        guesses[own] = np.median(gains[~own][chosen], -1)
    return guesses


def _nearest(values: np.ndarray, to: Any) -> np.ndarray:
    return np.argsort(abs(values - to), kind="stable")[..., :NEAREST]
