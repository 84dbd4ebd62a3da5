"""The promise itself: the printed interval holds the score on the nodes that a user asks about.

Each seed draws a table with known truth, and with some of the traits that mislead a test score.
"""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from sklearn.metrics import roc_auc_score

import nas
from gnnformer import Candidate
from gnnformer.data.source import GraphSource

TABLES, CHANCE_OF_A_TRAIT = 60, 0.25
TRAITS = [
    "row numbers",
    "finer copy",
    "one-hot copy",
    "repeated rows",
    "placeholders",
    "tiny unit",
    "rare class",
    "few labels",
    "noise",
]


def generate(random, traits):
    """A table of nodes with some labels hidden, its edges, and every node's true label."""
    classes, copies = random.integers(2, 5), 4 if "repeated rows" in traits else 1
    entities = 1200 // copies
    rates = np.r_[np.ones(classes - 1), 0.15 if "rare class" in traits else 1]
    truth = random.choice(classes, entities, p=rates / rates.sum())
    skill = 0 if "noise" in traits else random.uniform(1, 2)
    numbers = skill * np.eye(classes, 6)[truth] + random.normal(size=(entities, 6))
    table = pd.DataFrame(numbers).add_prefix("x").assign(truth=truth)
    table["hidden"] = random.random(entities) > 0.5
    if "few labels" in traits:
        table["hidden"] = table.groupby("truth").cumcount() >= (24 * rates).round().clip(4)[truth]
    if "tiny unit" in traits:
        table[["x0", "x1"]] *= 1e-9
    if "placeholders" in traits:
        table.loc[random.random(entities) < 0.02, "x0"] = -9999
    table = table.loc[table.index.repeat(copies)].reset_index(drop=True)

    if "row numbers" in traits:  # an export sorted by label, with the unlabelled rows last
        table = table.iloc[np.argsort(table["truth"].mask(table["hidden"], classes), kind="stable")]
        table["line"] = np.cumsum(1 + (random.random(len(table)) < 0.02))
    truth, hidden = "c" + table.pop("truth").astype(str), table.pop("hidden")
    table["label"] = truth.mask(hidden)
    if "finer copy" in traits:
        table["detail"] = table["label"] + random.choice(["a", "b", "c"], len(table))
    if "one-hot copy" in traits:
        table = table.join(pd.get_dummies(table["label"], prefix="is", dtype=int))
    table.insert(0, "id", "n" + table.index.astype(str))
    edges = pd.DataFrame(random.choice(table["id"], (2400, 2)), columns=["source", "target"])
    return table, edges, truth.set_axis(table["id"])


def space(trial):
    blocks = trial.suggest_categorical("blocks", ["TT", "TP"])
    return Candidate.of(blocks=blocks, hidden=32, topology=False, dropout=0, lr=0.03)


def outcome(seed, folder):
    random = np.random.default_rng(seed)
    traits = [trait for trait in TRAITS if random.random() < CHANCE_OF_A_TRAIT]
    nodes, edges, truth = generate(random, traits)
    nodes.to_csv(folder / "nodes.csv", index=False)
    edges.to_csv(folder / "edges.csv", index=False)
    source = GraphSource(nodes=folder / "nodes.csv", edges=folder / "edges.csv", label="label")
    settings = {"num_splits": 1, "max_epochs": 16, "device": "cpu", "workers": 1}
    run = nas.run_search(source, 2, space=space, out=folder / f"run{seed}", **settings)

    asked = run.predict().query("role == 'unlabelled'").set_index("id")
    if run.summary["metric"] == "roc-auc":
        delivered = roc_auc_score(truth[asked.index] == "c1", asked["probability_c1"])
    else:
        delivered = np.mean(truth[asked.index] == asked["prediction"])
    low, high = run.summary["ensemble"]["test_interval"]
    return {
        **{trait: trait in traits for trait in TRAITS},
        "outside_by": max(low - delivered, delivered - high, 0),
        "width": high - low,
        "beats_guessing": "That beats guessing" in run.summary["verdict"],
    }


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("promise")
    with pytest.MonkeyPatch.context() as patch:
        # Plots, and the pilots that set the pruning, would take most of the time.
        patch.setattr(nas.Run, "export", lambda _: None)
        patch.setattr("nas.tuning.controller.PILOTS", ())
        return pd.DataFrame([outcome(seed, folder) for seed in range(TABLES)])


@pytest.mark.parametrize("trait", [None, *TRAITS])
def test_the_hidden_score_lies_in_the_interval_as_often_as_it_claims(outcomes, trait):
    tables = outcomes[outcomes[trait]] if trait else outcomes
    assert len(tables) >= 8
    assert (tables["outside_by"] > 0).sum() <= binom.ppf(0.995, len(tables), 0.05), tables
    assert tables["outside_by"].max() < 0.1


def test_it_does_not_hold_by_saying_nothing(outcomes):
    ordinary = outcomes[~outcomes[["few labels", "repeated rows", "rare class"]].any(axis=1)]
    assert ordinary["width"].max() < 0.25
    assert ordinary[~ordinary["noise"]]["beats_guessing"].mean() > 0.9
    assert outcomes[outcomes["noise"]]["beats_guessing"].sum() <= 1
