"""From labels as written to classes, and the checks that they are classes at all."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gnnformer.data.cells import BOOLEANS, GAP_MARKS
from gnnformer.data.limits import MAX_CLASSES
from gnnformer.data.source import GraphSource
from gnnformer.data.table import Table, factorize, values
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


def read_labels(
    table: Table, name: str | None, source: GraphSource, notes: list[str]
) -> tuple[NDArray[np.int64], tuple[str, ...]]:
    if name is None:
        return np.full(len(table), UNLABELLED), ()
    codes, distinct = factorize(table.text(name))
    spellings = values(distinct)
    if len(spellings) > 10 * MAX_CLASSES:  # no classes, as `check_classes` will say: be quick
        return codes.astype(np.int64), tuple(spellings)
    counts = np.bincount(codes[codes >= 0], minlength=len(spellings))
    blank = {text.strip().casefold() for text in source.unlabelled}
    marks = [s for s in spellings if s.casefold() in GAP_MARKS and s.casefold() not in blank]
    others = (s for s in spellings if s.casefold() not in GAP_MARKS | blank)
    # Among numbers NA can only be a gap. Among words it may be North America.
    if all(as_number(s) is not None or s.casefold() in BOOLEANS for s in others):
        blank |= GAP_MARKS
    elif marks:
        notes.append(f"The label {marks[0]!r} is a class. If it means no label, use --unlabelled.")

    # 'Spam' and 'spam' are one class, and so are 1 and 1.0, under the commoner spelling.
    names: list[str | None] = [None] * len(spellings)
    commonest: dict[str, str] = {}
    for at in np.argsort(-counts, kind="stable"):
        text = spellings[at]
        if text.casefold() not in blank:
            names[at] = commonest.setdefault(_label_key(text), text)
    if merged := [(s, n) for s, n in zip(spellings, names, strict=True) if n not in (None, s)]:
        notes.append(
            f"Labels spelled alike are one class, as {merged[0][0]!r} and {merged[0][1]!r}."
        )
    if "-1" in names and "0" in names and "-2" not in names:
        notes.append("The label '-1' is a class. If it means no label, use --unlabelled -1.")
    return to_classes(codes, names)


def _label_key(text: str) -> str:
    """What is left of a label without its spelling. Single letters keep their case."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    text = re.sub(r"^(-?\d+)[.,]0+$|(?<=[^\W\d]{2})\.$", r"\1", text)
    return text.casefold() if len(text) > 1 else text
