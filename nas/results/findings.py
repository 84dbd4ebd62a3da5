"""A run's summary and rankings, made from its records."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gnnformer.errors import InputError
from nas.results.ranking import architectures, leaderboard
from nas.results.scores import score_run
from nas.results.verdict import verdict
from nas.storage.migrations import FORMAT
from nas.storage.nodes import read_encoding, read_nodes
from nas.storage.run_store import RunStore


@dataclass(frozen=True, eq=False)
class Findings:
    summary: dict[str, Any]
    leaderboard: pd.DataFrame
    architectures: pd.DataFrame


def require_finalist(store: RunStore) -> None:
    if store.finalists:
        return
    failures = Counter(result.failure for result in store.results)
    if not failures or None in failures:
        raise InputError(
            f"No candidate has finished in {store.path}. "
            "Go on with `python -m nas.search --resume`."
        )
    causes = ", ".join(f"{cause} in {count}" for cause, count in failures.most_common())
    raise InputError(
        f"Every candidate failed: {causes}. A loss diverges when the learning rate or the "
        "features' scale is too high; memory runs out with too many --workers."
    )


def winner_gain(summary: dict[str, Any]) -> float | None:
    """The test points by which the best candidate leads the one that ignores the graph."""
    best, blind = summary["best"]["test"], (summary["features_only"] or {}).get("test")
    return None if best is None or blind is None else 100 * (best - blind)


def gather_findings(store: RunStore) -> Findings:
    require_finalist(store)
    manifest, results, nodes = store.manifest, store.results, read_nodes(store.path)
    summary = {
        "format": FORMAT,
        "dataset": manifest.name,
        "metric": manifest.metric,
        "splits": manifest.protocol,
        "held_out": manifest.held_out,
        "num_splits": len(store.finalists[0].splits),
        "seed": manifest.settings.seed,
        "candidates": len(results),
        "states": dict(sorted(Counter(result.state for result in results).items())),
        "model_epochs": sum(r.model_epochs for b in store.batches.values() for r in b.results),
        "seconds": round(store.seconds, 2),
        "graph": manifest.facts,
        **score_run(store, nodes),
    }
    label = nodes.label or read_encoding(store.path).get("label")  # format 1 has only the second
    summary["verdict"] = verdict(summary, label, refitted=manifest.kind == "refit")
    board = leaderboard(store, (summary["best"]["val_interval"] or [None])[0])
    return Findings(summary, board, architectures(store, board))
