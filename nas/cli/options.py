"""What every command shares: options made from records, and one way to fail."""

import gc
import inspect
import sys
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from gnnformer.data.source import GraphSource
from gnnformer.errors import InputError
from gnnformer.record import Record
from gnnformer.training.allocator import keep_freed_memory
from nas.cli.command_line import spread_options
from nas.cli.plugins import Plugins, import_plugin

Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A new run folder. Default: one under runs/.")
]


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
    parameters.append(
        inspect.Parameter(
            "plugin", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Plugins
        )
    )

    def entry(**values: Any) -> None:
        try:
            for module in values.pop("plugin") or ():  # first, since a setting may name its P
                import_plugin(module)
            for name, record in records.items():
                typed = {option.name: values.pop(option.name) for option in _options(record)}
                values[name] = record.parse({k: v for k, v in typed.items() if v is not None})
            command(**values)
        except (InputError, OSError) as error:
            print(f"Error: {error}", file=sys.stderr)
            raise typer.Exit(2) from None
        except KeyboardInterrupt as stop:
            print(str(stop) or "Stopped.", file=sys.stderr)
            raise typer.Exit(130) from None

    entry.__doc__ = command.__doc__
    entry.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    entry.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.command(context_settings={"help_option_names": ["-h", "--help"]})(entry)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    keep_freed_memory()
    # Importing torch and Ray makes a million objects that live to the end. Collecting less often,
    # and not at all on the way out, saves a command about two seconds.
    gc.set_threshold(50_000)
    try:
        app(spread_options(sys.argv[1:], typer.main.get_command(app).params))
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        if "triton" not in sys.modules:  # which would report its objects as leaked
            gc.freeze()


def require_graph(source: GraphSource) -> None:
    if not source.given:
        raise InputError(
            "Name a graph: --dataset NAME|FILE, or --nodes FILE --edges FILE --label COLUMN. "
            "--dataset synthetic needs no files."
        )


def amend_source(stored: GraphSource | None, typed: GraphSource) -> GraphSource | None:
    """Lay the typed options over a run's own, so that only what has changed needs saying."""
    if not typed.model_fields_set:
        return None
    return stored.amended(typed) if stored else typed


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
            flag += "/" + flag.replace("no-", "") if name.startswith("no_") else ""
        elif typing.get_origin(field.annotation) is tuple:
            kind = list[str]
        is_plain = kind is str and field.default is not None
        default = f"  [{field.default}]" if is_plain else ""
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
