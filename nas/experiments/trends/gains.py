"""From the table of scores to each graph's gains, in points of its test score.

A gain compares means over stacks. Maxima would favour the group with more stacks in it.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from gnnformer.config import BLOCKS

AXES = {
    "adjusted_homophily": "adjusted homophily",
    "label_informativeness": "label informativeness",
}
SHARES = ("no P", "under half P", "half P", "over half P", "only P")
ROUTES = {(True, False): "P", (False, True): "the topology term", (True, True): "both"}
TERM = {False: "off", True: "on"}


def share_of_p(blocks: str) -> float:
    return blocks.count("P") / len(blocks.replace("-", ""))


def depth_of(blocks: str) -> int:
    return blocks.count("-") + 1


def graphs(table: pd.DataFrame) -> pd.DataFrame:
    """A row per graph, by rising homophily.

    Graphs of one `unit` are not independent evidence, and those of one `place` are drawn together:
    generated graphs have their seed and their level of homophily, and a real graph its own name.
    """
    rows = table.drop_duplicates("graph").set_index("graph")
    about = rows[list(AXES)].assign(unit=rows.index, place=rows.index)
    if rows["generator_seed"].notna().any():
        levels = rows.groupby("edge_homophily")["adjusted_homophily"].transform("mean")
        about = about.assign(unit=rows["generator_seed"], place=levels.map("{:.2f}".format))
    return about.sort_values("adjusted_homophily", kind="stable")


def stack_means(table: pd.DataFrame) -> pd.DataFrame:
    """The mean test score in percent: a row per (topology, blocks), and a column per graph."""
    return 100 * table.pivot_table("test", ["topology", "blocks"], "graph", dropna=False)


def gains(table: pd.DataFrame) -> pd.DataFrame:
    """A row per graph and series. A series is a `factor`, a `level` and the topology `term`."""
    series = {
        (factor, level, term): gain for factor, level, term, gain in _series(stack_means(table))
    }
    rows = pd.concat(series, names=["factor", "level", "term"]).rename("gain").dropna()
    return rows.reset_index().join(graphs(table), on="graph")


def _series(means: pd.DataFrame) -> Iterator[tuple[str, str, str, pd.Series]]:
    depths = means.index.get_level_values("blocks").map(depth_of)
    # Graphs compare only on the depths that all of them trained.
    deepest = means.notna().mul(depths, axis=0).max()
    shared = means[depths <= deepest[deepest > 0].min()]
    blind = shared.loc[False][~shared.loc[False].index.str.contains("P")].mean()
    for (propagates, topology), route in ROUTES.items():
        own = shared.loc[topology]
        yield "graph", route, "", own[own.index.str.contains("P") == propagates].mean() - blind
    for topology, term in TERM.items():
        own = shared.loc[topology]
        stacks = own.index
        for block in BLOCKS:
            yield "first", block, term, own[stacks.str.startswith(block)].mean() - own.mean()
        shares = stacks.map(share_of_p).to_numpy()
        bins = np.sum([shares > 0, shares >= 0.5, shares > 0.5, shares == 1], axis=0)
        for number, level in enumerate(SHARES):
            yield "share", level, term, own[bins == number].mean() - own.mean()
        only = {block: own[stacks.str.fullmatch(f"({block}-?)+")].mean() for block in ("TP", "PT")}
        yield "order", "TP over PT", term, only["TP"] - only["PT"]
        first = {step: own[stacks.str.startswith(step)].mean() for step in "TP"}
        yield "order", "T first over P first", term, first["T"] - first["P"]
        by_depth = means.loc[topology].groupby(depth_of).mean()
        for depth in by_depth.index[1:]:
            yield "depth", f"{depth} blocks", term, by_depth.loc[depth] - by_depth.loc[1]


def transfers(table: pd.DataFrame) -> pd.DataFrame:
    """A row per pair of graphs from different units: how alike they rank the stacks they share."""
    about, means = graphs(table), stack_means(table)
    pairs = pd.DataFrame(combinations(about.index, 2), columns=["graph", "other"])
    pairs = pairs.join(about, on="graph").join(about.add_suffix("_other"), on="other")
    pairs = pairs[pairs["unit"] != pairs["unit_other"]]
    pairs["gap"] = (pairs["adjusted_homophily"] - pairs["adjusted_homophily_other"]).abs()
    parts = []
    for topology, term in TERM.items():
        alike = means.loc[topology].corr("spearman").stack().rename("correlation")
        parts.append(pairs.join(alike.rename_axis(["graph", "other"]), on=["graph", "other"]))
        parts[-1]["term"] = term
    return pd.concat(parts, ignore_index=True).dropna(subset="correlation")
