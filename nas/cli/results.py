"""What a search or a retraining prints when it is done."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from gnnformer.config import Architecture, Training
from nas.cli.console import Console
from nas.results import wording
from nas.results.wording import percent, stack

if TYPE_CHECKING:
    import pandas as pd

_TABLE_ROWS, _DIFFERENCES = 10, 3
_RANKING_TERMS = (
    "With degree on, their number is a feature too. Validation nodes rank the candidates, so those "
    "scores run high. A pruned candidate was stopped early, and does not compare with the others."
)


def show_results(
    console: Console, path: Path, summary: dict[str, Any], leaderboard: "pd.DataFrame"
) -> None:
    if len(leaderboard) > 1:
        _show_leaders(console, leaderboard.head(_TABLE_ROWS).to_dict("records"))
    if scores := wording.score_rows(summary):
        console.table(("", ">test", ">spread", ">95 % interval", ""), scores)
        console.paragraph(wording.protocol_line(summary))
    else:
        console.say()
        console.say(
            f"Validation {summary['metric']} {percent(summary['best']['val'])} %. No test set."
        )
    console.say()
    console.paragraph(summary["verdict"])
    console.say()
    console.say(f"Results are in {path}: best.yaml, leaderboard.csv, summary.json, report.html")


def _show_leaders(console: Console, rows: list[Any]) -> None:
    """The best candidates, with every way in which they use the graph."""
    shown = {
        "blocks": [stack(row["blocks"]) for row in rows],
        "P": [row["propagation"] if "P" in row["blocks"] else "" for row in rows],
        "topology": [_value(row["topology"]) for row in rows],
        "degree": [_value(row["log_degree"]) for row in rows],
    }
    columns = {
        ">rank": [row["rank"] for row in rows],
        **shown,
        ">validation": [percent(row["val"]) for row in rows],
        ">parameters": [f"{row['parameters']:,}" for row in rows],
        "state": [row["state"] for row in rows],
    }
    console.table(tuple(columns), list(zip(*columns.values(), strict=True)))
    looks = list(zip(*shown.values(), strict=True))
    for row, look in zip(rows, looks, strict=True):
        if (twin := rows[looks.index(look)]) is not row:
            console.say(f"{row['rank']:4} is {twin['rank']} with {_differences(row, twin)}")
    console.paragraph(f"{wording.BLOCK_TERMS} {_RANKING_TERMS}")


def _differences(row: dict[str, Any], twin: dict[str, Any]) -> str:
    """The first choices that tell a row from one that looks the same in the table."""
    choices = [*Architecture.model_fields, *Training.model_fields]
    differences = [
        f"{name} {_value(row[name])}"
        for name in choices
        if row[name] != twin[name] and name != "propagation"
    ]
    return ", ".join(differences[:_DIFFERENCES]) + ", ..." * (len(differences) > _DIFFERENCES)


def _value(choice: object) -> str:
    if isinstance(choice, bool):
        return "on" if choice else "off"
    return f"{choice:.3g}" if isinstance(choice, float) else str(choice)
