"""`trends.html`"""

import pandas as pd

from nas.experiments.trends import plots
from nas.experiments.trends.design import RECIPES
from nas.experiments.trends.findings import FALSE_DISCOVERIES, answers
from nas.experiments.trends.gains import QUESTIONS, gains, graph_table
from nas.experiments.trends.winners import swept_winners
from nas.reporting.graph_map import Winner, plot_graph_map
from nas.reporting.html import page_files
from nas.reporting.style import Picture, shortened, styled
from nas.results.known_graphs import MEASURES, NEAREST, KnownGraphs
from nas.storage.manifest import ExperimentManifest

_WINNERS_AGAINST = ("adjusted_homophily", "label_informativeness")


def trends_files(
    manifest: ExperimentManifest,
    table: pd.DataFrame,
    found: pd.DataFrame,
    judged: pd.DataFrame,
    searched: pd.DataFrame,
) -> dict[str, bytes]:
    """The page and its plots. If nothing is `found`, they show only the searches' winners."""
    swept, generated = swept_winners(table), manifest.settings["synthetic"]
    with styled():
        drawn = {f"winners-{m}": plots.plot_winners(swept, searched, m) for m in _WINNERS_AGAINST}
        if "p" in set(found["question"]):
            winners = [
                Winner(f"search on {shortened(row['graph'], 20)}", row, row["gain"])
                for row in searched.to_dict("records")
            ]
            known = KnownGraphs.of(graph_table(table))
            drawn["graphs"] = plot_graph_map(known, winners, named=not generated)
        if len(found):
            drawn["answers"] = plots.plot_answers(gained := gains(table), found)
            drawn["gains"] = plots.plot_gains(gained, "adjusted_homophily")
        pictures = {name.replace("_", "-"): Picture.of(figure) for name, figure in drawn.items()}

    rows = table.drop_duplicates("graph").sort_values("adjusted_homophily", kind="stable")
    by_series = judged.groupby(["question", "level"], sort=False)
    return page_files(
        "trends.html",
        pictures,
        settings=manifest.settings,
        recipes={
            name: RECIPES[name].training for name in list(RECIPES)[: manifest.settings["recipes"]]
        },
        graphs=rows.astype(object).where(rows.notna(), None).to_dict("records"),
        unfinished=len(manifest.graphs) - len(rows),
        best=swept.set_index("graph").to_dict("index"),
        failed=int(table["test"].isna().sum()),
        answers=answers(found, judged),
        questions=QUESTIONS,
        measures=MEASURES,
        judged={series: own.set_index("measure").to_dict("index") for series, own in by_series},
        nearest=NEAREST,
        false_discoveries=FALSE_DISCOVERIES,
        searched=searched.to_dict("records"),
        versions=manifest.versions,
    )
