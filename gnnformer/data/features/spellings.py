"""Choosing each column's decimal mark and date order, and keeping to them in a later table.

A run stores the values of a few nodes in each measured column, its *probes*. In a later table, the
spelling that gives those nodes those values is the right one, whatever new cells suggest.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gnnformer.data.features.cells import (
    Spelling,
    Votes,
    are_booleans,
    decimal_votes,
    filled_sample,
    read_numbers,
    text_sample,
)
from gnnformer.data.features.dates import find_first_year, order_votes, read_dates
from gnnformer.data.features.kinds import Fit
from gnnformer.data.features.scales import Scale, is_boolean
from gnnformer.data.source import GraphSource
from gnnformer.data.table import Column, Table

_PROBES, _PROBED_ROWS, _VOTERS = 16, 20_000, 2000


@dataclasses.dataclass(frozen=True)
class _Question:
    """A field of `Spelling` that a kind's cells may leave open."""

    field: str
    votes: Callable[[Column], Votes]
    read: Callable[[Table, str, Spelling], NDArray[np.float64]]


_QUESTIONS = {
    "number": _Question("decimal", decimal_votes, read_numbers),
    "date": _Question("date_order", order_votes, read_dates),
}


class Dialect:
    """How a table is spelled.

    Attributes:
        chosen: What the user's options say.
        stored: The `usual` spelling of the table that a run was trained on.
        usual: For a column that does not settle the matter itself.
    """

    def __init__(self, table: Table, source: GraphSource, stored: Spelling | None = None) -> None:
        self.table, self.stored, some = table, stored or Spelling(), text_sample(table)
        self.chosen = Spelling(decimal=source.decimal, date_order=source.date_order)
        # Those who separate cells by semicolons often write a decimal comma.
        decimal = self.stored.decimal or (None if table.separator == ";" else "point")
        self.usual = Spelling(
            decimal=decimal_votes(some).winner(source.decimal) or decimal,
            date_order=order_votes(some).winner(source.date_order) or self.stored.date_order,
        )

    def find(self, name: str, kind: str) -> Spelling:
        """Spell a column of `kind` as its own cells show, and else as the table does."""
        spelling = dataclasses.replace(self.usual, booleans=kind == "boolean")
        cells, question = self.table.columns[name], _QUESTIONS.get(kind)
        if question is None or not pa.types.is_string(cells.type):
            return spelling
        if kind == "date":
            spelling = dataclasses.replace(spelling, first_year=find_first_year(name, cells))
        votes = question.votes(filled_sample(cells, _VOTERS))
        answer = votes.winner(getattr(self.chosen, question.field))
        return _answered(spelling, question, answer)

    def recall(self, name: str, entry: Fit, rows: Mapping[str, int]) -> Spelling:
        """Spell a column as `entry` has it, unless it was saved whole in another way.

        Args:
            rows: Where the probed nodes are in the table.
        """
        cells, question = self.table.columns[name], _QUESTIONS.get(entry["kind"])
        if question is None or not pa.types.is_string(cells.type):
            return self.usual
        stored, scale = Spelling(**entry["spelling"]), entry["scales"][0]
        some = filled_sample(cells, _VOTERS)
        if (scale is None or is_boolean(scale)) and 2 * are_booleans(some).sum() > len(some):
            stored = dataclasses.replace(stored, booleans=True)  # 0 and 1, now written as words
        if entry["kind"] == "date" and stored.first_year is None and entry["probes"]:
            middle = 1970 + np.median([*entry["probes"].values()]) / 365.2425
            stored = dataclasses.replace(stored, first_year=int(middle) - 50)

        votes = question.votes(some)
        probes = {rows[id_]: value for id_, value in entry["probes"].items() if id_ in rows}
        probed = self.table.only(name).take(np.array([*probes], np.int64))

        def hits(answer: str) -> int:
            read = question.read(probed, name, _answered(stored, question, answer))
            return int(np.isclose(read, [*probes.values()], rtol=1e-6, atol=0).sum())

        if len(set(map(hits, votes.clear))) > 1:
            return _answered(stored, question, max(votes.clear, key=hits))
        chosen, before = (getattr(each, question.field) for each in (self.chosen, self.stored))
        own = getattr(stored, question.field)
        # An option that the run was made with already had its say in `own`.
        answer = votes.winner(chosen if chosen not in (None, before) else own or chosen)
        return _answered(stored, question, answer or getattr(self.usual, question.field))


def choose_probes(
    numbers: NDArray[np.float64], scale: Scale | None, ids: NDArray[Any]
) -> dict[str, float]:
    """Some nodes' values by id, from the smallest to the largest. A zero or a 1 shows no unit."""
    if scale is None or is_boolean(scale):
        return {}
    rows = np.arange(0, len(numbers), 1 + len(numbers) // _PROBED_ROWS)
    rows = rows[np.abs(numbers[rows]) > 0]
    rows = rows[np.argsort(numbers[rows])]
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _PROBES)).astype(int)]
    return dict(zip(ids[rows].tolist(), numbers[rows].tolist(), strict=True))


def _answered(spelling: Spelling, question: _Question, answer: Any) -> Spelling:
    return dataclasses.replace(spelling, **{question.field: answer}) if answer else spelling
