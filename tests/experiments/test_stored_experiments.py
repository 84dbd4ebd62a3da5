"""Folders that earlier releases stored. Never regenerate one: later code must fit it."""

import io
import shutil
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

from nas.cli.console import Console
from nas.experiments.ablation.ablation import Ablation
from nas.experiments.ablation.settings import AblationSettings
from nas.experiments.ablation.tables import model_table
from nas.experiments.trends.export import export
from nas.experiments.trends.settings import TrendSettings
from nas.experiments.trends.sweep import Trends
from nas.experiments.trends.winners import searched_winners
from nas.storage.settings import Resources

STORED = Path(__file__).with_name("stored")
KINDS = {
    "trends": (Trends, TrendSettings, Trends.table, "trends.csv"),
    "ablate": (Ablation, AblationSettings, model_table, "ablation.csv"),
}


@pytest.mark.parametrize("stored", sorted(STORED.iterdir()))
def test_it_gives_the_table_that_it_gave(stored, tmp_path):
    kind, settings, table, file = KINDS[stored.name.split("-")[0]]
    folder, tables = shutil.copytree(stored, tmp_path / "stored"), []
    kind.conduct(
        settings(), Resources(), None, folder, Console(), lambda done: tables.append(table(done))
    )
    before = pd.read_csv(stored / file)
    now = pd.read_csv(io.StringIO(tables[0].to_csv(index=False)))
    pd.testing.assert_frame_equal(now[before.columns], before, check_dtype=False, atol=1e-5)


def test_an_unfinished_sweep_goes_on_with_its_own_models_and_is_drawn(tmp_path):
    folder = shutil.copytree(STORED / "trends-1-release", tmp_path / "stored")
    (folder / "batches/graph001-000.json").unlink()
    Trends.conduct(
        TrendSettings(),
        Resources(),
        None,
        folder,
        Console(),
        partial(export, winners=searched_winners([])),
    )
    now, before = (
        pd.read_csv(each / "trends.csv") for each in (folder, STORED / "trends-1-release")
    )
    pd.testing.assert_frame_equal(now.iloc[:, :5], before.iloc[:, :5])
    assert now["test"].notna().all() and "Does P help?" in (folder / "trends.html").read_text()
