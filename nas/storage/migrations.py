"""Opening what earlier releases stored. The rest of the code knows only the present format.

A stored JSON file names its format. It is upgraded as it is read, one format at a time, and stays
on disk as it was until a resumed run writes it again.
"""

from collections.abc import Callable
from datetime import date
from pathlib import Path
from statistics import fmean
from typing import Any

from gnnformer.errors import InputError

FORMAT = 2

Data = dict[str, Any]


def _manifest_from_1(data: Data) -> Data:
    """Early runs kept their ten best finalists whatever their scores, and raw edge weights."""
    fixed = {"calibrated": False, "tie": 0, "settings": data["settings"] | {"sample_nodes": 0}}
    return {"val_nodes": None, "edge_unit": 1.0, **data, **fixed}


def _experiment_from_1(data: Data) -> Data:
    """A sweep had one recipe and one kind of P, no samples, and more blocks on a small graph."""
    data = dict(data)
    data = {"kind": data.pop("command", None), **data}
    if data["kind"] != "trends":
        return data
    settings = data["settings"] | {"recipes": 1, "propagations": [], "sample_nodes": 0}

    def with_depth(graph: Data) -> Data:
        is_small = not settings["synthetic"] and graph["facts"]["nodes"] < 2000
        return graph | {"max_depth": settings["max_depth"] or 2 + is_small}

    return data | {"settings": settings, "graphs": [*map(with_depth, data["graphs"])]}


def _batch_from_1(data: Data) -> Data:
    """An experiment's record held scores and costs by label, and one bootstrap for both ends."""
    if "scores" not in data:
        return data

    def result(key: str, failure: str | None, **fields: Any) -> Data:
        return {
            "key": key,
            "state": "failed" if failure else "complete",
            "failure": failure,
        } | fields

    def scored(val: Any, loss: Any, best_epoch: Any, resampled: Any, **rest: Any) -> Data:
        splits = zip(val, loss, best_epoch, strict=True)
        return rest | {
            "splits": [{"val": v, "loss": cost, "best_epoch": e} for v, cost, e in splits],
            "rung_scores": [round(fmean(val), 12)] if val else [],
            "pessimistic": resampled,
            "optimistic": resampled,
        }

    data = dict(data)
    results = [result(key, **scored(**score)) for key, score in data.pop("scores").items()]
    for key, cost in data.pop("costs").items():
        results.append(result(f"{key}-cost", cost.pop("failure"), cost=cost))
    return data | {"results": results}


def _encoding_from_1(data: Data) -> Data:
    """Columns had no spelling of their own and no probes, and logarithms were of 1 + |x|."""

    def column(entry: Data) -> Data:
        if "scales" not in entry:
            return entry | {"unmatched": None}
        scales = [scale and _scale_from_1(**scale) for scale in entry["scales"]]
        return entry | {"scales": scales, "spelling": _spelling_1(), "probes": {}, "odd_cells": 0}

    return data | {"columns": [*map(column, data["columns"])]}


def _spelling_1() -> Data:
    """A two-digit year was read as the one nearest to the present."""
    return {"first_year": date.today().year - 50}


def _scale_from_1(log: bool, centre: float, scale: float) -> Data:
    return {"log_unit": 1.0 if log else None, "centre": centre, "scale": scale}


def earlier_encoding(encoding: Data) -> Data:
    """Have a graph's measures taken as format 1 took them, the next time that it is read.

    This is for work that has no stored encoding: an ablation, or a run that has lost its own.
    """
    as_before = {"fit_scale": _fit_scale_1, "spelling": _spelling_1(), "probes": {}}
    columns = [e | as_before if "scales" in e else e for e in encoding["columns"]]
    return encoding | {"columns": columns}


def _fit_scale_1(numbers: Any) -> Data | None:
    """The mean and deviation of all values, after a logarithm if their kurtosis is above 20."""
    import numpy as np

    known = numbers[~np.isnan(numbers)]
    if not len(known) or known.min() == known.max():
        return None
    some = known[:: 1 + len(known) // 100_000]
    known = some if np.ptp(some) else known
    filled = known[known != 0]
    if (filled == 1).all():
        return _scale_from_1(False, 0.0, 1.0)
    mostly_zero = len(filled) < 0.2 * len(known)
    known = filled if mostly_zero else known
    squares = np.square(known - known.mean())
    log = bool(np.square(squares).mean() > 20 * squares.mean() ** 2)
    known = np.sign(known) * np.log1p(np.abs(known)) if log else known
    centre = 0.0 if mostly_zero else float(known.mean())
    return _scale_from_1(log, centre, float(np.sqrt(np.square(known - centre).mean())) or 1.0)


# By the name of a file or of its folder, and the format that a step starts from.
_STEPS: dict[tuple[str, int], Callable[[Data], Data]] = {
    ("run.json", 1): _manifest_from_1,
    ("experiment.json", 1): _experiment_from_1,
    ("batches", 1): _batch_from_1,
    ("encoding.json", 1): _encoding_from_1,
}


def upgrade(file: Path, data: Data) -> Data:
    """Bring the content of `file` to the present format. One without a format is left as it is."""
    if type(stored := data.get("format")) is not int or stored < 1:
        return data
    if stored > FORMAT:
        raise InputError(
            f"{file} has format {stored}, and this release reads up to {FORMAT}. "
            "Upgrade gnnformer-nas."
        )
    for version in range(stored, FORMAT):
        step = _STEPS.get((file.name, version)) or _STEPS.get((file.parent.name, version), dict)
        data = step(data)
    return data | {"format": FORMAT}
