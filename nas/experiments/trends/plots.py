"""The plots of `nas.trends`. Gains are in points of the test score."""

import math

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from gnnformer.config import BLOCKS
from nas.experiments.trends.gains import QUESTIONS, depth_of, share_of_p
from nas.reporting.graph_map import in_points, winner_mark
from nas.reporting.style import BLUE, GREY, GRID, INK, RED, new_panels, shortened
from nas.results.known_graphs import MEASURES

_MARKERS = "osD^vP<>X"
_LEGEND_COLUMNS = 5
_LEGEND_ABOVE = {
    "loc": "lower center",
    "fontsize": 7.5,
    "borderpad": 0,
    "borderaxespad": 0.2,
    "handletextpad": 0,
    "columnspacing": 0.3,
}


def plot_answers(gains: pd.DataFrame, found: pd.DataFrame) -> Figure:
    """A row for each comparison: every graph's gain, and the mean with its interval."""
    figure, (axes,) = new_panels(1, 1.2 + 0.3 * len(found))
    by_series, labels = gains.groupby(["question", "level"])["gain"], []
    in_points(axes, "x")
    axes.axvline(0, color=GREY, lw=0.8)
    for place, row in enumerate(found.itertuples()):
        question, own = QUESTIONS[row.question], by_series.get_group((row.question, row.level))
        if place and row.question != found["question"].iloc[place - 1]:
            axes.axhline(place - 0.5, color=GRID, lw=1)
        above = [place - 0.25] * len(own)
        axes.plot(own, above, "o", ms=4, c=BLUE, alpha=0.5, mew=0, label="a graph")
        axes.hlines(place, row.low, row.high, INK, lw=1.5, label="95 % interval")
        if row.verdict == "holds":
            axes.plot(row.value, place, "D", c=RED, label="mean, clear of noise")
        else:
            axes.plot(row.value, place, "D", c=INK, mfc="white", label="mean")
        label = f"{question.subject.format(row.level)}, against {question.other}"
        labels.append(label.replace("stacks with ", ""))
    axes.set_yticks(range(len(found)), labels)
    axes.set(xlabel="points gained", ylim=(len(found) - 0.5, -0.5))
    _legend(figure)
    return figure


def plot_gains(gains: pd.DataFrame, measure: str) -> Figure:
    """A panel for each question: the graphs' gains against one of their measures."""
    figure = Figure((10.5, 6.8), layout="constrained")
    panels = figure.subplots(2, len(QUESTIONS) // 2, sharex=True).flat
    for axes, (key, question) in zip(panels, QUESTIONS.items(), strict=True):
        axes.axhline(0, color=GREY, lw=0.8)
        levels = gains[gains["question"] == key].groupby("level", sort=False)
        for number, (level, rows) in enumerate(levels):
            marker = _MARKERS[number % len(_MARKERS)]
            label = question.subject.format(level).removeprefix("stacks with ")
            axes.plot(rows[measure], rows["gain"], marker, ms=4, alpha=0.8, mew=0, label=label)
        if not len(levels):
            axes.text(0.5, 0.5, "not in this sweep", ha="center", transform=axes.transAxes)
            axes.set_yticks([])
        if any(levels.groups):
            axes.legend(bbox_to_anchor=(0.5, 1), ncols=_LEGEND_COLUMNS, **_LEGEND_ABOVE)
        axes.set_title(question.asked, pad=6 + 11 * math.ceil(len(levels) / _LEGEND_COLUMNS))
        axes.set_ylabel(f"points over {question.other}")
    figure.supxlabel(MEASURES[measure], fontsize="medium")
    return figure


def plot_winners(swept: pd.DataFrame, searched: pd.DataFrame, measure: str) -> Figure:
    """The first block, the share of P and the depth of each graph's best stack."""
    figure, (first, share, depth) = new_panels(3, 3.1, share_y=False)
    for axes, height in (
        (first, lambda blocks: BLOCKS.index(blocks[:2])),
        (share, share_of_p),
        (depth, depth_of),
    ):
        if len(swept):
            label = "the sweep's best stack, by validation"
            y = swept["blocks"].map(height)
            axes.plot(swept[measure], y, "o", color=BLUE, alpha=0.45, mew=0, label=label)
        for number, row in enumerate(searched.to_dict("records")):
            label = f"search on {shortened(row['graph'], 20)}"
            axes.plot(row[measure], height(row["blocks"]), label=label, **winner_mark(number))
        axes.set_xlabel(MEASURES[measure])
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


def _legend(figure: Figure) -> None:
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=4)
    figure.set_figheight(figure.get_figheight() + 0.2 * (len(entries) // 4))
