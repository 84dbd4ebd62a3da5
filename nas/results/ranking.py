"""The leaderboard, and the ranking of block sequences. Neither holds a test score."""

import math

import pandas as pd

from gnnformer.nn.layout import count_multiply_adds, count_parameters
from nas.storage.run_store import RunStore
from nas.tuning.controls import shared_recipe


def leaderboard(store: RunStore, noise_floor: float | None) -> pd.DataFrame:
    """A row per candidate, best first.

    A finalist is `within_noise` if its score is at least `noise_floor`, and on the `pareto` front
    if every better one costs more to run.
    """
    sizes, rows, cheapest = store.manifest.sizes, [], math.inf
    ranked = sorted(enumerate(store.results), key=lambda pair: pair[1].standing)
    for rank, (number, result) in enumerate(ranked, 1):
        architecture = result.candidate.architecture
        comparable = result.is_finalist and len(result.splits) == len(ranked[0][1].splits)
        cost = count_multiply_adds(architecture, sizes)
        rows.append(
            {
                "rank": rank,
                "blocks": architecture.name,
                "val": result.val,
                "epochs": result.epochs,
                "parameters": count_parameters(architecture, sizes),
                "state": result.state,
                "splits": len(result.splits),
                "multiply_adds": cost,
                "pareto": comparable and cost < cheapest,
                "within_noise": comparable and (result.val or 0) >= (noise_floor or 0),
                **{k: v for k, v in result.candidate.choices.items() if k != "blocks"},
                "trial": number,
                "key": result.key,
                "failure": result.failure,
            }
        )
        cheapest = min(cheapest, cost)
    return pd.DataFrame(rows)


def architectures(store: RunStore, board: pd.DataFrame) -> pd.DataFrame:
    """A row per block sequence, in the order of its best candidate.

    `shared_val` is the score of a leading sequence retrained with the winner's other choices.
    """
    table = board.drop_duplicates("blocks")[["blocks", "val", "state", "rank"]]
    table = table.rename(columns={"rank": "best_candidate"}).reset_index(drop=True)
    table.insert(0, "rank", table.index + 1)
    table["candidates"] = table["blocks"].map(board["blocks"].value_counts())
    shared = {
        result.candidate.architecture.name: result.val
        for name, _ in shared_recipe(store.results)
        for result in (store.batches[name].results if name in store.batches else ())
        if result.state == "complete"
    }
    table["shared_val"] = table["blocks"].map(shared).astype(float)
    return table
