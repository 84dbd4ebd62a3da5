"""Every trend as a sentence, and whether it stands out from noise."""

import textwrap
from collections.abc import Iterator

import pandas as pd
from scipy import stats

from nas.experiments.trends.bootstrap import Bootstrap, Estimate
from nas.experiments.trends.gains import AXES, gains, transfers
from nas.glossary import WIDTH, definition_lines

FALSE_DISCOVERIES = 0.05
_SHOWN = 12
_TERMS = (
    "stack",
    "blocks",
    "P",
    "T",
    "topology term",
    "gain",
    "points",
    "per unit",
    *AXES.values(),
)

# Who gains, and over what.
_SUBJECTS = {
    "graph": ("using the graph through {level}", "ignoring it"),
    "first": ("starting with {level}", "the average stack"),
    "share": ("a stack with {level}", "the average stack"),
    "depth": ("a stack of {level}", "a single block"),
    "TP over PT": ("a stack of TP blocks", "one of PT blocks"),
    "T first over P first": ("starting with T", "starting with P"),
}
_COLUMNS = ["factor", "level", "term", "statistic", "value", "low", "high", "p"]


def findings(table: pd.DataFrame) -> pd.DataFrame:
    """A row per trend, with its `verdict`: `holds`, `noise` or `too few`.

    Among some ninety trends, several 95 % intervals would miss 0 by chance. So a trend holds only
    if it passes Benjamini and Hochberg's correction over all of them.
    """
    found = pd.DataFrame(_estimates(table), columns=_COLUMNS).dropna(subset="value")
    tested = found["p"].notna()
    found["verdict"] = "too few"
    if tested.any():
        holds = stats.false_discovery_control(found["p"][tested]) <= FALSE_DISCOVERIES
        found.loc[tested, "verdict"] = ["holds" if each else "noise" for each in holds]
    found["sentence"] = [_sentence(row) for _, row in found.iterrows()]
    return found.reset_index(drop=True)


def summary_lines(found: pd.DataFrame) -> list[str]:
    """For the screen: the surest of the trends that hold, and the terms that they use."""
    if (found["verdict"] == "too few").all():
        return ["Intervals need at least three graphs or seeds, so no trend is judged."]
    holding = found[found["verdict"] == "holds"].sort_values("p", kind="stable")
    lines = [f"{len(holding)} of {len(found)} trends stand out from noise."]
    for sentence in holding["sentence"].head(_SHOWN):
        lines += textwrap.wrap(sentence, WIDTH, initial_indent="- ", subsequent_indent="  ")
    if len(holding):
        lines += ["", "The brackets hold 95 % intervals.", *definition_lines(*_TERMS)]
    return lines


def _estimates(table: pd.DataFrame) -> Iterator[tuple[object, ...]]:
    for series, rows in gains(table).groupby(["factor", "level", "term"], sort=False):
        resampled = Bootstrap(rows["unit"])
        yield *series, "mean", *resampled.mean(rows["gain"])
        for axis in AXES:
            yield *series, axis, *resampled.slope(rows[axis], rows["gain"])
    for term, rows in transfers(table).groupby("term"):
        resampled = Bootstrap(rows["unit"], rows["unit_other"])
        yield "transfer", "", term, "mean", *resampled.mean(rows["correlation"])
        yield "transfer", "", term, "gap", *resampled.slope(rows["gap"], rows["correlation"])


def _sentence(row: pd.Series) -> str:
    estimate = Estimate(*row[["value", "low", "high", "p"]])
    holds, rises = row["verdict"] == "holds", estimate.value > 0
    if row["factor"] == "transfer":
        if row["statistic"] == "mean":
            claim = f"two graphs rank the stacks {'alike' if rises else 'in opposite orders'}"
            claim = claim if holds else "rankings do not clearly carry from one graph to another"
            detail = f"a rank correlation of {_figure(estimate, 2)}"
        else:
            change = ("better" if rises else "worse") if holds else "no clearly better or worse"
            claim = f"rankings carry {change} the further apart two graphs are in homophily"
            detail = f"{_figure(estimate, 2)} in correlation per unit"
    else:
        subject, other = _SUBJECTS[row["level"] if row["factor"] == "order" else row["factor"]]
        subject = subject.format(level=row["level"].replace("both", "both P and the topology term"))
        if row["statistic"] == "mean":
            verb = ("beats" if rises else "trails") if holds else "is not clearly different from"
            claim, detail = f"{subject} {verb} {other}", f"{_figure(estimate, 1)} points"
        else:
            verb = ("rises" if rises else "falls") if holds else "does not clearly change"
            claim = f"the gain of {subject} over {other} {verb} with {AXES[row['statistic']]}"
            detail = f"{_figure(estimate, 1)} points per unit"
    setting = {"off": "without the topology term, ", "on": "with the topology term, ", "": ""}
    text = f"{setting[row['term']]}{claim}: {detail}."
    return text[0].upper() + text[1:]


def _figure(estimate: Estimate, digits: int) -> str:
    value, low, high = (f"{number:+z.{digits}f}" for number in estimate[:3])
    return value if pd.isna(estimate.low) else f"{value} ({low} to {high})"
