"""The trends' statistics, on tables whose truth is known."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gnnformer.config import BLOCKS
from nas.experiments.trends.bootstrap import Bootstrap
from nas.experiments.trends.findings import findings, summary_lines
from nas.experiments.trends.gains import gains, transfers

STACKS = ["-".join(s) for depth in (1, 2, 3) for s in product(BLOCKS, repeat=depth)]


def table(effect=lambda t: 0, graphs=12, splits=2, noise=0.01, seed=0, stacks=STACKS[:20]):
    """Each graph has its own level, and each stack its own luck on it, shared by the splits."""
    random = np.random.default_rng(seed)
    cells = product(range(graphs), stacks, (False, True), range(splits))
    t = pd.DataFrame(cells, columns=["number", "blocks", "topology", "split"])
    t["graph"], t["generator_seed"] = "g" + t["number"].astype(str), np.nan
    t["adjusted_homophily"] = np.linspace(-0.3, 0.9, graphs)[t["number"]]
    t["label_informativeness"] = random.random(graphs)[t["number"]]
    luck = np.repeat(random.normal(size=len(t) // splits), splits) + random.normal(size=len(t))
    t["test"] = random.uniform(0.4, 0.7, graphs)[t["number"]] + noise * luck + effect(t)
    return t


def finding(found, *key):
    return found.set_index(["factor", "level", "term", "statistic"]).loc[key]


def gain(t, *key):
    return gains(t).set_index(["factor", "level", "term", "graph"])["gain"].sort_index().loc[key]


def test_a_planted_gain_and_a_planted_slope_are_found():
    def effect(t):
        first = t["blocks"].str[:2]
        return 0.04 * (first == "TP") + 0.08 * (first == "PP") * (t["adjusted_homophily"] - 0.3)

    found = findings(table(effect))
    # A quarter of the stacks have each effect, which lifts the average that they are set against.
    mean = finding(found, "first", "TP", "off", "mean")
    slope = finding(found, "first", "PP", "off", "adjusted_homophily")
    assert (mean["verdict"], slope["verdict"]) == ("holds", "holds")
    assert mean["low"] < 3 < mean["high"] and slope["low"] < 6 < slope["high"]
    assert "starting with TP beats the average stack" in mean["sentence"]
    assert "rises with adjusted homophily" in slope["sentence"]
    assert finding(found, "first", "PP", "off", "mean")["verdict"] == "noise"
    assert finding(found, "transfer", "", "off", "mean")["verdict"] == "holds"

    lines = summary_lines(found)
    assert mean["sentence"] in " ".join(map(str.strip, lines)) and max(map(len, lines)) < 80
    assert any(line.startswith("  label informativeness  ") for line in lines)


@pytest.mark.parametrize(("seed", "graphs", "splits"), [(0, 12, 2), (1, 5, 30), (2, 8, 10)])
def test_nothing_holds_in_noise_however_many_splits_repeat_it(seed, graphs, splits):
    found = findings(table(graphs=graphs, splits=splits, seed=seed))
    assert len(found) > 80 and set(found["verdict"]) == {"noise"}


def test_two_graphs_are_too_few_to_judge():
    found = findings(table(lambda t: 0.2 * t["topology"], graphs=2, splits=10))
    assert set(found["verdict"]) == {"too few"}
    assert finding(found, "graph", "the topology term", "", "mean")["value"] == pytest.approx(
        20, 0.05
    )


def test_generated_graphs_are_resampled_by_seed():
    t = table(lambda t: 0.2 * t["topology"], graphs=12)
    t["edge_homophily"] = t["number"] // 2
    assert set(findings(t.assign(generator_seed=t["number"] % 2))["verdict"]) == {"too few"}
    pairs = transfers(t.assign(generator_seed=t["number"] % 2))
    assert len(pairs) == 2 * 36 and (pairs["unit"] != pairs["unit_other"]).all()


@pytest.mark.parametrize("units", [4, 10])
def test_intervals_cover_the_truth_about_as_often_as_they_claim(units):
    random, resampled = np.random.default_rng(0), Bootstrap(np.arange(units))
    x = np.linspace(0, 1, units)
    samples = random.normal(size=(300, units))
    means, slopes = [resampled.mean(y) for y in samples], [resampled.slope(x, y) for y in samples]
    assert 0.92 < np.mean([each.low < 0 < each.high for each in means]) < 0.98
    assert np.mean([each.low < 0 < each.high for each in slopes]) > 0.92


@given(st.lists(st.floats(-50, 50), min_size=4, max_size=12))
def test_estimates_are_the_plain_mean_and_the_least_squares_line(y):
    x, resampled = np.arange(len(y)) ** 1.5, Bootstrap(np.arange(len(y)))
    slope, zero = np.polyfit(x, y, 1)
    assert resampled.mean(y).value == pytest.approx(np.mean(y), abs=1e-8)
    assert resampled.slope(x, y).value == pytest.approx(slope, abs=1e-8)
    assert resampled.line(x, y, [2])[0].value == pytest.approx(zero + 2 * slope, abs=1e-8)


def test_gains_are_means_over_the_right_stacks():
    def effect(t):
        has_p, depth = t["blocks"].str.contains("P"), t["blocks"].str.count("-") + 1
        return 0.1 * has_p + 0.03 * t["topology"] + 0.16 * (t["blocks"] == "TP-TP") * (depth == 2)

    t = table(effect, graphs=1, noise=0)
    assert gain(t, "graph", "the topology term", "", "g0") == pytest.approx(3)
    assert gain(t, "graph", "P", "", "g0") == pytest.approx(10 + 16 / 18)
    assert gain(t, "order", "TP over PT", "on", "g0") == pytest.approx(8)
    assert gain(t, "depth", "2 blocks", "off", "g0") == pytest.approx((150 + 16) / 16 - 7.5)
    assert gain(t, "share", "no P", "off", "g0") == pytest.approx(-(180 + 16) / 20)


def test_graphs_of_different_depths_compare_on_the_stacks_they_share():
    t = table(lambda t: 0.3 * (t["blocks"] == "TP-TP-TP"), graphs=2, noise=0, stacks=STACKS)
    t = t[(t["graph"] == "g0") | t["blocks"].isin(STACKS[:20])]
    assert gain(t, "first", "TP", "off").tolist() == pytest.approx([0, 0])
    assert gain(t, "depth", "3 blocks", "off").to_dict() == {"g0": pytest.approx(30 / 64)}


def test_failed_models_are_left_out():
    t = table(lambda t: 0.1 * t["topology"], graphs=3, noise=0)
    t.loc[(t["blocks"] == "PP") | (t["graph"] == "g1"), "test"] = np.nan
    assert gain(t, "graph", "both", "").to_dict() == pytest.approx({"g0": 10, "g2": 10})
