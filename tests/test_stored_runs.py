"""Run folders that earlier releases stored. Never regenerate one: later code must fit it."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import nas
from gnnformer import Candidate
from nas.folder.store import read_manifest

STORED = sorted((Path(__file__).parent / "stored").iterdir())


@pytest.fixture(params=STORED, ids=lambda folder: folder.name)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))
    return read_manifest(Path("run")).source


def test_it_opens_and_predicts_as_it_did(stored):
    run, before = nas.Run.open("run"), pd.read_csv("run/leaderboard.csv")
    assert Candidate.from_yaml("run/best.yaml") == run.best
    columns = ["rank", "blocks", "val", "key"]
    pd.testing.assert_frame_equal(run.leaderboard[columns], before[columns])
    assert sum(each.numel() for each in run.model().parameters()) == before["parameters"][0]
    expected = pd.read_csv("predictions.csv")
    for graph in (None, stored):
        pd.testing.assert_frame_equal(run.predict(graph), expected, check_dtype=False, atol=1e-4)


@pytest.mark.parametrize(
    "stored", [each for each in STORED if "refit" not in each.name], indirect=True
)
def test_a_search_resumes(stored):
    before = pd.read_csv("run/leaderboard.csv")
    run = nas.resume_search("run", stored, budget=len(before) + 3, device="cpu")
    assert run.leaderboard["key"].nunique() == len(before) + 3
    assert set(before["key"]) < set(run.leaderboard["key"])
