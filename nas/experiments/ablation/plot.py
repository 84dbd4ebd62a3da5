"""Score, time and memory, side by side, with a row per model."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from nas.reporting.style import BLUE, GREY, GRID, ORANGE, PALE_INK, new_panels

_COLOURS = {"observations": ORANGE, "design": BLUE, "references": GREY}


def plot_ablation(models: pd.DataFrame, metric: str) -> Figure:
    figure, (score, seconds, memory) = new_panels(3, 0.8 + 0.24 * len(models), ratios=[3, 2, 2])
    rows = np.arange(len(models)) + 0.6 * pd.factorize(models["group"])[0]
    colours = models["group"].map(_COLOURS).tolist()
    score.hlines(rows, 100 * models["test_low"], 100 * models["test_high"], colours, lw=1.5)
    score.scatter(100 * models["test"], rows, c=colours, zorder=3)
    for row, state in zip(rows, models["state"], strict=True):
        if state != "complete":
            score.text(0.02, row, state, va="center", transform=score.get_yaxis_transform())
    score.set_yticks(rows, models["model"])
    score.set(xlabel=f"test {metric}, %, with its 95 % interval", ylim=(rows[-1] + 0.7, -0.7))
    score.grid(axis="y", color=GRID)
    for axes, values, label in (
        (seconds, 1000 * models["seconds_per_epoch"], "milliseconds an epoch"),
        (memory, models["peak_bytes"].astype(float) / 2**20, "peak memory, MiB"),
    ):
        labels = ["" if np.isnan(value) else f"{value:,.{int(value < 100)}f}" for value in values]
        bars = axes.barh(rows, values.fillna(0), color=colours, height=0.7)
        axes.bar_label(bars, labels, padding=3, color=PALE_INK)
        axes.set(xlabel=label, xlim=(0, 1.25 * (values.fillna(0).max() or 1)))
        axes.tick_params(left=False)
    return figure
