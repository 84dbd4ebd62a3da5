"""The table that ships, and the advice that `describe` takes from it."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from manual import ROOT
from scipy.sparse import csr_array
from support import command

from gnnformer.data.splits import choose_splits
from gnnformer.data.synthetic import synthetic_graph
from gnnformer.homophily import measured_facts
from nas.cli.advice import advice_data, advice_for, advice_text
from nas.reporting.graph_map import Winner, plot_graph_map
from nas.results.known_graphs import MEASURES, NEAREST, known_graphs


def advice(graph):
    return advice_for(graph, measured_facts(graph, choose_splits(graph)[1][0]))


def described(*arguments):
    return json.loads(command("describe", *arguments, "--json").stdout)


def test_the_table_is_whole():
    known = known_graphs()
    assert len(set(known.names)) == len(known.names) == 27
    assert np.isfinite([known.gains, *known.measures.values()]).all()


@pytest.mark.parametrize("name", ["texas", "minesweeper"])
def test_the_table_holds_the_measures_that_describe_takes_today(data_dir, name):
    known, facts = known_graphs(), described("--dataset", name)
    (at,) = np.flatnonzero(known.names == name)
    for measure, values in known.measures.items():
        assert values[at] == pytest.approx(facts[measure], rel=0.02)
    assert facts["nearest"][0] == name and len(facts["nearest"]) == NEAREST


@pytest.mark.parametrize(("homophily", "helps"), [(0.9, True), (0.25, False)])
def test_a_table_in_which_a_measure_predicts_gives_advice(monkeypatch, homophily, helps):
    planted = replace(known_graphs(), gains=known_graphs().measures["probe_gain"])
    monkeypatch.setattr("nas.cli.advice.known_graphs", lambda: planted)
    given = advice(synthetic_graph(nodes=2000, classes=4, homophily=homophily))
    assert advice_data(given)["p_helps"] is helps
    text = " ".join(advice_text(given).split())
    assert f"is {'likely' if helps else 'unlikely'} to" in text
    assert f"right on {given.right}," in text and given.right > given.commonest


def test_advice_that_does_not_beat_the_commonest_answer_is_withheld(monkeypatch):
    planted = replace(known_graphs(), gains=np.full(27, 5.0))
    monkeypatch.setattr("nas.cli.advice.known_graphs", lambda: planted)
    given = advice(synthetic_graph(homophily=0.9))
    assert advice_data(given)["p_helps"] is None and len(advice_data(given)["nearest"]) == NEAREST
    assert "likely" not in advice_text(given)


def test_a_graph_unlike_the_known_ones_gets_no_advice():
    graph = synthetic_graph(nodes=400)
    unlike = {
        "under 150 labels": synthetic_graph(nodes=140),
        "not drawn at random": replace(graph, held_out="whole groups"),
        "too few of its edges": replace(graph, adjacency=csr_array((400, 400), dtype=np.float32)),
    }
    for reason, each in unlike.items():
        assert reason in " ".join(advice_text(advice(each)).split())
        assert advice_data(advice(each)) == {"nearest": [], "p_helps": None}


def test_the_findings_say_how_often_the_advice_is_right():
    given = known_graphs().advise(dict.fromkeys(MEASURES, 0))
    text = re.sub(r"[\s*]+", " ", (ROOT / "docs/findings.md").read_text())
    assert f"right on {given.right} of the 27" in text
    assert f"commonest answer is right on {given.commonest}" in text


@pytest.mark.parametrize("gain", [4.5, None])
def test_a_winner_takes_its_place_among_the_known_graphs(gain):
    facts = {"adjusted_homophily": 0.3, "probe_gain": -2}
    figure = plot_graph_map(known_graphs(), [Winner("mine", facts, gain)])
    for axes, value in zip(figure.axes, facts.values(), strict=True):
        lines = {line.get_label(): line.get_xydata() for line in axes.lines}
        assert lines["a graph"][:, 1].tolist() == known_graphs().gains.tolist()
        assert set(lines["mine"][:, 0]) == {value}
        assert gain is None or lines["mine"][:, 1].tolist() == [gain]
