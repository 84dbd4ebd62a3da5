import json
import re
import shutil
import signal
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import QUICK, command, small_graph, start, wait_until

import nas
from gnnformer import InputError
from gnnformer.config import BLOCKS
from nas.cli.console import Console
from nas.experiments.trends.settings import TrendSettings
from nas.experiments.trends.sweep import RECIPE, Trends
from nas.results.intervals import Scorer
from nas.storage.models import read_outputs
from nas.storage.nodes import read_nodes
from nas.storage.run_store import RunStore
from nas.storage.settings import Resources

SHORT = ["--max-depth", 1, "--max-epochs", 8, "--num-splits", 2, "--device", "cpu"]
NAMES = ["=cmd", "<img src=x onerror=alert(1)>", "$x^{$ 図"]


def save(path, graph):
    edges = np.stack(sparse.triu(graph.adjacency).nonzero(), axis=1)
    np.savez(path, node_features=graph.features, node_labels=graph.labels, edges=edges)
    return path


def sweep(out, resume=None, **settings):
    """Train in this process, and return the table without drawing anything."""
    tables, resources = [], Resources(no_ray=True, device="cpu", workers=1)
    settings = TrendSettings.parse(settings).resolved()
    Trends.conduct(
        settings, resources, out, resume, Console(), lambda done: tables.append(done.table())
    )
    return tables[0]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graphs")
    return [save(folder / f"{name}.npz", small_graph(seed=n)) for n, name in enumerate(NAMES)]


@pytest.fixture(scope="module")
def swept(files, tmp_path_factory):
    out, run = tmp_path_factory.mktemp("swept"), tmp_path_factory.mktemp("searched")
    nas.run_search(files[0], 4, out=run, **QUICK)
    done = command("trends", "--datasets", *files, files[1], *SHORT, "--runs", run, "--out", out)
    assert "on Ray" in done.stdout and "24/24 models" in done.stdout and not done.stderr
    return out, run


def test_the_table_has_a_row_per_graph_architecture_and_split(swept):
    table = pd.read_csv(swept[0] / "trends.csv", dtype={"topology": str})
    columns = ["graph", "adjusted_homophily", "blocks", "topology", "split", "val", "test"]
    assert list(table.columns[:7]) == columns
    keys = table[["graph", "blocks", "topology", "split"]].itertuples(index=False, name=None)
    assert list(keys) == list(product(["'=cmd", *NAMES[1:]], BLOCKS, ["false", "true"], [0, 1]))


def test_a_row_is_what_training_that_stack_alone_gives(swept, files, tmp_path):
    rows = pd.read_csv(swept[0] / "trends.csv").query("graph == @NAMES[2] and blocks == 'PT'")
    run = nas.run_training(
        RECIPE.replace(blocks="PT"), files[2], out=tmp_path, **QUICK | {"max_epochs": 8}
    )
    store, nodes = RunStore.open(run.path), read_nodes(run.path)
    # A sweep scores each split's own outputs, with no calibration.
    outputs = [read_outputs(store.model_path(run.best.key, split)) for split in (0, 1)]
    alone = [run.summary["best"]["val"], Scorer(nodes, "accuracy", 1).mean(outputs)]
    means = rows[rows["topology"]][["val", "test"]].mean().tolist()
    assert means == pytest.approx(alone, abs=1e-5)


def test_the_page_shows_every_plot_and_sentence_and_keeps_names_as_text(swept, browser):
    out, run = swept
    page = browser.new_page()
    page.goto((out / "trends.html").as_uri())
    widths = page.eval_on_selector_all("img", "all => all.map(each => each.naturalWidth)")
    assert len(widths) == len(list(out.glob("plots/*.svg"))) == 12 and all(widths)
    assert set(NAMES) <= set(page.locator("#graphs td").all_text_contents())
    sentences = pd.read_csv(out / "findings.csv")["sentence"]
    assert sorted(page.locator("li").all_text_contents()) == sorted(sentences)
    winner = nas.Run.open(run).best.architecture.name
    assert winner in page.locator("#searched td").all_text_contents()
    assert pd.read_csv(out / "winners.csv")["blocks"].tolist() == [winner]


