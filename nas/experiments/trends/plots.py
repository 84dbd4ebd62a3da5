"""The plots of `nas.trends`. Gains are in points of the test score."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from gnnformer.config import BLOCKS
from nas.experiments.trends.bootstrap import Bootstrap
from nas.experiments.trends.gains import AXES, depth_of, share_of_p
from nas.reporting.style import BLUE, GREEN, GREY, INK, ORANGE, RED, new_panels, shortened

_LOOKS = {
    "off": (BLUE, "o", "topology term off"),
    "on": (ORANGE, "s", "topology term on"),
    "": (GREEN, "o", "mean over stacks"),
}
_TITLES = {"graph": "through {}", "first": "first block {}"}
_GAINS = {
    "graph": "points over ignoring the graph",
    "first": "points over the average stack",
    "share": "points over the average stack",
    "depth": "points over one block",
    "order": "points",
}
_MARKS, _MARK_COLOURS = "*^vDPXs<>hp", (RED, INK, "#CC79A7")
_MOST_NUMBERED = 16  # rows of a heat map whose cells have room for their values


def plot_gains(gains: pd.DataFrame, axis: str, winners: pd.DataFrame) -> Figure:
    """One factor: a panel per level, with the searches' `winners` where they belong."""
    factor, levels = gains["factor"].iloc[0], gains["level"].unique()
    figure, panels = new_panels(len(levels), 3.1, width=min(10.5, 1 + 4 * len(levels)))
    for axes, level in zip(panels, levels, strict=True):
        axes.axhline(0, color=GREY, lw=0.8)
        for term, rows in gains[gains["level"] == level].groupby("term"):
            _draw_series(axes, rows, axis, *_LOOKS[str(term)])
        own = winners[winners["route"] == level]
        _draw_searched(axes, own, axis, own["gain"])
        axes.set(title=_TITLES.get(factor, "{}").format(level), xlabel=AXES[axis])
    panels[0].set_ylabel(_GAINS[factor])
    _legend(figure)
    return figure


def _draw_series(
    axes: Axes, rows: pd.DataFrame, axis: str, colour: str, marker: str, label: str
) -> None:
    """Generated graphs get the mean at each level of homophily, and real ones a fitted line."""
    generated = rows["place"].duplicated().any()
    size, alpha = (2, 0.35) if generated else (4, 0.9)
    axes.plot(rows[axis], rows["gain"], marker, ms=size, color=colour, alpha=alpha, mew=0)
    if generated:
        places = [own for _, own in rows.groupby("place")]
        places.sort(key=lambda own: own["adjusted_homophily"].mean())
        x = np.array([own[axis].mean() for own in places])
        estimates = [Bootstrap(own["unit"]).mean(own["gain"]) for own in places]
    else:
        x = np.linspace(rows[axis].min(), rows[axis].max(), 20)
        estimates = Bootstrap(np.arange(len(rows))).line(rows[axis], rows["gain"], x)
    value, low, high, _ = np.array(estimates).T
    axes.plot(x, value, color=colour, marker=marker, markevery=[], ms=4, label=label)
    limits = axes.dataLim.frozen()
    axes.fill_between(x, low, high, color=colour, alpha=0.15, lw=0)
    axes.dataLim.set(limits)  # a wide band must not flatten the points


def _draw_searched(axes: Axes, winners: pd.DataFrame, axis: str, y: pd.Series) -> None:
    """Each search keeps its own mark in every plot. Names beside the marks would collide."""
    for number, height in y.dropna().items():
        marker, colour = _MARKS[number % len(_MARKS)], _MARK_COLOURS[number % len(_MARK_COLOURS)]
        label = f"search on {shortened(winners['graph'][number], 20)}"
        axes.plot(
            winners[axis][number], height, marker, ms=8, mfc="none", mew=1.3, c=colour, label=label
        )


