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
from gnnformer import InputError, register_propagation
from gnnformer.config import BLOCKS
from gnnformer.data.synthetic import synthetic_graph
from gnnformer.propagation import PROPAGATIONS
from nas.cli.console import Console
from nas.experiments.trends.design import RECIPES
from nas.experiments.trends.gains import graph_table
from nas.experiments.trends.settings import TrendSettings
from nas.experiments.trends.sweep import Trends
from nas.results.intervals import Scorer
from nas.storage.models import read_outputs
from nas.storage.nodes import read_nodes
from nas.storage.run_store import RunStore
from nas.storage.settings import Resources

SHORT = ["--max-depth", 1, "--max-epochs", 8, "--num-splits", 2, "--device", "cpu"]
SHORT += ["--recipes", 2, "--propagations", "gated"]
TINY = {"max_depth": 1, "max_epochs": 1, "num_splits": 1, "recipes": 1}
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
    assert "on Ray" in done.stdout and "54/54 models" in done.stdout and not done.stderr
    return out, run


def test_the_table_has_a_row_per_graph_architecture_and_split(swept):
    table = pd.read_csv(swept[0] / "trends.csv", dtype={"topology": str})
    columns = ["graph", "adjusted_homophily", "blocks", "topology", "split", "val", "test"]
    assert list(table.columns[:7]) == columns
    table, kinds = (table[table["propagation"] == name] for name in ("gcn", "gated"))
    assert kinds["blocks"].tolist() == ["TP"] * 6
    keys = table[["graph", "blocks", "topology", "split"]].itertuples(index=False, name=None)
    assert list(keys) == list(product(["'=cmd", *NAMES[1:]], BLOCKS, ["false", "true"], [0, 1]))


def test_a_row_is_what_that_stack_gives_alone_with_the_recipe_that_validates_best(
    swept, files, tmp_path
):
    rows = pd.read_csv(swept[0] / "trends.csv").query("graph == @NAMES[2] and blocks == 'PT'")
    alone = {}
    for name in ("paper", "light"):
        candidate, out = RECIPES[name].replace(blocks="PT"), tmp_path / name
        run = nas.run_training(candidate, files[2], out=out, **QUICK | {"max_epochs": 8})
        store, scorer = RunStore.open(out), Scorer(read_nodes(out), "accuracy", 1)
        # A sweep scores each split's own outputs, with no calibration.
        tests = scorer.scores([read_outputs(store.model_path(run.best.key, n)) for n in (0, 1)])
        alone[name] = np.column_stack([[each.val for each in store.finalists[0].splits], tests])
    for row in rows[rows["topology"]].itertuples():
        assert [row.val, row.test] == pytest.approx(alone[row.recipe][row.split], abs=1e-5)
        assert all(row.val > scores[row.split, 0] - 1e-5 for scores in alone.values())


def test_the_page_shows_every_plot_and_the_answers_and_keeps_names_as_text(swept, browser):
    out, run = swept
    page = browser.new_page()
    page.goto((out / "trends.html").as_uri())
    widths = page.eval_on_selector_all("img", "all => all.map(each => each.naturalWidth)")
    assert len(widths) == len(list(out.glob("plots/*.svg"))) == 5 and all(widths)
    assert set(NAMES) <= set(page.locator("#graphs td").all_text_contents())
    sentence = pd.read_csv(out / "findings.csv")["sentence"][0]
    assert page.locator("#verdict p").first.text_content() == f"Does P help? {sentence}"
    assert "'=cmd,'=cmd," in (out / "graphs.csv").read_text()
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
    table = sweep(out, datasets=[str(file)], **TINY)
    assert set(sweep(None, out, source=["a=mine"])["source"]) == {"mine"}
    with pytest.raises(InputError, match="graph in --source 'b'"):
        sweep(None, out, source=["b=mine"])
    save(file, small_graph(seed=1))
    pd.testing.assert_frame_equal(sweep(None, out), table)  # finished, so it needs no graph
    with pytest.raises(InputError, match="--max-depth was 1, not 2"):
        sweep(None, out, max_depth=2)
    with pytest.raises(InputError, match="already holds a run"):
        sweep(out, datasets=[str(file)])
    shutil.rmtree(out / "batches")
    with pytest.raises(InputError, match="The graph has changed"):
        sweep(None, out)


def test_all_takes_the_files_and_folders_of_tables_in_the_data_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("gnnformer.data.datasets.benchmarks.cache_folder", lambda: tmp_path)
    with pytest.raises(InputError, match="found no graph"):
        sweep(tmp_path / "out", datasets=["all"], data_dir=tmp_path)
    (folder := tmp_path / "tables/shop-east").mkdir(parents=True)
    save(tmp_path / "tables/shop-west.npz", small_graph())
    graph = small_graph(seed=1)
    nodes = pd.DataFrame(graph.features).add_prefix("x").assign(label=graph.labels)
    nodes.to_csv(folder / "Nodes.csv.gz", index_label="id")
    with pytest.raises(InputError, match="needs one table of edges"):
        sweep(tmp_path / "out", datasets=["all"], data_dir=tmp_path)
    edges = np.transpose(graph.adjacency.nonzero())
    pd.DataFrame(edges, columns=["source", "target"]).to_parquet(folder / "shop_edges.parquet")
    table = sweep(tmp_path / "out", datasets=["all"], data_dir=tmp_path, **TINY)
    assert table["graph"].unique().tolist() == ["shop-east", "shop-west"]
    assert set(table["source"]) == {"shop"} and table["test"].notna().all()


def test_a_large_graph_is_sampled_and_tested_on_the_sample_s_test_nodes(tmp_path):
    graph = synthetic_graph(nodes=1500, homophily=0.9, signal=4)
    options = TINY | {"datasets": [str(save(tmp_path / "g.npz", graph))], "sample_nodes": 300}
    (dataset,) = Trends.load(TrendSettings.parse(options))
    tested = dataset.sample[dataset.nodes.splits[0].test]
    assert len(tested) > 40 and set(tested) <= set(dataset.splits[0].test)
    table = sweep(tmp_path / "out", **options | {"max_epochs": 20})
    assert set(table["sampled"]) == {300} and table["test"].median() > 0.9


def test_a_plugin_s_p_is_compared_with_the_paper_s(tmp_path):
    register_propagation("deaf", lambda adjacency: 0 * adjacency)
    try:
        graphs = {"synthetic": True, "steps": 2, "seeds": 1, "num_nodes": 200, "signal": 0.5}
        table = sweep(tmp_path, **graphs | TINY | {"max_epochs": 15})
    finally:
        del PROPAGATIONS["deaf"]
    assert graph_table(table)["gain_kind_deaf"].iloc[-1] < -10
    with pytest.raises(InputError, match="'deaf' from a plugin"):
        sweep(None, tmp_path)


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
        (["--synthetic", "--propagations", "gnc"], "propagation 'gnc'"),
        (["--synthetic", "--max-depth", 9], "max_depth cannot be"),
    ],
)
def test_a_mistake_ends_with_one_message(arguments, message, tmp_path):
    done = command("trends", *arguments, status=2, cwd=tmp_path)
    assert re.fullmatch(f"Error: .*{message}.*\n", done.stderr) and not list(tmp_path.iterdir())
