"""`report.html`"""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nas.reporting import plots
from nas.reporting.choices import choice_importance
from nas.reporting.decisions import decision_tables
from nas.reporting.diagram import draw_architecture
from nas.reporting.explanation import OUTDATED
from nas.reporting.graph_map import Winner, plot_graph_map
from nas.reporting.html import page_files
from nas.reporting.style import Picture, shortened, styled
from nas.results import wording
from nas.results.ensembles.ensemble import Ensemble
from nas.results.findings import Findings, winner_gain
from nas.results.held_out import HeldOutPredictions
from nas.results.known_graphs import known_graphs
from nas.storage.nodes import read_nodes
from nas.storage.run_store import RunStore

_LEADERBOARD_ROWS, _STACK_ROWS = 500, 12


def report_files(store: RunStore, findings: Findings) -> dict[str, bytes]:
    """The page and each of its plots, by path within the run folder."""
    summary, best = findings.summary, store.finalists[0].candidate
    stacks = findings.architectures.head(_STACK_ROWS)
    stacks = stacks.sort_values("shared_val", ascending=False, kind="stable")
    retrained, importance = stacks.dropna(subset="shared_val"), choice_importance(store.results)
    decisions = None
    if summary["test_nodes"]:
        tested = HeldOutPredictions.of(Ensemble.of_run(store, read_nodes(store.path)))
        decisions = decision_tables(tested, store.manifest.classes, store.manifest.positive)
    with styled():
        drawn: dict[str, Axes | Figure] = {"architecture": draw_architecture(best.architecture)}
        if decisions:
            drawn["calibration"] = plots.plot_calibration(decisions["calibration"])
        if summary["candidates"] > 1:
            drawn["progress"] = plots.plot_progress(store)
            drawn["cost"] = plots.plot_cost(findings.leaderboard, summary["metric"])
        if len(importance):
            drawn["choices"] = plots.plot_choices(importance)
        if len(retrained):
            drawn["stacks"] = plots.plot_stacks(retrained, summary["metric"])
        if summary["graph"]["adjusted_homophily"] is not None:
            label = f"this graph, with {shortened(wording.stack(best.name), 30)}"
            winner = Winner(label, summary["graph"], winner_gain(summary))
            drawn["homophily"] = plot_graph_map(known_graphs(), [winner])
        pictures = {name: Picture.of(axes) for name, axes in drawn.items()}

    return page_files(
        "report.html",
        pictures,
        summary=summary,
        decisions=decisions,
        outdated_importance=(store.path / OUTDATED).exists(),
        manifest=store.manifest,
        graph_line=wording.graph_line(summary["dataset"], summary["graph"]),
        score_caption=wording.score_caption(summary),
        score_terms=wording.score_terms(summary),
        metric=wording.METRIC_NAMES[summary["metric"]],
        scores=wording.score_rows(summary),
        choices=best.choices,
        leaderboard=findings.leaderboard.head(_LEADERBOARD_ROWS).to_dict("records"),
        stacks=stacks.to_dict("records"),
        versions=store.manifest.versions,
    )
