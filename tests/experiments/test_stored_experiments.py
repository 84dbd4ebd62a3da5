"""Folders that earlier releases stored. Never regenerate one: later code must fit it."""

import io
import shutil
from pathlib import Path

import pandas as pd
import pytest

from nas.cli.console import Console
from nas.experiments.ablation.ablation import Ablation
from nas.experiments.ablation.settings import AblationSettings
from nas.experiments.ablation.tables import model_table
from nas.experiments.trends.settings import TrendSettings
from nas.experiments.trends.sweep import Trends
from nas.storage.settings import Resources

KINDS = {
    "trends": (Trends, TrendSettings, Trends.table, "trends.csv"),
    "ablate": (Ablation, AblationSettings, model_table, "ablation.csv"),
}


@pytest.mark.parametrize("stored", sorted(Path(__file__).with_name("stored").iterdir()))
def test_it_gives_the_table_that_it_gave(stored, tmp_path):
    kind, settings, table, file = KINDS[stored.name.split("-")[0]]
    folder, tables = shutil.copytree(stored, tmp_path / "stored"), []
    kind.conduct(
        settings(), Resources(), None, folder, Console(), lambda done: tables.append(table(done))
    )
    before = pd.read_csv(stored / file)
    now = pd.read_csv(io.StringIO(tables[0].to_csv(index=False)))
    pd.testing.assert_frame_equal(now[before.columns], before, check_dtype=False, atol=1e-5)
