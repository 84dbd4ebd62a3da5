"""The trends' statistics, on tables whose truth is known."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from nas.experiments.trends.design import variants
from nas.experiments.trends.findings import Estimate, findings, judged_measures, summary_lines
from nas.experiments.trends.gains import depth_of, gains, graph_table
from nas.experiments.trends.graphs import source_of
from nas.experiments.trends.page import trends_files
from nas.experiments.trends.settings import TrendSettings
from nas.experiments.trends.winners import searched_winners
from nas.results.known_graphs import MEASURES, KnownGraphs
from nas.storage.manifest import ExperimentManifest
from nas.storage.settings import Resources


def table(effect=lambda t: 0, graphs=14, splits=2, noise=0.01, seed=0, depth=None):
    """Each graph has its own level, and each stack its own luck on it, shared by the splits."""
    random = np.random.default_rng(seed)
    cells = product(range(graphs), variants(depth, ("gcn", "mean")), range(splits))
    t = pd.DataFrame([{"number": n, "split": s} | each._asdict() for n, each, s in cells])
    t["graph"] = t["source"] = "g" + t["number"].astype(str)
    t = t.assign(nodes=100, sampled=0, metric="accuracy")
    for measure in MEASURES:
        t[measure] = random.permutation(np.linspace(0, 1, graphs))[t["number"]]
    luck = np.repeat(random.normal(size=len(t) // splits), splits) + random.normal(size=len(t))
    t["test"] = random.uniform(0.4, 0.7, graphs)[t["number"]] + noise * luck + effect(t)
    return t


def has_p(t):
    return t["blocks"].str.contains("P")


def gain(t, question, level=""):
    return gains(t).query("question == @question and level == @level").set_index("graph")["gain"]


def test_a_planted_gain_is_found_and_so_is_the_measure_that_it_follows():
    t = table(lambda t: 0.3 * has_p(t) * t["two_hop_homophily"])
    found, judged = findings(t), judged_measures(t)
    (row,) = found.query("verdict == 'holds'").itertuples()
    assert row.question == "p" and row.low < 15 < row.high
    best = judged.query("question == 'p'").sort_values("error").iloc[0]
    assert best["measure"] == "two_hop_homophily" and best["holds"]
    assert judged.query("question != 'p'")["holds"].mean() < 0.05
    lines = summary_lines(found, judged)
    said = " ".join(map(str.strip, lines))
    assert row.sentence in said and "The two-hop homophily does best" in said
    assert max(map(len, lines)) < 80
    assert any(line.startswith("  two-hop homophily  ") for line in lines)


@pytest.mark.parametrize(("seed", "graphs", "splits"), [(0, 12, 2), (1, 5, 30), (2, 8, 10)])
def test_nothing_holds_in_noise_however_many_splits_repeat_it(seed, graphs, splits):
    found = findings(table(graphs=graphs, splits=splits, seed=seed))
    assert len(found) == 10 and set(found["verdict"]) == {"noise"}


def test_a_gain_that_only_the_correction_rejects_is_explained():
    """One graph's large gain widens the interval."""
    t = table(lambda t: has_p(t) * (0.012 + 0.1 * (t["number"] == 0)), noise=0)
    row = findings(t).set_index("question").loc["p"]
    assert row["low"] > 0 and row["verdict"] == "noise" and "leaves out 0" in row["sentence"]
    said = " ".join(summary_lines(findings(t), judged_measures(t)))
    assert said.count("leaves out 0") == 1 and "No measure clearly does" in said


def test_graphs_from_one_source_count_as_one():
    t = table(lambda t: 0.2 * t["topology"] * (t["number"] > 0), noise=0)
    found = findings(t.assign(source=t["number"] > 0)).set_index("question")
    assert set(found["verdict"]) == {"too few"}
    assert found.loc["topology", "value"] == pytest.approx(10)


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("texas", "webkb"),
        ("cornell5", "facebook100"),
        ("Twitch_ES", "twitch"),
        ("cora-ml", "planetoid"),
        ("actor", "actor"),
        ("my-own", "mine"),
    ],
)
def test_a_graph_s_source(name, source):
    assert source_of(name, {"my-own": "mine"}) == source


