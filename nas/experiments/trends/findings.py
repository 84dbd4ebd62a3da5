"""Each question's answer over all the graphs, and how well each measure predicts it."""

import math
import textwrap
from collections.abc import Iterator
from typing import NamedTuple, Self

import pandas as pd
from scipy import stats

from nas.experiments.trends.gains import QUESTIONS, Question, gains
from nas.glossary import WIDTH, definition_lines
from nas.results.known_graphs import MEASURES, NEAREST, left_out_guesses

FALSE_DISCOVERIES = 0.05
_FEWEST_SOURCES = 3


class Estimate(NamedTuple):
    """A mean, its 95 % interval and its p-value against 0. Too few sources leave those NaN."""

    value: float
    low: float = math.nan
    high: float = math.nan
    p: float = math.nan

    @classmethod
    def of(cls, values: pd.Series, sources: pd.Series) -> Self:
        """Graphs from one source are not independent evidence, so each source counts once."""
        means = values.groupby(sources).mean()
        if len(means) < _FEWEST_SOURCES:
            return cls(means.mean())
        value, error, t = means.mean(), max(means.sem(), 1e-9), stats.t(len(means) - 1)
        reach = error * t.isf(0.025)
        return cls(value, value - reach, value + reach, 2 * t.sf(abs(value) / error))


def findings(table: pd.DataFrame) -> pd.DataFrame:
    """A row per question and level, with its `verdict`: `holds`, `noise` or `too few`.

    Of so many 95 % intervals, one may miss 0 by chance. So a gain holds only if it passes
    Benjamini and Hochberg's correction over all of them.
    """
    rows = [
        (*series, len(own), (own["gain"] > 0).sum(), *Estimate.of(own["gain"], own["source"]))
        for series, own in gains(table).groupby(["question", "level"], sort=False)
    ]
    found = pd.DataFrame(rows, columns=["question", "level", "graphs", "ahead", *Estimate._fields])
    found["verdict"] = "too few"
    if (tested := found["p"].notna()).any():
        holds = stats.false_discovery_control(found["p"][tested]) <= FALSE_DISCOVERIES
        found.loc[tested, "verdict"] = ["holds" if each else "noise" for each in holds]
    found["sentence"] = [_sentence(row) for _, row in found.iterrows()]
    return found


def judged_measures(table: pd.DataFrame) -> pd.DataFrame:
    """A row per question, level and measure: how far off it is for a source that is left out.

    `error` is the mean miss in points, and `blind_error` that of guessing without the measure.
    `holds` says whether the 95 % interval of their difference leaves out 0.
    """
    columns = ["question", "level", "measure", "error", "blind_error", "holds"]
    return pd.DataFrame(_judged(gains(table)), columns=columns)


def _judged(gained: pd.DataFrame) -> Iterator[tuple[object, ...]]:
    for series, rows in gained.groupby(["question", "level"], sort=False):
        for measure in MEASURES:
            own = rows.dropna(subset=measure)
            gain, sources = own["gain"], own["source"]
            if len(own) == 0 or len(own) - sources.value_counts().max() <= NEAREST:
                continue
            guesses = (
                left_out_guesses(values, gain.to_numpy(), sources.to_numpy())
                for values in (own[measure].to_numpy(), None)
            )
            error, blind = ((gain - guess).abs() for guess in guesses)
            errors = (Estimate.of(each, sources).value for each in (error, blind))
            yield *series, measure, *errors, Estimate.of(blind - error, sources).low > 0


def answers(found: pd.DataFrame, judged: pd.DataFrame) -> dict[str, str]:
    """A sentence or two for each question, by the question's own words."""
    said = {
        QUESTIONS[str(key)].asked: _answer(QUESTIONS[str(key)], rows)
        for key, rows in found.groupby("question", sort=False)
    }
    if len(own := judged[judged["question"] == "p"]):
        best = own.loc[own["error"].idxmin()]
        name = MEASURES[best["measure"]]
        lead = (
            f"The {name} does best"
            if best["holds"]
            else f"No measure clearly does. The best is the {name}"
        )
        said["What tells how much P will gain?"] = (
            f"{lead}. On a graph that was left out, it is off by {best['error']:.1f} points, "
            f"and a guess without it by {best['blind_error']:.1f}."
        )
    return said


def _answer(question: Question, rows: pd.DataFrame) -> str:
    holding = rows[rows["verdict"] == "holds"]
    if len(rows) == 1:
        return rows["sentence"].iloc[0]
    if holding.empty:
        return (
            f"No choice is clearly different from {question.other}. The gains lie between "
            f"{rows['value'].min():+z.1f} and {rows['value'].max():+z.1f} points."
        )
    gained = [
        f"{question.subject.format(r['level'])} get {_figure(r)}" for _, r in holding.iterrows()
    ]
    rest = " Any other choice is within noise." * (len(holding) < len(rows))
    return f"Against {question.other}, {', and '.join(gained)}.{rest}"


def summary_lines(found: pd.DataFrame, judged: pd.DataFrame) -> list[str]:
    """For the screen: the answers, and the terms that they use."""
    if (found["verdict"] == "too few").all():
        return ["Intervals need graphs from at least three sources or seeds, so nothing is judged."]
    lines = []
    for asked, answer in answers(found, judged).items():
        lines += [asked, *textwrap.wrap(answer, WIDTH, initial_indent="  ", subsequent_indent="  ")]
    terms = ("stack", "blocks", "P", "T", "topology term", "points")
    best = [name for name in MEASURES.values() if name in " ".join(map(str.strip, lines))]
    return [*lines, "", "The brackets hold 95 % intervals.", *definition_lines(*terms, *best)]


def _sentence(row: pd.Series) -> str:
    question = QUESTIONS[row["question"]]
    verb = {
        "holds": "beat" if row["value"] > 0 else "trail",
        "noise": "are not clearly different from",
        "too few": "cannot be judged on so few sources against",
    }[row["verdict"]]
    subject = question.subject.format(row["level"])
    caveat = ""
    if row["verdict"] == "noise" and row["low"] * row["high"] > 0:
        caveat = "That interval leaves out 0, but among so many comparisons luck could do that. "
    return (
        f"{subject[0].upper()}{subject[1:]} {verb} {question.other}: {_figure(row)}. "
        f"{caveat}They are ahead on {row['ahead']} of {row['graphs']} graphs."
    )


def _figure(row: pd.Series) -> str:
    value, low, high = (f"{row[name]:+z.1f}" for name in ("value", "low", "high"))
    return f"{value} points" + ("" if pd.isna(row["low"]) else f" ({low} to {high})")
