"""The files and the lines that `nas.trends` leaves."""

import pandas as pd

from nas.experiments.trends.findings import findings, judged_measures, summary_lines
from nas.experiments.trends.gains import graph_table
from nas.experiments.trends.page import trends_files
from nas.experiments.trends.sweep import Trends
from nas.experiments.trends.winners import kept_winners
from nas.results.tables import to_csv, to_latex
from nas.storage.files import write_atomically

_USERS_TEXT = ("graph", "source", "run")


def export(trends: Trends, winners: pd.DataFrame) -> None:
    table, console, path = trends.table(), trends.display, trends.store.path
    winners = kept_winners(winners, path)
    if table.empty and winners.empty:
        return
    found, judged = findings(table), judged_measures(table)
    files = {"trends.csv": _csv(table, "%.6g")}
    if len(winners):
        files["winners.csv"] = _csv(winners, "%.6g")
    if len(found):
        tables = {"graphs": graph_table(table), "findings": found, "measures": judged}
        files |= {f"{name}.csv": _csv(each, "%.4g") for name, each in tables.items()}
        files["tables/findings.tex"] = _latex(found)
    for name, content in files.items():  # first, since the tables matter more than their picture
        write_atomically(path / name, content)
    for name, drawn in trends_files(trends.store.manifest, table, found, judged, winners).items():
        write_atomically(path / name, drawn)

    console.say()
    if len(found):
        console.say(*summary_lines(found, judged), "")
    console.paragraph(f"Results are in {path}: trends.html, plots/, {', '.join(files)}")


def _csv(table: pd.DataFrame, float_format: str) -> str:
    spelt = {
        name: column.map({False: "false", True: "true"})
        for name, column in table.select_dtypes(bool).items()
    }
    return to_csv(table.assign(**spelt), table.columns.intersection(_USERS_TEXT), float_format)


def _latex(found: pd.DataFrame) -> str:
    figures = found[["value", "low", "high"]].map("{:+z.1f}".format).replace("+nan", "")
    rows = found[["question", "level"]].join(figures).join(found["verdict"]).to_numpy().tolist()
    return to_latex(("question", "level", ">gain", ">low", ">high", "verdict"), rows)
