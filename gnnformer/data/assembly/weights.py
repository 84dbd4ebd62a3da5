"""A column of edge weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gnnformer.data.features.cells import read_numbers, without_gaps
from gnnformer.data.features.kinds import find_kind
from gnnformer.data.features.spellings import Dialect
from gnnformer.data.source import GraphSource
from gnnformer.data.table import Table, as_text, mask
from gnnformer.errors import InputError


def read_weights(edges: Table, name: str, source: GraphSource, notes: list[str]) -> NDArray[Any]:
    """Read the weights as any column of numbers or booleans is read, but refuse an odd cell."""
    cells = edges.columns[name]
    spelling = Dialect(edges.only(name), source).find(name, find_kind(name, cells, kept=True))
    weights = read_numbers(edges, name, spelling)
    unread = np.flatnonzero(~(weights >= 0))
    for row in unread[mask(without_gaps(as_text(cells.take(unread))).is_valid())][:1].tolist():
        raise InputError(
            f"{edges.at(row, name)}: {cells[row].as_py()!r} is not a weight. "
            "Write a number of 0 or more, or leave out --weight."
        )
    if len(weights) and np.isnan(weights).all():
        raise InputError(f"{edges.where}: {name!r} is empty for every edge. Check --weight.")
    if gaps := int(np.isnan(weights).sum()):
        notes.append(f"{gaps:,} edge(s) without a weight have weight 1.")
    if zeros := int((weights == 0).sum()):
        notes.append(f"Dropped {zeros:,} edge(s) of weight 0.")
    return np.nan_to_num(weights, nan=1)
