"""`python -m nas.examples`"""

from pathlib import Path

from gnnformer.errors import InputError
from nas.cli.options import run_command

_NAMES = ("customers.csv", "calls.csv")
# The build copies a clone's `examples/` into the package: see `force-include` in pyproject.toml.
_IN_PACKAGE = Path(__file__).with_name("example_tables")
_IN_CLONE = Path(__file__).parent.with_name("examples")


def examples() -> None:
    """Copy the tutorial's two tables into examples/, in the current folder."""
    source = _IN_PACKAGE if _IN_PACKAGE.is_dir() else _IN_CLONE
    tables = {Path("examples", name): (source / name).read_bytes() for name in _NAMES}
    for path, content in tables.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(
                f"{path} exists and is not the example. Move it, or run this in another folder."
            )
    for path, content in tables.items():
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content)
    print(f"The tables are in {' and '.join(map(str, tables))}.")


if __name__ == "__main__":
    run_command(examples)