@pytest.mark.parametrize("sources", [4, 10])
def test_intervals_cover_the_truth_about_as_often_as_they_claim(sources):
    random, shared = np.random.default_rng(0), pd.Series(np.arange(3 * sources) // 3)
    samples = random.normal(size=(300, sources))[:, shared]
    estimates = [Estimate.of(pd.Series(values), shared) for values in samples]
    assert 0.92 < np.mean([each.low < 0 < each.high for each in estimates]) < 0.98


def test_gains_are_means_over_the_right_stacks():
    def effect(t):
        own = 0.18 * (t["blocks"] == "TP-TP") + 0.07 * (t["blocks"] == "TP-TP-TP-TP")
        return 0.1 * has_p(t) + 0.03 * t["topology"] - 0.02 * (t["propagation"] == "mean") + own

    row = graph_table(table(effect, graphs=1, noise=0)).filter(like="gain_").iloc[0]
    assert row.to_dict() == pytest.approx(
        {
            "gain_p": 10 + 18 / 18,
            "gain_first": 18 / 5,
            "gain_share_under_half": -18 / 8,
            "gain_share_over_half": -18 / 8,
            "gain_share_only": -18 / 8,
            "gain_depth_2": 18,
            "gain_depth_4": 7,
            "gain_depth_8": 0,
            "gain_kind_mean": -2,
            "gain_topology": 3,
        }
    )


@pytest.mark.parametrize(("depth", "expected"), [(None, 4), (2, 4 / 20 * 4 + 16 / 20 * 8)])
def test_the_topology_term_is_tried_on_single_blocks_unless_a_depth_is_given(depth, expected):
    t = table(lambda t: 0.04 * t["topology"] * t["blocks"].map(depth_of), 1, noise=0, depth=depth)
    assert gain(t, "topology").tolist() == pytest.approx([expected])


def test_graphs_of_different_depths_compare_on_the_stacks_they_share():
    t = table(lambda t: 0.3 * (t["blocks"] == "TP-TP-TP"), graphs=2, noise=0, depth=3)
    t = t[(t["graph"] == "g0") | (t["blocks"].str.count("-") < 2)]
    assert gain(t, "p").tolist() == pytest.approx([0, 0])
    assert gain(t, "depth", "3").to_dict() == {"g0": pytest.approx(30)}


def test_the_page_marks_only_the_measures_that_hold():
    t = table(lambda t: 0.3 * has_p(t) * t["probe_gain"]).assign(
        val=1, protocol="given", num_splits=2
    )
    settings, judged = TrendSettings().model_dump(), judged_measures(t)
    manifest = ExperimentManifest(
        kind="trends", resources=Resources(), settings=settings, graphs=()
    )
    page = trends_files(manifest, t, findings(t), judged, searched_winners([]))["trends.html"]
    assert page.count(b"<td><b>") == judged["holds"].sum() > 0


def test_failed_models_are_left_out():
    t = table(lambda t: 0.1 * t["topology"], graphs=3, noise=0)
    t.loc[(t["blocks"] == "PP") | (t["graph"] == "g1"), "test"] = np.nan
    assert gain(t, "topology").to_dict() == pytest.approx({"g0": 10, "g2": 10})


def test_advice_follows_the_measure_that_predicts():
    t = table(lambda t: 0.1 * has_p(t) * (t["probe_gain"] > 0.5), noise=0.001)
    known = KnownGraphs.of(graph_table(t))
    low, high = (known.advise(dict.fromkeys(MEASURES, 0.5) | {"probe_gain": x}) for x in (0, 1))
    assert (low.helps, high.helps, high.measure) == (False, True, "probe_gain")
    assert high.right >= 12 and high.commonest == 7
    assert (known.measures["probe_gain"][high.nearest] > 0.5).all()


def test_no_advice_is_given_where_only_a_graph_s_own_source_would_bear_it_out():
    """Each source has five like graphs, and its neighbours in every measure are its opposites."""
    sources = np.arange(40) // 5
    columns = dict.fromkeys([*MEASURES, "graph", "source"], sources) | {"gain_p": sources % 2 * 9}
    advice = KnownGraphs.of(columns).advise(dict.fromkeys(MEASURES, 3))
    assert (advice.helps, advice.right, advice.commonest) == (None, 0, 20)
