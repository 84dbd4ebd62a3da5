"""The kinds of column, and how each becomes features.

A kind parses a column, fits plain data to the parsed values, and encodes values with that data.
None of them sees a label.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from gnnformer.data.cells import Spelling, folded, parse_dates, parse_numbers, parse_vectors
from gnnformer.data.table import Column, Table, factorize, positions, sample, share, values

Fit: TypeAlias = dict[str, Any]
Block: TypeAlias = Any  # float32 or boolean features, dense or CSR, with a row per feature

MAX_CATEGORIES = 1000
MAX_WORDS = 2000
_FEW_CATEGORIES = 12  # so many booleans take no more room than a sparse entry
_MAX_DEVIATIONS = 10
_ENOUGH_ROWS = 100_000

# Scripts without spaces have a word, near enough, in each character.
_UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])"


@dataclasses.dataclass(frozen=True)
class Kind:
    """`parse` gives None for a column of another kind; `suits` can pass over one that it reads."""

    parse: Callable[[Table, str, Spelling], Any]
    fit: Callable[[Any], Fit]
    encode: Callable[[Any, Fit], Block]
    suits: Callable[[Column], bool] = lambda cells: True


def _parse_number(table: Table, name: str, spelling: Spelling) -> NDArray[np.float64] | None:
    numbers = parse_numbers(table, name, spelling)
    return None if numbers is None else numbers[None]


def _parse_date(table: Table, name: str, spelling: Spelling) -> NDArray[np.float64] | None:
    """The time itself, and its phase in the year, the week and the day."""
    days = parse_dates(table, name, spelling)
    if days is None:
        return None
    angles = 2 * np.pi * np.stack([days / 365.2425 % 1, days % 7 / 7, days % 1])
    return np.concatenate([days[None], np.sin(angles).round(6), np.cos(angles).round(6)])


def _signed_log(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.sign(numbers) * np.log1p(np.abs(numbers))


def _fit_scale(numbers: NDArray[np.float64]) -> Fit | None:
    """Standardise a measure, but keep the zeros of a boolean or a mostly zero one."""
    known = numbers[~np.isnan(numbers)]
    if not len(known) or known.min() == known.max():
        return None
    # A part of a long column measures it well enough, unless it misses all that varies.
    some = known[:: 1 + len(known) // _ENOUGH_ROWS]
    known = some if np.ptp(some) else known
    filled = known[known != 0]
    if (filled == 1).all():
        return {"log": False, "centre": 0.0, "scale": 1.0}
    mostly_zero = len(filled) < 0.2 * len(known)
    known = filled if mostly_zero else known
    # Without the logarithm, a few huge counts or prices would squash all the others together.
    squares = np.square(known - known.mean())
    log = bool(np.square(squares).mean() > 20 * squares.mean() ** 2)
    known = _signed_log(known) if log else known
    centre = 0.0 if mostly_zero else float(known.mean())
    scale = float(np.sqrt(np.square(known - centre).mean()))
    return {"log": log, "centre": centre, "scale": scale or 1.0}


def _fit_measures(measures: NDArray[np.float64]) -> Fit:
    gaps = np.isnan(measures).any(0)
    return {"scales": [*map(_fit_scale, measures)], "gaps": bool(gaps.any() and not gaps.all())}


def _encode_measures(measures: NDArray[np.float64], fit: Fit) -> Block:
    scaled = [(n, scale) for n, scale in zip(measures, fit["scales"], strict=True) if scale]
    block = np.empty((len(scaled) + fit["gaps"], measures.shape[1]), np.float32)
    for row, (numbers, scale) in zip(block, scaled, strict=False):
        centred = (_signed_log(numbers) if scale["log"] else numbers) - scale["centre"]
        centred /= scale["scale"]
        np.clip(centred, -_MAX_DEVIATIONS, _MAX_DEVIATIONS, out=row)
        row[np.isnan(row)] = 0
    if fit["gaps"]:
        block[-1] = np.isnan(measures).any(0)
    return block


def _parse_words(table: Table, name: str, spelling: Spelling) -> Column:
    return folded(table.text(name))


def _commonest(names: Any, counts: NDArray[Any], least: int, most: int) -> list[int]:
    """The positions of the commonest names, in an order that does not follow the rows'."""
    common = np.flatnonzero(counts >= least)
    by_name = common[pc.sort_indices(names.take(common)).to_numpy()]
    return by_name[np.argsort(-counts[by_name], kind="stable")[:most]].tolist()