def test_a_stopped_sweep_resumes_to_the_same_table(swept, files, tmp_path):
    slow = ["--synthetic", "--num-nodes", 60, "--steps", 2, "--seeds", 20, *SHORT, "--no-ray"]
    process = start("trends", *slow, "--out", tmp_path / "stopped")
    wait_until(lambda: list(tmp_path.glob("stopped/batches/*.json")))
    process.send_signal(signal.SIGINT)
    assert "nas.trends --resume" in process.communicate()[1] and process.returncode == 130

    folder = shutil.copytree(swept[0], tmp_path / "moved")
    lost, torn, kept = sorted(folder.glob("batches/*.json"))
    lost.unlink()
    torn.write_text(torn.read_text()[:50])
    before = kept.stat().st_mtime_ns
    resumed, whole = sweep(None, folder), pd.read_csv(swept[0] / "trends.csv")
    np.testing.assert_allclose(resumed[["val", "test"]], whole[["val", "test"]], atol=1e-5)
    assert kept.stat().st_mtime_ns == before


def test_a_resumed_sweep_refuses_other_settings_and_other_data(tmp_path):
    file, out = save(tmp_path / "a.npz", small_graph()), tmp_path / "out"
    table = sweep(out, datasets=[str(file)], max_depth=1, max_epochs=1, num_splits=1)
    save(file, small_graph(seed=1))
    pd.testing.assert_frame_equal(sweep(None, out), table)  # finished, so it needs no graph
    with pytest.raises(InputError, match="--max-depth was 1, not 2"):
        sweep(None, out, max_depth=2)
    with pytest.raises(InputError, match="already holds a run"):
        sweep(out, datasets=[str(file)])
    shutil.rmtree(out / "batches")
    with pytest.raises(InputError, match="The graph has changed"):
        sweep(None, out)


def test_generated_graphs_hit_the_homophily_and_share_all_else():
    datasets = Trends.load(TrendSettings(synthetic=True, steps=5, seeds=2, degree=6, classes=4))
    within = np.tile(np.linspace(0, 0.96, 5), 2)
    facts = pd.DataFrame([dataset.summary.facts for dataset in datasets])
    assert facts["edge_homophily"].tolist() == pytest.approx(within, abs=1e-3)
    assert facts["adjusted_homophily"].tolist() == pytest.approx((within - 0.25) / 0.75, abs=0.01)
    assert (2 * facts["edges"] / facts["nodes"] == 6).all()
    prints = pd.DataFrame([dataset.summary.fingerprint for dataset in datasets]).nunique()
    assert prints[["features", "labels", "splits", "edges"]].tolist() == [2, 2, 2, 10]


def test_winners_alone_need_no_training_and_stay_on_resuming(swept, tmp_path):
    command("trends", "--runs", swept[1], "--out", tmp_path)
    assert len(list(tmp_path.glob("plots/winners-*.svg"))) == 2
    assert json.loads((tmp_path / "experiment.json").read_text())["graphs"] == []
    assert pd.read_csv(tmp_path / "trends.csv").empty

    drawn = [tmp_path / "trends.html", tmp_path / "winners.csv"]
    before = [file.read_text() for file in drawn]
    drawn[1].unlink()
    command("trends", "--resume", tmp_path)
    assert drawn[1].read_text() == before[1] and len(drawn[0].read_text()) == len(before[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give --datasets"),
        (["--datasets", "cora", "--synthetic"], "exclude each other"),
        (["--datasets=cora", "texas", "--degree", 4], "--degree applies to --synthetic only"),
        (["--synthetic", "--max-depth", 9], "max_depth cannot be"),
    ],
)
def test_a_mistake_ends_with_one_message(arguments, message, tmp_path):
    done = command("trends", *arguments, status=2, cwd=tmp_path)
    assert re.fullmatch(f"Error: .*{message}.*\n", done.stderr) and not list(tmp_path.iterdir())
