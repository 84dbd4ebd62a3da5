"""`python -m nas.predict`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gnnformer.data.source import GraphSource
from nas.cli.options import amend_source, run_command


def predict(
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder.")],
    source: GraphSource,
    out: Annotated[Path, Option(metavar="FILE", help="A .csv or .parquet file to write.")] = Path(
        "predictions.csv"
    ),
    single: Annotated[
        bool, Option("--single", help="Use the best candidate alone, not the ensemble.")
    ] = False,
    split: Annotated[
        int, Option("--from-split", metavar="N", help="Whose models predict the labelled nodes.")
    ] = 0,
    force: Annotated[
        bool, Option("--force", help="Predict even if columns have plainly changed.")
    ] = False,
) -> None:
    """Predict every node from a run. Name a graph only if it has changed since."""
    from nas.storage.run_store import RunStore

    graph = amend_source(RunStore.read_manifest(run).source, source)
    from nas.results.prediction import require_replaceable, write_predictions
    from nas.run import Run

    require_replaceable(out)
    table = Run.open(run).predict(graph, single=single, split=split, force=force)
    write_predictions(table, out)
    unlabelled = (table["role"] == "unlabelled").sum()
    print(f"Wrote {len(table):,} nodes to {out}, {unlabelled:,} of them unlabelled.")


if __name__ == "__main__":
    run_command(predict)
