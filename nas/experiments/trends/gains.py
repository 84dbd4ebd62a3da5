"""The questions, and each graph's answer to them: a gain, in points of its test score.

A gain compares means over stacks. Maxima would favour the group with more stacks in it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from nas.experiments.trends.design import PAPER_P, tp_stack
from nas.results.known_graphs import MEASURES


class Question(NamedTuple):
    """`subject` is who gains, with a place for the level, and `other` is over what."""

    asked: str
    subject: str
    other: str


QUESTIONS = {
    "p": Question("Does P help?", "stacks with P", "stacks with no P"),
    "first": Question("P or T first?", "stacks that start with T", "the same steps in reverse"),
    "share": Question("What share of P?", "stacks with {} P", "stacks with half P"),
    "depth": Question("How deep?", "{} TP blocks", "one TP block"),
    "kind": Question("Which kind of P?", "stacks with {}", f"stacks with {PAPER_P}"),
    "topology": Question(
        "Does the topology term help?", "stacks with the topology term", "stacks with none"
    ),
}


def share_of_p(blocks: str) -> float:
    return blocks.count("P") / len(blocks.replace("-", ""))


def depth_of(blocks: str) -> int:
    return blocks.count("-") + 1


def graphs(table: pd.DataFrame) -> pd.DataFrame:
    """A row per graph, by rising homophily."""
    about = ["source", "nodes", "sampled", "metric", *MEASURES]
    rows = table.drop_duplicates("graph").set_index("graph")[about]
    return rows.sort_values("adjusted_homophily", kind="stable")


def gains(table: pd.DataFrame) -> pd.DataFrame:
    """A row per graph, `question` and `level`, with the graph's source and measures."""
    if table.empty:
        return pd.DataFrame(columns=["question", "level", "graph", "gain"])
    series = {(question, level): gain for question, level, gain in _series(table)}
    rows = pd.concat(series, names=["question", "level"]).rename("gain").dropna()
    return rows.reset_index().join(graphs(table), on="graph")


def graph_table(table: pd.DataFrame) -> pd.DataFrame:
    """A row per graph, with a column for each of its gains."""
    rows = gains(table)
    rows["name"] = ("gain " + rows["question"] + " " + rows["level"]).str.split().str.join("_")
    wide = rows.pivot(index="graph", columns="name", values="gain")[rows["name"].unique()]
    return graphs(table).join(wide.round(2)).reset_index()


def _series(table: pd.DataFrame) -> Iterator[tuple[str, str, pd.Series]]:
    means = 100 * table.groupby(["propagation", "topology", "blocks", "graph"])["test"].mean()
    means = means.unstack("graph")
    every, with_term = (means.loc[PAPER_P, topology] for topology in (False, True))
    # Graphs compare on the depths at which all of them trained every stack. Only those hold a PP.
    with_pp = table[table["blocks"].str.contains("PP")]
    full = with_pp.groupby("graph")["blocks"].agg(lambda stacks: max(map(depth_of, stacks)))
    short = every[every.index.map(depth_of) <= full.min()]
    stacks, shares = short.index, short.index.map(share_of_p).to_numpy()

    yield "p", "", short[shares > 0].mean() - short[shares == 0].mean()
    t_first = short[stacks.str.fullmatch("T.*P")]
    yield "first", "", (t_first - short.rename(lambda blocks: blocks[::-1])).mean()
    levels = {
        "under half": (shares > 0) & (shares < 0.5),
        "over half": (shares > 0.5) & (shares < 1),
        "only": shares == 1,
    }
    for level, chosen in levels.items():
        yield "share", level, short[chosen].mean() - short[shares == 0.5].mean()
    for depth in sorted({*every.index.map(depth_of)} - {1}):
        yield "depth", str(depth), every.loc[tp_stack(depth)] - every.loc["TP"]
    for kind in table["propagation"][table["propagation"] != PAPER_P].unique():
        yield "kind", kind, (means.loc[kind, False] - every).mean()
    yield "topology", "", (with_term - short).mean()
