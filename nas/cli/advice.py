"""What `describe` says to expect of a graph, from the public graphs that are most like it."""

import textwrap
from collections.abc import Mapping
from typing import Any

from gnnformer.graph import Graph
from nas.glossary import WIDTH
from nas.results.known_graphs import HELPS, MEASURES, Advice, known_graphs

_FEWEST_LABELS = 150  # about the smallest known graph's; with fewer the measures are mostly noise


def advice_for(graph: Graph, facts: Mapping[str, Any]) -> Advice | str:
    """The advice, or why there is none."""
    if facts["labelled"] < _FEWEST_LABELS:
        return f"it has under {_FEWEST_LABELS} labels"
    if graph.held_out:
        return "its test nodes are not drawn at random, as theirs were"
    if any(facts[measure] is None for measure in MEASURES):
        return "too few of its edges join labelled nodes"
    return known_graphs().advise(facts)


def advice_data(advice: Advice | str) -> dict[str, Any]:
    """For `--json`."""
    if isinstance(advice, str):
        return {"nearest": [], "p_helps": None}
    return {"nearest": known_graphs().names[advice.nearest].tolist(), "p_helps": advice.helps}


def nearest_rows(advice: Advice) -> list[tuple[str, str, str]]:
    known, digits = known_graphs(), 1 if advice.measure == "probe_gain" else 3
    values = known.measures[advice.measure]
    return [
        ("nearest public graph", MEASURES[advice.measure], "points that P gained"),
        *(
            (known.names[at], f"{values[at]:z.{digits}f}", f"{known.gains[at]:+z.1f}")
            for at in advice.nearest
        ),
    ]


def advice_text(advice: Advice | str) -> str:
    if isinstance(advice, str):
        return textwrap.fill(f"This graph is not compared with public graphs: {advice}.", WIDTH)
    gains = known_graphs().gains
    verdict = {
        True: "Here P is likely to help.",
        False: "Here P is unlikely to help, though a search also uses the edges in other ways.",
        None: "So only a search can tell whether P will help here.",
    }[advice.helps]
    return textwrap.fill(
        f"P is the step that mixes a node with its neighbours. It gained {HELPS} point or more on "
        f"{(gains >= HELPS).sum()} of {len(gains)} public graphs. With each left out in turn, "
        f"guessing that from the nearest graphs was right on {advice.right}, and always giving the "
        f"commonest answer on {advice.commonest}. {verdict}",
        WIDTH,
    )
