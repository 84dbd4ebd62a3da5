"""The README's examples, run as they are written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import nas
from gnnformer import GNNFormer

ROOT = Path(__file__).parent.parent
BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)


def example(language, word):
    (code,) = (code for kind, code in BLOCKS if kind == language and word in code)
    return code


def shell(code, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(["bash", "-ec", code], cwd=folder, env=os.environ | {"PATH": path}, check=True)


def test_from_two_csv_files_to_predictions(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shell(example("sh", "nas.predict"), tmp_path)
    nodes = pd.read_csv(tmp_path / "examples/customers.csv", index_col="id")
    table = pd.read_csv(tmp_path / "predictions.csv", index_col="id")
    assert list(table.index[table["role"] == "unlabelled"]) == list(
        nodes.index[nodes["plan"].isna()]
    )
    assert set(table["prediction"]) == {"basic", "family", "business"}
    right = (table["prediction"] == nodes["plan"])[table["role"] == "test"].mean()
    assert right == pytest.approx(
        nas.Run.open(tmp_path / "runs/customers").summary["ensemble"]["test"]
    )
    assert right > 0.6


def test_the_benchmark_example(data_dir, tmp_path):
    shell(example("sh", "wisconsin"), tmp_path)
    (run,) = map(nas.Run.open, tmp_path.glob("runs/wisconsin-*"))
    assert (run.summary["candidates"], run.summary["num_splits"]) == (200, 10)
    assert run.summary["best"]["val"] > 0.87


def test_the_python_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(example("python", "run_search"), names)
    assert isinstance(names["model"], GNNFormer)
    names["model"].load_state_dict(names["run"].model().state_dict())
