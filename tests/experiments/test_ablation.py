import shutil
from dataclasses import replace

import pandas as pd
import pytest
from scipy.stats import binomtest
from support import command

from gnnformer import InputError
from nas.cli.console import Console
from nas.execution.session import Session
from nas.experiments.ablation.ablation import Ablation
from nas.experiments.ablation.export import export
from nas.experiments.ablation.models import COMPARISONS, MODELS, recipes
from nas.experiments.ablation.settings import AblationSettings
from nas.storage.settings import Resources
from nas.storage.store import ExperimentStore

SHORT = ["--dataset", "synthetic", "--num-nodes", 80, "--max-epochs", 4, "--num-splits", 2]


def ablate(out, resume=None, **settings):
    resources = Resources(no_ray=True, device="cpu")
    Ablation.conduct(AblationSettings.parse(settings), resources, out, resume, Console(), export)
    return pd.read_csv((out or resume) / "ablation.csv", index_col="model")


@pytest.fixture(scope="module")
def ablated(tmp_path_factory):
    out = tmp_path_factory.mktemp("ablated")
    done = command("ablate", *SHORT, "--budget", 2, "--device", "cpu", "--no-ray", "--out", out)
    assert not done.stderr and all(name in done.stdout for name in MODELS)
    return out


def test_every_model_has_a_score_a_time_and_a_memory(ablated):
    table = pd.read_csv(ablated / "ablation.csv", index_col="model")
    assert list(table.index) == list(MODELS) and table.notna().all(axis=None)
    assert table["test"].between(table["test_low"], table["test_high"]).all()
    assert (table["peak_bytes"] > 4 * 4 * table["parameters"]).all()  # weights, gradients, moments
    by_depth = table.loc[["depth-1", "gnnformer", "depth-3", "depth-4"]]
    assert by_depth["peak_bytes"].is_monotonic_increasing
    comparisons = pd.read_csv(ablated / "comparisons.csv")
    assert list(comparisons["change"]) == list(COMPARISONS)
    for row in comparisons.itertuples():
        difference = table["test"][row.model] - table["test"][row.against]
        assert row.gain == pytest.approx(difference, abs=1e-5) and row.low <= row.gain <= row.high


def test_a_handful_of_test_nodes_gives_wide_intervals(ablated):
    table = pd.read_csv(ablated / "ablation.csv")
    for row in table.itertuples():  # 16 sealed test nodes, and a mean over two splits
        exact = binomtest(round(16 * row.test), 16).proportion_ci()
        assert row.test_high - row.test_low > 0.6 * (exact.high - exact.low)
    assert (table["test_high"] > table["test"]).all() and (table["test_low"] < table["test"]).all()


def test_every_model_is_tuned_alike_and_on_validation_alone(ablated):
    batches = ExperimentStore.open(ablated).batches.values()
    scores = {result.key: result for batch in batches for result in batch.results}
    table = pd.read_csv(ablated / "ablation.csv", index_col="model")
    for name in MODELS:
        tried = [scores[f"{name}-{number}-tuning"] for number in range(2)]
        assert [(len(score.splits), score.test) for score in tried] == [(2, ())] * 2
        chosen = [recipe.lr for recipe in recipes(2, 4)].index(table["lr"][name])
        assert tried[chosen].val >= tried[1 - chosen].val - 1e-9


def test_it_resumes_to_the_same_scores(ablated, tmp_path):
    folder = shutil.copytree(ablated, tmp_path / "moved")
    for file in folder.glob("batches/*transformer*.json"):
        file.unlink()
    (folder / "batches/gcn-cost.json").unlink()
    for torn in folder.glob("batches/sage-*-tuning.json"):
        torn.write_text(torn.read_text()[:20])
    before, kept = pd.read_csv(folder / "ablation.csv", index_col="model"), ["val", "test", "lr"]
    pd.testing.assert_frame_equal(ablate(None, folder)[kept], before[kept])


def test_the_page_holds_the_plot_and_both_tables(ablated, browser):
    page = browser.new_page()
    page.goto((ablated / "ablation.html").as_uri())
    assert page.eval_on_selector("img", "picture => picture.naturalWidth")
    assert page.locator("#models tr").count() == 1 + len(MODELS)
    assert page.locator("#comparisons tr").count() == 1 + len(COMPARISONS)


def test_a_model_that_cannot_fit_or_is_too_slow_is_reported(tmp_path, monkeypatch):
    allocate = Session.allocate
    monkeypatch.setattr(Session, "allocate", lambda *a: replace(allocate(*a), memory=2**21))
    short = {"source": {"dataset": "synthetic"}, "budget": 1, "max_epochs": 2, "num_splits": 1}
    table = ablate(tmp_path / "a", models=["GAT,mlp"], **short)
    assert table["state"].to_dict() == {"mlp": "complete", "gat": "does not fit in memory"}
    assert table["test"].notna().tolist() == [True, False]
    assert "does not fit" in (tmp_path / "a/plots/ablation.svg").read_text()
    table = ablate(tmp_path / "b", models=["mlp"], slowest_epoch=1e-9, **short)
    assert table["state"].tolist() == ["too slow"]
    with pytest.raises(InputError, match="Did you mean 'sage'"):
        ablate(tmp_path / "c", models=["sgae"], **short)
