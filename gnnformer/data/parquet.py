"""Parquet tables."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gnnformer.data.limits import MAX_BYTES, MAX_COLUMNS, check_limit
from gnnformer.data.table import Column, Table, distinct_names, is_numeric, tidy
from gnnformer.errors import InputError


def read_parquet(path: Path, max_rows: int) -> Table:
    try:
        with pq.ParquetFile(path) as file:
            about = file.metadata
            groups = map(about.row_group, range(about.num_row_groups))
            check_limit(path, about.num_rows, max_rows, "rows")
            check_limit(path, about.num_columns, MAX_COLUMNS, "columns")
            check_limit(path, sum(group.total_byte_size for group in groups), MAX_BYTES, "bytes")
            table = file.read()
        columns = dict(
            zip(distinct_names(table.column_names), map(_plain, table.columns), strict=True)
        )
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{path} is cut short or damaged ({error}). Copy or save it again."
        ) from None
    return Table(where=str(path), columns=columns, places=np.arange(len(table)) + 1, unit="row")


def _plain(cells: Column) -> Column:
    """Reduce Arrow's types to numbers, lists and text."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if is_numeric(cells):
        return cells
    if isinstance(cells.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return cells.cast(pa.list_(cells.type.value_type))
    try:
        return tidy(cells.cast(pa.string()))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # structs, maps and raw bytes
        texts = [None if v is None else json.dumps(v, default=repr) for v in cells.to_pylist()]
        return pa.chunked_array([texts], pa.string())
