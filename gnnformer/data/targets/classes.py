"""From labels as written to classes, and the checks that they are classes at all."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gnnformer.data.limits import MAX_CLASSES
from gnnformer.errors import InputError
from gnnformer.graph import UNLABELLED

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")


def as_number(text: str) -> float | None:
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def _natural(name: str) -> tuple[Any, ...]:
    """Sort numbers by value, then text with 'class 2' before 'class 10'."""
    if (number := as_number(name)) is not None:
        return 0, number, name
    return 1, re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold()), name


def to_classes(
    codes: NDArray[Any], names: Sequence[str | None]
) -> tuple[NDArray[np.int64], tuple[str, ...]]:
    """Turn positions in `names` into labels and sorted classes. None and -1 mean no label."""
    classes = sorted({name for name in names if name is not None}, key=_natural)
    position: dict[str | None, int] = {name: i for i, name in enumerate(classes)}
    lookup = np.array([position.get(name, UNLABELLED) for name in [*names, None]], np.int64)
    return lookup[codes], tuple(classes)


def check_classes(where: str, labels: NDArray[np.int64], classes: Sequence[str]) -> None:
    """Refuse labels that no classifier can learn."""
    counts = np.bincount(labels[labels != UNLABELLED], minlength=len(classes))
    labelled = int(counts.sum())
    if not labelled:
        raise InputError(f"{where} is empty for every node. Label some nodes, or check --label.")
    if len(classes) == 1:
        raise InputError(
            f"{where} has one class only, {classes[0]!r}. Label nodes of at least two classes: "
            "an empty label marks a node to predict, and is not a class."
        )
    scattered = len(classes) > 10 and len(classes) > labelled / 2
    numbers = [as_number(name) for name in classes[: MAX_CLASSES + 1]]
    fractions = None not in numbers and any(number % 1 for number in numbers if number)
    if scattered or len(classes) > MAX_CLASSES or (fractions and len(classes) > 20):
        raise InputError(
            f"{where} has {len(classes):,} different values on {labelled:,} nodes, such as "
            f"{classes[0][:40]!r}, so it looks like {'a measurement' if fractions else 'an id'}"
            f"{' or a measurement' if None not in numbers and not fractions else ''}, not a class. "
            f"Check --label, or group the values into at most {MAX_CLASSES:,} classes."
        )