def _fit_category(cells: Column) -> Fit:
    codes, names = factorize(cells)
    counts = np.bincount(codes[codes >= 0], minlength=len(names))
    # A value seen once teaches nothing, unless there are no others and the user insists.
    chosen = _commonest(names, counts, min(2, counts.max(initial=2)), MAX_CATEGORIES)
    return {"values": values(names.take(np.array(chosen, int)))}


def _indicators(rows: NDArray[Any], nodes: NDArray[Any], shape: tuple[int, int]) -> Block:
    known = rows >= 0
    at = rows[known].astype(np.int32), nodes[known].astype(np.int32)
    block = sparse.csr_array((np.ones(len(at[0]), np.float32), at), shape)
    block.data[:] = 1
    return block


def _encode_category(cells: Column, fit: Fit) -> Block:
    rows = positions(cells, fit["values"])
    if len(fit["values"]) <= _FEW_CATEGORIES:
        return rows == np.arange(len(fit["values"]), dtype=np.int32)[:, None]
    return _indicators(rows, np.arange(len(rows)), (len(fit["values"]), len(rows)))


def _is_prose(cells: Column) -> bool:
    """Whether cells hold several words or tags each, in too many ways to be a category."""
    some = sample(cells, 5000)
    several = share(some, rf"\S[\s,;|]+\S|{_UNSPACED}")
    distinct = len(some.unique())
    long = share(some, r"(\S+\s+){5}") > 0.5 and distinct > 50
    tags = share(some, r"\S[,;|]\S") > 0.2
    return long or tags or (several > 0.3 and distinct > len(some) / 2)


def _words(cells: Column) -> tuple[Column, NDArray[Any]]:
    """Every word, and the node that it belongs to."""
    spaced = pc.replace_substring_regex(cells, _UNSPACED, r" \1 ")
    spaced = pc.replace_substring_regex(spaced, r"[^\pL\pM\pN ]+", " ")
    lists = pc.ascii_split_whitespace(spaced)
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    return pc.list_flatten(lists), np.repeat(np.arange(len(cells), dtype=np.int32), lengths)


def _fit_text(cells: Column) -> Fit:
    words, nodes = _words(cells)
    codes, names = factorize(words)
    counts = np.diff(_indicators(codes, nodes, (len(names), len(cells))).indptr)
    telling = (counts < len(cells)) & (pc.binary_length(names).to_numpy() > 0)
    chosen = np.array(_commonest(names, counts * telling, 2, MAX_WORDS), int)
    weights = 1 + np.log(len(cells) / counts[chosen])
    return {"words": values(names.take(chosen)), "weights": weights.round(4).tolist()}


def _encode_text(cells: Column, fit: Fit) -> Block:
    """Weight each word that is present by its rarity, and scale each node's words to length 1."""
    words, nodes = _words(cells)
    block = _indicators(positions(words, fit["words"]), nodes, (len(fit["words"]), len(cells)))
    block.data *= np.repeat(np.array(fit["weights"], np.float32), np.diff(block.indptr))
    block.data /= np.sqrt(np.bincount(block.indices, np.square(block.data)))[block.indices]
    return block


# A column is of the first kind that takes it.
KINDS = {
    "number": Kind(_parse_number, _fit_measures, _encode_measures),
    "date": Kind(_parse_date, _fit_measures, _encode_measures),
    "vector": Kind(lambda t, name, _: parse_vectors(t, name), _fit_measures, _encode_measures),
    "text": Kind(_parse_words, _fit_text, _encode_text, _is_prose),
    "category": Kind(_parse_words, _fit_category, _encode_category),
}
