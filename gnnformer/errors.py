"""The error that a user can put right."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in a file, an option or an argument. Its message is complete in itself."""


def unknown(kind: str, value: object, choices: Iterable[str]) -> InputError:
    """Build the error for a name that is not among `choices`."""
    names = list(choices)
    by_folded = {name.casefold(): name for name in names}
    close = difflib.get_close_matches(str(value).casefold(), by_folded, n=1)
    guess = f" Did you mean {by_folded[close[0]]!r}?" if close else ""
    listed = ", ".join(names[:30]) + (", ..." if len(names) > 30 else "")
    return InputError(f"Unknown {kind} {value!r}.{guess} The choices are: {listed}.")
