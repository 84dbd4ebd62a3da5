"""A sheet of an Excel or OpenDocument workbook."""

import zipfile
from collections.abc import Set
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from gnnformer.data.limits import MAX_MARKUP_BYTES
from gnnformer.data.readers.files import check_unpacked
from gnnformer.data.readers.sheets import SAMPLE_ROWS, find_layout
from gnnformer.data.table import Table, listed, plain_name, tidy
from gnnformer.errors import InputError, unknown


def read_sheet(
    path: Path, sheet: str | None, usual_sheets: Set[str], names: Set[str], notes: list[str]
) -> Table:
    """Read `sheet`, or else the only one, the one with a usual name, or the one with a header.

    Args:
        usual_sheets: The plain names that the wanted sheet often has.
        names: The plain names that show a row to be the header.
    """
    sheets = {name: frame for name, frame in _read_sheets(path).items() if frame.size}
    if sheet is not None and sheet not in sheets:
        raise InputError(f"{path}: {unknown('sheet', sheet, sheets)}")
    if not sheets:
        raise InputError(f"{path} is empty. It needs a row for each node or edge.")
    wanted = [sheet] if sheet else [name for name in sheets if plain_name(name) in usual_sheets]
    read = {name: _table(path / name, sheets[name], names) for name in wanted or sheets}
    likely = [name for name, (table, _) in read.items() if table.headed] or list(read)
    if len(likely) > 1:
        raise InputError(
            f"{path} has the sheets {listed(likely)}. Name one, as in {path / likely[0]}."
        )
    table, its_notes = read[likely[0]]
    notes += its_notes
    if len(read) > 1:
        notes.append(f"Read the sheet {likely[0]!r} of {path.name}.")
    return table


def _read_sheets(path: Path) -> dict[str, pd.DataFrame]:
    """Every sheet's cells as text."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
            check_unpacked(path, path.stat().st_size, size, MAX_MARKUP_BYTES)
        sheets = pd.read_excel(
            path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is damaged, locked or not a workbook ({error}). Save it again."
        ) from None
    return {name: frame.map(lambda cell: str(cell).strip()) for name, frame in sheets.items()}


def _table(where: Path, frame: pd.DataFrame, names: Set[str]) -> tuple[Table, list[str]]:
    notes: list[str] = []
    frame = frame[(frame != "").any(axis=1)]
    layout = find_layout(str(where), frame[:SAMPLE_ROWS].to_numpy().tolist(), names, notes)
    frame = frame[layout.first :]
    body = [tidy(pa.chunked_array([frame[at].tolist()[1:]], pa.string())) for at in frame]
    return layout.table(body, np.asarray(frame.index) + 1, where=str(where), unit="row"), notes
