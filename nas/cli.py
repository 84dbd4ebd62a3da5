"""What every command shares: options made from records, and one way to fail."""

import inspect
import sys
import typing
from collections.abc import Callable
from typing import Annotated, Any

import typer

from gnnformer.errors import InputError
from gnnformer.record import Record


def run_command(command: Callable[..., None]) -> None:
    """Parse the command line for `command`, and call it.

    A parameter whose type is a `Record` becomes one option per described field. Only the options
    that the user typed are set, so `model_fields_set` tells them from the defaults.
    """
    plain: list[inspect.Parameter] = []
    records: dict[str, type[Record]] = {}
    for parameter in inspect.signature(command).parameters.values():
        if inspect.isclass(parameter.annotation) and issubclass(parameter.annotation, Record):
            records[parameter.name] = parameter.annotation
        else:
            plain.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))
    parameters = [option for record in records.values() for option in _options(record)] + plain

    def entry(**values: Any) -> None:
        try:
            for name, record in records.items():
                typed = {key: values.pop(key, None) for key in record.model_fields}
                values[name] = record.parse({k: v for k, v in typed.items() if v is not None})
            command(**values)
        except (InputError, OSError) as error:
            print(f"Error: {error}", file=sys.stderr)
            raise typer.Exit(2) from None

    entry.__doc__ = command.__doc__
    entry.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    entry.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.command(context_settings={"help_option_names": ["-h", "--help"]})(entry)
    app()


def _options(record: type[Record]) -> list[inspect.Parameter]:
    options = []
    for name, field in record.model_fields.items():
        if field.description is None:
            continue
        flag = "--" + name.replace("_", "-")
        kind: Any = str  # the record converts and checks the text
        metavar = field.title or name.split("_")[-1].upper()
        if field.annotation is bool:
            kind = bool
        elif typing.get_origin(field.annotation) is tuple:
            kind = list[str]
        default = "" if field.default in (None, ()) or kind is bool else f"  [{field.default}]"
        option = typer.Option(flag, help=field.description + default, metavar=metavar)
        options.append(
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[kind | None, option],
            )
        )
    return options