def plot_winners(swept: pd.DataFrame, searched: pd.DataFrame, axis: str) -> Figure:
    """The first block, the share of P and the depth of each graph's best stack."""
    figure, (first, share, depth) = new_panels(3, 3.1, share_y=False)
    for axes, measure in (
        (first, lambda blocks: BLOCKS.index(blocks[:2])),
        (share, share_of_p),
        (depth, depth_of),
    ):
        if len(swept):
            label = "the sweep's best stack, by validation"
            y = swept["blocks"].map(measure)
            axes.plot(swept[axis], y, "o", color=BLUE, alpha=0.45, mew=0, label=label)
        _draw_searched(axes, searched, axis, searched["blocks"].map(measure))
        axes.set_xlabel(AXES[axis])
        axes.margins(0.12)
    first.set(title="first block", yticks=range(len(BLOCKS)), yticklabels=BLOCKS, ylim=(-0.5, 3.5))
    share.set(title="share of P", ylim=(-0.15, 1.15))
    share.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    deepest = max(map(depth_of, [*swept["blocks"], *searched["blocks"]]), default=1)
    depth.set_yscale("log", base=2)
    depth.set(title="blocks", ylim=(0.8, 1.3 * max(deepest, 2)))
    depth.yaxis.set_major_formatter("{x:g}")
    _legend(figure)
    return figure


def plot_block_map(gains: pd.DataFrame, places: pd.Series) -> Figure:
    """Each first block's gain on each graph. `places` holds each row's label, in order."""
    first = gains[gains["factor"] == "first"]
    maps = {
        str(term): own.pivot_table("gain", "place", "level").reindex(places.index, columns=BLOCKS)
        for term, own in first.groupby("term")
    }
    reach = max(float(np.nanmax(each.abs())) for each in maps.values()) or 1
    return _heat_maps(maps, places, BLOCKS, reach, _GAINS["first"], "first block")


def plot_transfer(transfers: pd.DataFrame, places: pd.Series) -> Figure:
    """How alike each pair of graphs ranks the stacks."""
    swapped = transfers.rename(columns={"place": "place_other", "place_other": "place"})
    maps = {
        str(term): own.pivot_table("correlation", "place", "place_other").reindex(
            places.index, columns=places.index
        )
        for term, own in pd.concat([transfers, swapped]).groupby("term")
    }
    names = [shortened(place, 20) for place in places.index]
    return _heat_maps(maps, places, names, 1, "rank correlation of the stacks", "")


def _heat_maps(
    maps: dict[str, pd.DataFrame],
    rows: pd.Series,
    columns: tuple[str, ...] | list[str],
    reach: float,
    meaning: str,
    xlabel: str,
) -> Figure:
    turned = max(map(len, columns)) > 5 or len(columns) > 10
    figure, panels = new_panels(len(maps), np.clip(1.2 + 0.9 * turned + 0.27 * len(rows), 2.8, 14))
    for axes, (term, cells) in zip(panels, maps.items(), strict=True):
        image = axes.pcolormesh(cells.astype(float), cmap="PuOr", vmin=-reach, vmax=reach)
        for (row, column), value in np.ndenumerate(cells.to_numpy(float)):
            if len(rows) <= _MOST_NUMBERED and not np.isnan(value):
                ink = "white" if abs(value) > 0.6 * reach else INK
                text = f"{value:z.1f}"
                axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", c=ink, size=7.5)
        axes.set_xticks(np.arange(len(columns)) + 0.5, columns, rotation=90 * turned)
        axes.set_yticks(np.arange(len(rows)) + 0.5, rows)
        axes.set(title=_LOOKS[term][2], xlabel=xlabel, ylim=(len(rows), 0))
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    panels[0].set_ylabel("by adjusted homophily")
    figure.colorbar(image, ax=panels, label=meaning)
    return figure


def _legend(figure: Figure) -> None:
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=4)
    figure.set_figheight(figure.get_figheight() + 0.2 * (len(entries) // 4))
