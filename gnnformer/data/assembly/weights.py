"""A column of edge weights."""

import dataclasses
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gnnformer.data.features.cells import GAP_MARKS, Spelling, find_spelling, parse_numbers
from gnnformer.data.source import GraphSource
from gnnformer.data.table import Table, values
from gnnformer.data.targets.classes import as_number
from gnnformer.errors import InputError


def read_weights(edges: Table, name: str, source: GraphSource, notes: list[str]) -> NDArray[Any]:
    only = dataclasses.replace(edges, columns={name: edges.columns[name]})
    weights = parse_numbers(edges, name, find_spelling(only, Spelling(decimal=source.decimal)))
    cells = edges.columns[name]
    filled = cells.is_valid().to_numpy()
    if weights is None:
        weights = pa.array(map(as_number, values(edges.text(name).fill_null(""))), pa.float64())
        weights = weights.to_numpy(zero_copy_only=False)
    for row in np.flatnonzero(filled & ~(weights >= 0)).tolist():
        if str(cells[row].as_py()).casefold() not in GAP_MARKS:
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
