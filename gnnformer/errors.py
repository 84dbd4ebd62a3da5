"""The error that a user can put right, and showing a user's text safely."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in a file, an option or an argument.

    Its message is complete in itself: it says where the mistake is, and how to put it right.
    The commands print it without a traceback.

    Example:
        >>> from gnnformer import load_graph
        >>> try:
        ...     load_graph("wisconson")
        ... except InputError as error:
        ...     print(error)
        Unknown data set 'wisconson'. Did you mean 'wisconsin'? The choices are: ...
    """


def printable(text: object) -> str:
    """Spell out control and direction characters, which would act on a terminal, page or plot."""
    if (text := str(text)).isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def unknown(kind: str, value: object, choices: Iterable[str]) -> InputError:
    """Build the error for a name that is not among `choices`."""
    names = list(choices)
    by_folded = {name.casefold(): name for name in names}
    close = difflib.get_close_matches(str(value).casefold(), by_folded, n=1)
    guess = f" Did you mean {by_folded[close[0]]!r}?" if close else ""
    listed = printable(", ".join(names[:30])) + (", ..." if len(names) > 30 else "")
    return InputError(f"Unknown {kind} {value!r}.{guess} The choices are: {listed}.")
