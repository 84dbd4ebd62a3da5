"""The kinds that `--type` gives to columns."""

from gnnformer.data.features.kinds import KINDS, Fit
from gnnformer.data.source import GraphSource
from gnnformer.data.table import Table
from gnnformer.errors import InputError, unknown


def _typed(source: GraphSource) -> list[tuple[str, str]]:
    """Each `--type`, as a column and a kind."""
    pairs = []
    for option in source.type:
        column, _, kind = option.rpartition("=")
        if not column:
            raise InputError(f"--type takes COLUMN=KIND, such as zip=category, not {option!r}.")
        if (kind := kind.strip().lower()) not in (choices := sorted([*KINDS, "boolean"])):
            raise InputError(f"--type {option!r}: {unknown('kind', kind, choices)}")
        pairs.append((column.strip(), kind))
    return pairs


def given_kinds(table: Table, source: GraphSource, features: list[str]) -> dict[str, str]:
    kinds: dict[str, str] = {}
    for column, kind in _typed(source):
        if (name := table.find(column, "--type")) not in features:
            raise InputError(f"--type does not apply to {name!r}, which is no feature.")
        if kinds.setdefault(name, kind) != kind:
            raise InputError(f"--type calls {name!r} both {kinds[name]} and {kind}. Give one.")
    return kinds


def require_stored_kinds(table: Table, source: GraphSource, entries: list[Fit]) -> None:
    stored = {entry["name"]: entry["kind"] for entry in entries}
    for column, kind in _typed(source):
        name = table.lookup(column) or column
        if stored.get(name) not in (None, "number" if kind == "boolean" else kind):
            raise InputError(
                f"The run read {name!r} as a {stored[name]}, and --type cannot change that. "
                "Leave the option out, or start a new run."
            )
