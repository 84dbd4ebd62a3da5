"""The base of every settings record, and readable errors for a wrong key or value."""

import reprlib
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from gnnformer.errors import InputError, unknown


class Record(BaseModel):
    """A typed, frozen, keyword-only record that refuses keys it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, data: Any, where: str = "") -> Self:
        """Validate a user's data. A fault raises `InputError`, prefixed with `where`."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            prefix = f"{where}: " if where else ""
            raise InputError(prefix + cls._explain(error)) from None

    @classmethod
    def _explain(cls, error: ValidationError) -> str:
        # A misspelt key also shows up as a missing one; the misspelling is the cause.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        keys = [key for key in fault["loc"] if isinstance(key, str)]
        path, message = ".".join(keys), fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            owner: Any = cls
            for key in keys[:-1]:
                owner = owner.model_fields[key].annotation
            kind = " ".join([*keys[:-1], "key"])
            return str(unknown(kind, fault["loc"][-1], getattr(owner, "model_fields", ())))
        if fault["type"] == "missing":
            return f"{path} is required."
        if fault["type"] == "model_type":
            message = "Expected keys and values, as in 'key: value'"
        if not path or fault["type"] == "value_error":
            return message.rstrip(".") + "."
        return f"{path} cannot be {reprlib.repr(fault['input'])}. {message}."


def read_yaml(path: str | Path) -> dict[str, Any]:
    """Read a file of settings as plain data."""
    import yaml

    class Loader(yaml.SafeLoader):
        def construct_object(self, node: Any, deep: bool = False) -> Any:
            # PyYAML lets Python's own errors through, as for the date 2024-13-45 or `!!int x`.
            try:
                return super().construct_object(node, deep)
            except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError):
                kind = node.tag.rpartition(":")[2]
                problem = f"{reprlib.repr(node.value)} is not a valid {kind}"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None

        def compose_mapping_node(self, anchor: Any) -> Any:
            # PyYAML would keep the last of a key's values, and say nothing.
            node, seen = super().compose_mapping_node(anchor), set()
            for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                if key.value in seen:
                    problem = f"the key {key.value!r} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
            return node

    try:
        with Path(path).open("rb") as file:
            data = yaml.load(file, Loader)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(data, dict):
        raise InputError(f"{path} should hold keys and values, as in 'key: value'.")
    return data
