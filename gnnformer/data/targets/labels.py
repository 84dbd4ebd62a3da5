"""A column of labels: which are spelled alike, and which mean "not known"."""

import re
import unicodedata
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gnnformer.data.features.cells import BOOLEANS
from gnnformer.data.limits import MAX_CLASSES
from gnnformer.data.source import GraphSource
from gnnformer.data.table import WHOLE_DECIMAL, Table, factorize, listed
from gnnformer.data.targets.classes import as_number, to_classes
from gnnformer.errors import InputError
from gnnformer.graph import UNLABELLED

# Labels that say that there is none: always, perhaps, and only among numbers and booleans.
_NO_CLASS = {"unlabelled", "unlabeled", "nan", "null", "n/a", "<na>", "#n/a", "\\n", "?"}
_UNKNOWN = {"unknown", "unk", "missing", "tbd", "undefined", "unassigned", "unclassified"}
_MAYBE_CLASS = {"na", "nat", "none", "nil", "-", "--", ".", "\u2013", "\u2014"}
_PLACEHOLDER = re.compile(r"-1|-100|-9+|99+")


def find_label(table: Table, source: GraphSource, encoding: dict[str, Any] | None) -> str | None:
    """The column to predict. A table that is read with a run's `encoding` may have none."""
    if encoding is None:
        if source.label is None:
            raise InputError(
                f"{table.where}: name the column to predict with --label. "
                f"The choices are: {listed(table.columns, 30) or 'none'}."
            )
        return table.find(source.label, "--label")
    if not encoding:
        raise InputError(
            f"The run was trained on a feature matrix, and {table.where} has named columns. "
            "Give the graph in the form that the run had."
        )
    label = table.lookup(source.label or encoding.get("label", ""))
    # Without a header, a feature moves into the place of a label column that was removed.
    return None if label in {entry["name"] for entry in encoding["columns"]} else label


def read_labels(
    table: Table, name: str | None, source: GraphSource, notes: list[str], *, training: bool = True
) -> tuple[NDArray[np.int64], tuple[str, ...]]:
    """Read a column as each node's label, and the classes.

    In `training`, a label that may as well mean "not known" stops the reading.
    """
    if name is None:
        return np.full(len(table), UNLABELLED), ()
    codes, distinct = factorize(table.text(name))
    spellings = distinct.to_pylist()
    if len(spellings) > 10 * MAX_CLASSES:  # no classes, as `check_classes` will say: be quick
        return codes.astype(np.int64), tuple(spellings)
    counts = np.bincount(codes[codes >= 0], minlength=len(spellings))
    keys = [_label_key(text) for text in spellings]
    unlabelled = set(map(_label_key, source.unlabelled))
    labelled = set(map(_label_key, source.labelled))
    for key in unlabelled & labelled:
        raise InputError(f"--labelled and --unlabelled both name {key!r}. Leave one out.")
    unlabelled |= _gap_marks(set(keys) - unlabelled) - labelled

    # 'Spam' and 'spam' are one class, and so are 1 and 1.0, under the commoner spelling.
    names: list[str | None] = [None] * len(spellings)
    commonest: dict[str, str] = {}
    for at in np.argsort(-counts, kind="stable"):
        if keys[at] not in unlabelled:
            names[at] = commonest.setdefault(keys[at], spellings[at])
    if merged := [(s, n) for s, n in zip(spellings, names, strict=True) if n not in (None, s)]:
        notes.append(
            f"Labels spelled alike are one class, as {merged[0][0]!r} and {merged[0][1]!r}."
        )
    labels, classes = to_classes(codes, names)

    for key in sorted(_doubtful(commonest) - labelled) if training else ():
        text = commonest[key]
        count = np.count_nonzero(labels == classes.index(text))
        # A table that marks its unlabelled nodes in another way means this one as a class.
        unmarked = np.count_nonzero(labels == UNLABELLED) < count / 10
        if unmarked and not _is_likely_a_class(key, commonest):
            raise InputError(
                f"{table.where}, column {name!r}: {count:,} node(s) have the label {text!r}, which "
                f"may mean that the class is not known. If so, add --unlabelled {text}, and they "
                f"are predicted. If it is a class, add --labelled {text}."
            )
        notes.append(f"The label {text!r} is a class. If it means no label, use --unlabelled.")
    return labels, classes


def _gap_marks(keys: set[str]) -> set[str]:
    """The labels that can only mean "no label", given the others."""
    others = keys - _NO_CLASS - _UNKNOWN - _MAYBE_CLASS
    if others and all(as_number(key) is not None or key in BOOLEANS for key in others):
        return keys - others
    return keys & _NO_CLASS


def _doubtful(spellings: dict[str, str]) -> set[str]:
    """The keys of the labels that can as well be a class as a mark for "not known"."""
    keys = set(spellings)
    numbers = {key: number for key in keys if (number := as_number(key)) is not None}
    doubtful = keys & _UNKNOWN
    if spellings.get("na") == "NA":
        doubtful.add("na")
    for key in filter(_PLACEHOLDER.fullmatch, numbers):
        others = [number for other, number in numbers.items() if other != key]
        if all(0 <= other < (numbers[key] / 2 if numbers[key] > 0 else np.inf) for other in others):
            doubtful.add(key)
    # One of just two labels has to be a class, as with -1 and 1.
    return doubtful if len(keys) > 2 else set()


def _is_likely_a_class(key: str, spellings: dict[str, str]) -> bool:
    """99 is the usual code for "other". Beside Europe or EU, NA is North America."""
    capitalised = any(text[0].isupper() for other, text in spellings.items() if other != key)
    return key == "99" or (key == "na" and capitalised)


def _label_key(text: str) -> str:
    """What is left of a label without its spelling. Single letters keep their case."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    if re.fullmatch(WHOLE_DECIMAL, text.replace(",", ".")):
        number = float(text.replace(",", "."))
        return str(int(number)) if number.is_integer() and abs(number) < 2**53 else text
    text = re.sub(r"(?<=[^\W\d]{2})\.$", "", text)
    return text.casefold() if len(text) > 1 else text
