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
METRIC_NAMES = {
    "accuracy": "accuracy",
    "roc-auc": "ROC AUC",
    "macro-f1": "macro-F1",
    "average-precision": "average precision",
}
_METRICS = {
    "accuracy": "the share of right predictions",
    "roc-auc": "how often a node of the rarer class is ranked above one of the other",
    "macro-f1": "the balance of precision and recall, averaged over the classes",
    "average-precision": "how pure the top of the ranking is in the rarer class",
}
_PROTOCOLS = {
    "sealed": "Sealed means that one set of test nodes was put aside before any training; each "
    "split divides the other labels anew into training and validation nodes.",
    "given": "Each split came with the graph, and divides its labels into training, validation "
    "and test nodes.",
}
_MEANINGS = {
    "best": "the model ranked first",
    "ensemble": "the average that predict uses",
    "features_only": "a model that ignores the edges",
    "majority": "always the commonest class",
}
BLOCK_TERMS = (
    "In a block, P mixes a node with its neighbours and T transforms its own features. The "
    "topology term learns from who a node's neighbours are, so with it even a TT uses the graph."
)


def printable(text: object) -> str:
    """Spell out control and direction characters, which would act on a terminal, page or plot."""
    if (text := str(text)).isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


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
    """Say what a table of test scores holds, and define its terms."""
    metric, protocol, count = summary["metric"], summary["splits"], summary["num_splits"]
    spread = "The spread is the standard deviation of the splits' own scores. " * (count > 1)
    return (
        f"Test {METRIC_NAMES[metric]} ({_METRICS[metric]}) in percent, on "
        f"{counted(count, f'{protocol} split')}. {_PROTOCOLS[protocol]} {spread}"
        "The interval allows for the luck of which nodes were tested."
    )


def score_rows(summary: Mapping[str, Any]) -> list[tuple[str, str, str, str, str]]:
    """Each model's name, test score, spread and interval, and what the name means."""
    return [
        (
            name + " (cut short)" * (score.get("state") == "cut"),
            percent(score["test"]),
            percent(score["test_std"]) if summary["num_splits"] > 1 else "",
            " to ".join(map(percent, score["test_interval"] or ())),
            _MEANINGS[key],
        )
        for key, name in _MODELS.items()
        if (score := summary[key]) and score["test"] is not None
        if key != "ensemble" or summary["candidates"] > 1
    ]
