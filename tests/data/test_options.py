"""Options and settings files: no value is lost, and no fault is a traceback."""

import gc
import sys
from pathlib import Path
from typing import Annotated

import pytest
from typer import Argument, Option

from gnnformer.data.source import GraphSource
from gnnformer.errors import InputError
from gnnformer.record import read_yaml
from nas.cli import options as cli


@pytest.fixture
def parse(monkeypatch):
    """Parse a line for a command like `nas.predict`. Return what it got, or its exit status."""
    monkeypatch.setattr(cli, "keep_freed_memory", lambda: None)
    for name in ("freeze", "set_threshold"):
        monkeypatch.setattr(gc, name, lambda *arguments: None)

    def parse(line):
        got = []

        def command(
            run: Annotated[Path, Argument()],
            source: GraphSource,
            out: Annotated[str, Option()] = "",
            single: Annotated[bool, Option("--single")] = False,
        ):
            files = [[path.name for path in paths] for paths in (source.nodes, source.edges)]
            got.extend([run.name, *files, source.unlabelled])

        monkeypatch.setattr(sys, "argv", ["command", *line.split()])
        with pytest.raises(SystemExit) as stop:
            cli.run_command(command)
        return stop.value.code or got

    return parse


@pytest.mark.parametrize(
    "line",
    [
        "RUN --nodes a b --edges c --unlabelled -1",
        "--nodes a --unlabelled=-1 --nodes b --single RUN --edges c",
        "--unlabelled -1 --nodes=a b --edges c RUN",
        "--nodes a b RUN --edges c --unlabelled -1 --out x --out x",
        "--unlabelled -1 --edges c --nodes a b -- RUN",
    ],
)
def test_files_repeat_or_follow_each_other(parse, line):
    assert parse(line) == ["RUN", ["a", "b"], ["c"], ("-1",)]


@pytest.mark.parametrize("flag", ["--label", "--out"])
def test_two_values_for_one_option_are_refused(parse, capsys, flag):
    assert parse(f"RUN {flag} -1 --single {flag}=b") == 2
    assert f"`{flag} -1` and `{flag} b` are both given" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("depth: 2024-13-45", "'2024-13-45' is not a valid timestamp"),
        ("depth: [1, !!int two]", "'two' is not a valid int"),
        ("depth: !!bool perhaps", "'perhaps' is not a valid bool"),
        ("depth: !!timestamp soon", "'soon' is not a valid timestamp"),
        ("depth: 0x_", "is not a valid int"),
        ("base: paper", "the key 'base' is given twice"),
    ],
)
def test_a_yaml_fault_names_its_line(tmp_path, line, message):
    (tmp_path / "space.yaml").write_text(f"base: wide\n{line}\n")
    with pytest.raises(InputError, match=rf"{message}.*line 2"):
        read_yaml(tmp_path / "space.yaml")
