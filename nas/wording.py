"""Sentences and figures that the screen and the report share."""

import math
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

_MODELS = {
    "best": "best candidate",
    "ensemble": "ensemble",
    "features_only": "features only",
    "majority": "majority class",
}


def printable(text: object) -> str:
    """Show control characters in a user's text instead of sending them to the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def percent(score: float | None) -> str:
    return "" if score is None or math.isnan(score) else f"{100 * score:.1f}"


def block_runs(blocks: Iterable[str]) -> list[tuple[str, int]]:
    """Each block and how often it repeats. Only a run of five or more is counted together."""
    runs = [(block, len(list(same))) for block, same in groupby(blocks)]
    return [run for b, count in runs for run in ([(b, count)] if count >= 5 else [(b, 1)] * count)]


def stack(name: str) -> str:
    """A stack for reading, as in `TP-PT*24`. Files always spell it out."""
    return "-".join(b + f"*{count}" * (count > 1) for b, count in block_runs(name.split("-")))


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def graph_line(name: str, facts: Mapping[str, Any]) -> str:
    counts = [f"{facts[key]:,} {key}" for key in ("nodes", "edges", "features", "classes")]
    if facts["labelled"] < facts["nodes"]:
        counts.append(f"{facts['labelled']:,} labelled")
    if facts["adjusted_homophily"] is not None:
        counts.append(f"adjusted homophily {facts['adjusted_homophily']:.2f}")
    return f"{name}: {', '.join(counts)}"


def protocol_line(summary: Mapping[str, Any]) -> str:
    splits = f"{summary['num_splits']} {summary['splits']} split{'s' * (summary['num_splits'] > 1)}"
    return (
        f"Test {summary['metric']} in percent, on {splits}. The spread is over splits, "
        "the interval a bootstrap over test nodes."
    )


def score_rows(summary: Mapping[str, Any]) -> list[tuple[str, str, str, str]]:
    """Each model's name, test score, spread and interval."""
    return [
        (
            name + " (cut short)" * (score.get("state") == "cut"),
            percent(score["test"]),
            percent(score["test_std"]) if summary["num_splits"] > 1 else "",
            " to ".join(map(percent, score["test_interval"] or ())),
        )
        for key, name in _MODELS.items()
        if (score := summary[key]) and score["test"] is not None
        if key != "ensemble" or summary["candidates"] > 1 or summary["splits"] == "sealed"
    ]
