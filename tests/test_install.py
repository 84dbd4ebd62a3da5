"""The package as users get it: built, installed elsewhere, and run away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import QUICK_OPTIONS, command

ROOT = Path(__file__).parent.parent


def pip(*arguments):
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), *options], check=True)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_searches_on_ray_workers(tmp_path, origin):
    if origin == "wheel":
        pip("wheel", ROOT, "--wheel-dir", tmp_path)
        (package,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("needs a git checkout")
    pip("install", package, "--target", tmp_path / "site")
    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    where = "import gnnformer, nas, search_spaces; print(gnnformer, nas, search_spaces)"
    found = subprocess.check_output([sys.executable, "-c", where], text=True, **away)
    assert found.count(str(tmp_path / "site")) == 3
    assert "on Ray" in command("search", *QUICK_OPTIONS, "--budget", 2, **away).stdout
    assert len(list(tmp_path.glob("runs/synthetic-*/report.html"))) == 1


def test_importing_is_light_and_changes_no_global_state():
    script = """
import logging, os, signal, sys, warnings
import gnnformer, nas, nas.describe, nas.predict, nas.report, nas.search, nas.train
import nas.ablate, nas.trends
assert not {"torch", "ray", "optuna", "pandas"} & set(sys.modules)
import optuna, pandas, torch
def state():
    return (dict(os.environ), logging.root.level, list(logging.root.handlers), signal.getsignal(2),
            torch.get_num_threads(), torch.get_rng_state().tolist(), optuna.logging.get_verbosity())
before = state()
nas.run_search, nas.Run, gnnformer.GNNFormer
assert state() == before and "ray" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
