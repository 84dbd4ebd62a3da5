"""From a table's columns to a feature matrix, and the plain record of how.

A column's entry in the record has its `name`, its `kind`, its `width` in features, and whatever
its kind fitted.
"""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from gnnformer.data.arrays import SPARSE_BELOW
from gnnformer.data.cells import Spelling, without_gaps
from gnnformer.data.kinds import KINDS, Block, Fit
from gnnformer.data.table import Table, is_numeric, listed, mask, sample, share
from gnnformer.data.threads import map_threads
from gnnformer.errors import InputError
from gnnformer.graph import Features

IDENTIFIER, CONSTANT = "identifier", "constant"
_SLAB = 8192  # nodes

# Numbers under these names are codes: their size means nothing.
_CODE = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|zip|(zip|post)?code)(:\w+)?$)|[a-z](Id|ID|Code)$")


def fit_columns(
    table: Table, names: list[str], keep: Collection[str], spelling: Spelling, notes: list[str]
) -> tuple[list[Fit], list[Block], dict[str, str]]:
    """Encode columns. Return their entries, their features, and why any were left out."""

    def fit_column(name: str) -> tuple[Fit, Block, list[str]] | str:
        kind, parsed = _classify(table, name, spelling, name in keep)
        if name not in keep and _is_identifier(kind, parsed):
            return IDENTIFIER
        fit = KINDS[kind].fit(parsed)
        block = _slim(KINDS[kind].encode(parsed, fit))
        if not block.shape[0] or (kind == "category" and len(parsed.unique()) == 1):
            return IDENTIFIER if kind == "text" else CONSTANT
        entry = {"name": name, "kind": kind, "width": block.shape[0], **fit}
        return entry, block, _strays(table, name, parsed)

    results = dict(zip(names, map_threads(fit_column, names, len(table)), strict=True))
    left_out = {name: result for name, result in results.items() if isinstance(result, str)}
    fitted = [result for result in results.values() if not isinstance(result, str)]
    _note_strays([stray for *_, strays in fitted for stray in strays], notes)
    return [entry for entry, *_ in fitted], [block for _, block, _ in fitted], left_out


def apply_columns(
    table: Table, entries: list[Fit], spelling: Spelling, notes: list[str]
) -> list[Block]:
    """Encode columns as `fit_columns` once did."""
    names = [entry["name"] for entry in entries]
    # A stored name that is a number is a position only in a table without a header.
    found = [n if n in table.columns else None if n.isdigit() else table.lookup(n) for n in names]
    if missing := [name for name, here in zip(names, found, strict=True) if here is None]:
        raise InputError(
            f"{table.where} lacks the column(s) {listed(missing)}, which the run was trained on. "
            "Give a table with the same columns; cells may be empty."
        )
    blocks, strays = [], []
    for entry, name in zip(entries, filter(None, found), strict=True):
        kind, cells = KINDS[entry["kind"]], table.columns[name]
        if "scales" in entry and _is_blank(table, name):
            parsed = np.full((len(entry["scales"]), len(cells)), np.nan)
        else:
            parsed = kind.parse(table, name, spelling)
        if parsed is None or ("scales" in entry and len(parsed) != len(entry["scales"])):
            raise InputError(
                f"{table.where}, column {name!r}: the run was trained on a {entry['kind']} in each "
                f"cell, and found {listed(sample(cells).unique()[:3].to_pylist())} instead."
            )
        blocks.append(_slim(kind.encode(parsed, entry)))
        strays += _strays(table, name, parsed)
    _note_strays(strays, notes)
    return blocks


def join_blocks(blocks: list[Block]) -> Features:
    """Join blocks into a matrix with a row per node, emptying the list to save memory."""
    nodes, width = blocks[0].shape[1], sum(block.shape[0] for block in blocks)
    if sum(map(_count_filled, blocks)) < SPARSE_BELOW * nodes * width:
        rows = [sparse.csr_array(blocks.pop(0), dtype=np.float32) for _ in range(len(blocks))]
        stacked = sparse.vstack(rows, format="csr")
        return sparse.csr_array(stacked.T)
    dense = np.empty((nodes, width), np.float32)
    # CSC, since a slice of nodes is one of columns.
    parts = [block.tocsc() if sparse.issparse(block) else block for block in blocks]
    blocks.clear()

    def fill(start: int) -> None:  # a slab that fits the cache transposes several times faster
        slabs = (part[:, start : start + _SLAB] for part in parts)
        slab = np.concatenate([s.toarray() if sparse.issparse(s) else s for s in slabs])
        dense[start : start + _SLAB] = slab.T

    map_threads(fill, range(0, nodes, _SLAB), nodes)
    return dense


def _slim(block: Block) -> Block:
    """Hold a mostly zero block sparsely, so that a wide table never exists as a dense matrix."""
    if sparse.issparse(block) or block.dtype == bool or block.size < 10_000:
        return block
    return sparse.csr_array(block) if _count_filled(block) < SPARSE_BELOW * block.size else block


def _count_filled(block: Block) -> int:
    # NumPy counts booleans far faster than floats.
    return int(block.nnz if sparse.issparse(block) else np.count_nonzero(np.asarray(block, bool)))


def _is_blank(table: Table, name: str) -> bool:
    cells = table.columns[name]
    if pa.types.is_string(cells.type) and without_gaps(sample(cells)).drop_null().length() == 0:
        cells = without_gaps(cells)
    return cells.null_count == len(cells)


def _classify(table: Table, name: str, spelling: Spelling, kept: bool) -> tuple[str, Any]:
    cells = table.columns[name]
    is_code = False
    if pa.types.is_string(cells.type) or (is_numeric(cells) and _CODE.search(name)):
        some = sample(cells).cast(pa.string())
        named = bool(_CODE.search(name)) and not kept
        is_code = share(some, r"^\d+$") > 0.9 and (named or share(some, r"^0\d{3}") > 0)
    for label, kind in KINDS.items():
        if is_code and label != "category":
            continue
        parsed = kind.parse(table, name, spelling)
        if parsed is not None and kind.suits(parsed):
            return label, parsed
    raise AssertionError("every column can be a category")


def _is_identifier(kind: str, parsed: Any) -> bool:
    if kind == "category":
        return pc.count_distinct(parsed).as_py() > max(1, 0.9 * pc.count(parsed).as_py())
    if kind != "number" or parsed.size < 10:
        return False
    # A row number, which gives the label away whenever the rows were sorted by it.
    numbers = parsed[0]
    return bool(np.ptp(numbers) == len(numbers) - 1 and (np.diff(np.sort(numbers)) == 1).all())


def _strays(table: Table, name: str, parsed: Any) -> list[str]:
    """Point at the first cell that holds something, yet was read as a gap."""
    cells = table.columns[name]
    if not isinstance(parsed, np.ndarray) or not pa.types.is_string(cells.type):
        return []
    rows = np.flatnonzero(np.isnan(parsed[0]))
    if len(rows) > cells.null_count:
        rows = rows[mask(without_gaps(cells.take(rows)).is_valid())]
        return [f"{cells[int(row)].as_py()[:40]!r} ({table.at(row, name)})" for row in rows[:1]]
    return []


def _note_strays(strays: list[str], notes: list[str]) -> None:
    if strays:
        notes.append(f"Unreadable cells in {len(strays)} column(s) count as gaps, as {strays[0]}.")
