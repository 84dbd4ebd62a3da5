"""What Typer lacks: options that take several values at once, and a guard against repeats."""

from collections.abc import Sequence
from typing import Any

from gnnformer.errors import InputError


def spread_options(words: Sequence[str], parameters: Sequence[Any]) -> list[str]:
    """Turn `--runs a b` into `--runs a --runs b`, for the options whose metavar ends in `...`.

    Args:
        words: The command line, without the program's name.
        parameters: The command's options and arguments, as Typer has built them.

    Raises:
        InputError: If an option for one value is given two, of which Typer would keep the last.
    """
    options = {
        flag: option
        for option in parameters
        if option.param_type_name == "option"
        for flag in (*option.opts, *option.secondary_opts)
    }
    arguments_due = sum(parameter.param_type_name == "argument" for parameter in parameters)
    given: dict[str, str] = {}
    groups: list[list[str]] = []
    further_values: list[list[str]] = []
    open_flag = None  # the option that a bare word would be another value of
    remaining = iter(words)
    for word in remaining:
        flag, equals, value = word.partition("=")
        if word == "--":
            groups.append([word, *remaining])
            arguments_due -= len(groups[-1]) - 1
        elif option := options.get(flag):
            group = [word]
            if (
                not equals
                and not option.is_flag
                and (following := next(remaining, None)) is not None
            ):
                value = following
                group.append(value)
            typed = f"{flag} {value}".strip()
            if not option.multiple and given.setdefault(option.name, typed) != typed:
                raise InputError(
                    f"`{given[option.name]}` and `{typed}` are both given, and the option takes "
                    "one value. Leave one out."
                )
            groups.append(group)
            open_flag = flag if (option.metavar or "").endswith("...") else None
        elif open_flag and not word.startswith("-"):
            groups.append([open_flag, word])
            further_values.append(groups[-1])
        else:
            groups.append([word])
            arguments_due -= not word.startswith("-")
    # In `--edges edges.csv RUN`, the last word is the argument that the command still lacks.
    for group in further_values[::-1][: max(0, arguments_due)]:
        del group[0]
    return [word for group in groups for word in group]
