"""What P gains on many graphs, against two measures. A search's winner takes a place among them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator
from matplotlib.transforms import Bbox

from nas.reporting.style import BLUE, GREY, INK, PALE_INK, RED, shortened
from nas.results.known_graphs import MEASURES, KnownGraphs

_SHOWN = ("adjusted_homophily", "probe_gain")
_TICKS = (-50, -20, -10, -5, -2, 0, 2, 5, 10, 20, 50)
_FONT = 7.5  # points
_NAME_STYLE: dict[str, Any] = {
    "size": _FONT,
    "color": PALE_INK,
    "va": "center",
    "textcoords": "offset points",
}
# A name's offset from its point, its alignment, and the share of its width that lies to the left.
_SIDES = (
    ((4, 0), "left", 0),
    ((-4, 0), "right", 1),
    ((0, 8), "center", 0.5),
    ((0, -8), "center", 0.5),
)
_MARKS, _MARK_COLOURS = "*^vDPXs<>hp", (RED, INK, "#CC79A7")


class Winner(NamedTuple):
    """A search's graph, and its winner's `gain` in points over the model that ignores the edges."""

    label: str
    facts: Mapping[str, Any]
    gain: float | None


def plot_graph_map(known: KnownGraphs, winners: Sequence[Winner], named: bool = True) -> Figure:
    figure = Figure((10.5, 4.4))
    margins = {"left": 0.065, "right": 0.99, "top": 0.91, "bottom": 0.12, "wspace": 0.04}
    panels = figure.subplots(1, len(_SHOWN), sharey=True, gridspec_kw=margins)
    in_points(panels[0], "y")
    panels[0].set_ylabel("points that P gains")
    for axes, measure in zip(panels, _SHOWN, strict=True):
        if measure == "probe_gain":
            in_points(axes, "x")
        axes.axhline(0, color=GREY, lw=0.8)
        axes.plot(known.measures[measure], known.gains, "o", ms=4.5, color=BLUE, label="a graph")
        for number, (label, facts, gain) in enumerate(winners):
            if (value := facts.get(measure)) is None or np.isnan(value):
                continue
            if gain is None or np.isnan(gain):
                axes.axvline(value, color=winner_mark(number)["color"], ls="--", label=label)
            else:
                axes.plot(value, gain, label=label, **winner_mark(number))
        axes.set_xlabel(MEASURES[measure])
        axes.margins(0.09, 0.07)
    for axes, measure in zip(panels, _SHOWN if named else (), strict=False):
        _name_points(axes, known.names, known.measures[measure], known.gains)
    if winners:
        handles, labels = panels[0].get_legend_handles_labels()
        figure.legend(handles, labels, loc="upper center", ncols=4)
        rows = (len(labels) - 1) // 4
        figure.subplots_adjust(top=max(0.5, margins["top"] - 0.05 * rows))
    return figure


def winner_mark(number: int) -> dict[str, Any]:
    """Each search keeps its own mark in every plot."""
    marker, colour = _MARKS[number % len(_MARKS)], _MARK_COLOURS[number % len(_MARK_COLOURS)]
    return {"marker": marker, "color": colour, "ls": "", "ms": 11, "mfc": "none", "mew": 1.4}


def in_points(axes: Axes, which: str) -> None:
    """Most gains are a point or two and a few are tens, so the axis is linear only near 0."""
    axis = axes.xaxis if which == "x" else axes.yaxis
    (axes.set_xscale if which == "x" else axes.set_yscale)("asinh", linear_width=2)
    axis.set_major_locator(FixedLocator(_TICKS))
    axis.set_minor_locator(FixedLocator(()))
    axis.set_major_formatter("{x:g}")


def _name_points(axes: Axes, names: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
    """Put each name on a side of its point where there is room. The largest gains choose first."""
    axes.autoscale_view()
    pixels = axes.figure.dpi / 72
    spots = axes.transData.transform(np.column_stack([x, y])) / pixels
    frame = Bbox(axes.bbox.get_points() / pixels)
    taken = [Bbox([spot - 2.5, spot + 2.5]) for spot in spots if np.isfinite(spot).all()]
    for at in np.argsort(-abs(y)):
        name = shortened(str(names[at]), 18)
        width, height = 0.62 * _FONT * len(name), _FONT
        for offset, align, share in _SIDES:
            corner = spots[at] + offset - (share * width, height / 2)
            box = Bbox([corner, corner + np.array([width, height])])
            inside = all(frame.contains(*end) for end in box.get_points())
            if inside and not box.count_overlaps(taken):
                axes.annotate(name, (x[at], y[at]), offset, ha=align, **_NAME_STYLE)
                taken.append(box.padded(3, 0))
                break
