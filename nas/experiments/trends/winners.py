"""The best architecture of each graph: by a finished search, or among a sweep's stacks."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from gnnformer.errors import InputError
from nas.results.findings import gather_findings, winner_gain
from nas.results.known_graphs import MEASURES
from nas.storage.files import write_atomically
from nas.storage.nodes import intact
from nas.storage.run_store import RunStore

COLUMNS = ["graph", *MEASURES, "blocks", "topology", "val", "route", "gain", "run"]
ROUTES = {(True, False): "P", (False, True): "the topology term", (True, True): "both"}


def searched_winners(runs: Sequence[Path]) -> pd.DataFrame:
    """`gain` is in test points over the run's features-only model, by way of `route`."""
    rows = []
    for path in dict.fromkeys(run.resolve() for run in runs):
        store = RunStore.open(path)
        manifest = store.manifest
        if manifest.kind != "search":
            raise InputError(f"{path} trained one architecture, so it has no winner. Leave it out.")
        if manifest.facts["adjusted_homophily"] is None:
            raise InputError(f"The graph of {path} has no homophily to plot. Leave it out.")
        summary, shape = gather_findings(store).summary, store.finalists[0].candidate.architecture
        rows.append(
            {
                **manifest.facts,
                "graph": manifest.name,
                "blocks": shape.name,
                "topology": shape.topology,
                "val": summary["best"]["val"],
                "route": ROUTES.get((shape.propagates, shape.topology)),
                "gain": winner_gain(summary),
                "run": path.name,
            }
        )
    return pd.DataFrame(rows, columns=COLUMNS).astype(dict.fromkeys(["gain", *MEASURES], float))


def kept_winners(given: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """Store the winners that were given. Without any, those of the last `--runs` stay."""
    file = folder / "winners.parquet"
    if len(given):
        write_atomically(file, given.to_parquet())
    elif file.exists():
        with intact(file, "Give --runs again."):
            return pd.read_parquet(file)
    return given


def swept_winners(table: pd.DataFrame) -> pd.DataFrame:
    """Each graph's stack with the best mean validation score."""
    by_model = table.groupby(["graph", "blocks", "topology", "propagation"], as_index=False)
    means = by_model[["val", *MEASURES]].mean().dropna(subset="val")
    return means.sort_values("val", ascending=False, kind="stable").drop_duplicates("graph")
