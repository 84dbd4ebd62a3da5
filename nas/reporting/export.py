"""The files that people read, made from a run's records."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

import pandas as pd
import yaml

from gnnformer.config import YAML_FORMAT
from gnnformer.errors import InputError
from nas.results.ranking import architectures, leaderboard
from nas.results.scores import score_run
from nas.results.verdict import verdict
from nas.storage.files import write_atomically
from nas.storage.migrations import FORMAT
from nas.storage.nodes import read_encoding, read_nodes
from nas.storage.store import Store
from nas.tuning.study import study_journal


@dataclass(frozen=True, eq=False)
class Findings:
    summary: dict[str, Any]
    leaderboard: pd.DataFrame
    architectures: pd.DataFrame


def require_finalist(store: Store) -> None:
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


def gather_findings(store: Store) -> Findings:
    require_finalist(store)
    manifest, results, nodes = store.manifest, store.results, read_nodes(store.path)
    summary = {
        "format": FORMAT,
        "dataset": manifest.name,
        "metric": manifest.metric,
        "splits": manifest.protocol,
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


def export(store: Store, findings: Findings) -> None:
    from nas.reporting.page import report_files

    summary = findings.summary
    best = {
        "format": YAML_FORMAT,
        **store.finalists[0].candidate.model_dump(mode="json"),
        "found_on": {
            **{key: summary[key] for key in ("dataset", "metric", "splits", "num_splits", "seed")},
            **{key: _rounded(summary["best"][key]) for key in ("val", "test", "test_interval")},
        },
    }
    files = {
        "best.yaml": yaml.safe_dump(
            best, sort_keys=False, default_flow_style=None, allow_unicode=True
        ),
        "leaderboard.csv": findings.leaderboard.to_csv(index=False, lineterminator="\n"),
        "architectures.csv": findings.architectures.to_csv(index=False, lineterminator="\n"),
        "summary.json": json.dumps(summary, indent=2) + "\n",
        "study.log": study_journal(store),
    }
    for name, content in files.items():
        write_atomically(store.path / name, content)
    for name, content in report_files(store, findings).items():
        write_atomically(store.path / name, content)


def _rounded(score: Any) -> Any:
    if isinstance(score, list):
        return [round(each, 6) for each in score]
    return score and round(score, 6)
