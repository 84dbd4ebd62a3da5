"""The report's plots. Those of the search show validation scores."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from nas.reporting import style
from nas.reporting.style import BLUE, GREY, GRID, ORANGE, PALE_INK, RED, new_axes
from nas.results.wording import stack
from nas.storage.run_store import RunStore, holds_candidates


def plot_calibration(bins: pd.DataFrame) -> Axes:
    """`bins` is a `HeldOutPredictions.calibration`."""
    stated, share, low, high = (100 * bins[name] for name in ("stated", "share", "low", "high"))
    axes = new_axes(height=2.8)
    axes.axline((0, 0), slope=1, linestyle="--", linewidth=1, color=GREY)
    axes.vlines(stated, low, high, color=BLUE, linewidth=1)
    axes.plot(stated, share, "o", ms=5, color=BLUE)
    end = max(stated.max(), high.max(), 1)  # a rare class keeps to one corner
    limits = (-0.03 * end, 1.03 * end)
    axes.set(xlabel="stated probability, %", ylabel="came true, %", xlim=limits, ylim=limits)
    return axes


def plot_progress(store: RunStore) -> Axes:
    batches = sorted(
        (b for name, b in store.batches.items() if holds_candidates(name)), key=lambda b: b.seconds
    )
    points = [
        (b.seconds, 100 * r.val, r.is_finalist)
        for b in batches
        for r in b.results
        if r.val is not None
    ]
    seconds, scores, finalist = map(np.array, zip(*points, strict=True))
    axes = new_axes()
    axes.plot(seconds[~finalist], scores[~finalist], "x", ms=3.5, color=GREY, label="pruned")
    axes.plot(seconds[finalist], scores[finalist], "o", ms=5, color=BLUE, label="finalist")
    best = np.maximum.accumulate(scores[finalist])
    axes.step(
        [*seconds[finalist], seconds[-1]],
        [*best, best[-1]],
        where="post",
        color=RED,
        label="best so far",
    )
    axes.set(xlabel="seconds since the start", ylabel=f"validation {store.manifest.metric}, %")
    style.legend_above(axes)
    return axes


def plot_cost(board: pd.DataFrame, metric: str) -> Axes:
    finalists, front = board[board["state"].isin(["complete", "cut"])], board[board["pareto"]]
    axes = new_axes()
    axes.plot(
        finalists["multiply_adds"], 100 * finalists["val"], "o", ms=5, color=BLUE, label="finalist"
    )
    axes.plot(
        front["multiply_adds"],
        100 * front["val"],
        "D-",
        drawstyle="steps-pre",
        ms=7,
        mfc="none",
        color=RED,
        label="Pareto front",
    )
    axes.xaxis.set_major_formatter(EngFormatter())
    axes.xaxis.set_major_locator(MaxNLocator(6))
    axes.set(xlabel="multiply-adds to predict every node", ylabel=f"validation {metric}, %")
    style.legend_above(axes)
    return axes


def plot_choices(importance: pd.DataFrame) -> Axes:
    shown = importance.head(10)
    axes = new_axes(left=1.3)
    bars = axes.barh(shown["choice"], shown["share"], color=BLUE)
    axes.bar_label(bars, [f"best: {value}" for value in shown["best"]], padding=4, color=PALE_INK)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.set(xlabel="variance in rank explained", xlim=(0, 1.6 * max(shown["share"].max(), 0.05)))
    axes.invert_yaxis()
    return axes


def plot_stacks(stacks: pd.DataFrame, metric: str) -> Axes:
    axes = new_axes(left=1.3)
    rows = range(len(stacks))
    axes.plot(100 * stacks["shared_val"], rows, "s", ms=7, color=ORANGE)
    axes.set_yticks(rows, [style.shortened(stack(name), 14) for name in stacks["blocks"]])
    axes.set(
        xlabel=f"validation {metric} with the winner's recipe, %", ylim=(len(stacks) - 0.5, -0.5)
    )
    axes.grid(axis="y", color=GRID)
    return axes
