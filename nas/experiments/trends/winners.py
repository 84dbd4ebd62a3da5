"""The best architecture of each graph: by a finished search, or among a sweep's stacks."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from gnnformer.errors import InputError
from nas.experiments.trends.gains import AXES, ROUTES
from nas.results.findings import gather_findings
from nas.storage.files import write_atomically
from nas.storage.nodes import intact
from nas.storage.run_store import RunStore

COLUMNS = ["graph", *AXES, "blocks", "topology", "val", "route", "gain", "run"]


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
        best, blind = summary["best"], summary["features_only"]
        compared = blind and None not in (best["test"], blind["test"])
        rows.append(
            {
                **manifest.facts,
                "graph": manifest.name,
                "blocks": shape.name,
                "topology": shape.topology,
                "val": best["val"],
                "route": ROUTES.get((shape.propagates, shape.topology)),
                "gain": 100 * (best["test"] - blind["test"]) if compared else None,
                "run": path.name,
            }
        )
    return pd.DataFrame(rows, columns=COLUMNS).astype({"gain": float})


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
    means = table.groupby(["graph", *AXES, "blocks", "topology"], as_index=False)["val"].mean()
    return (
        means.dropna().sort_values("val", ascending=False, kind="stable").drop_duplicates("graph")
    )
