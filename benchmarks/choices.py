"""Compare the samplers and the portfolio at equal time, without reading a test label.

    python benchmarks/choices.py --data DIR [--workers N] small|large

A third of each validation set is held out in place of the test set. Each graph is searched without
the portfolio's entries that it or its siblings helped to build. A search has one core.
"""

import argparse
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product
from statistics import mean

import numpy as np

import nas
from gnnformer.allocator import keep_freed_memory
from gnnformer.data.load import load_graph
from gnnformer.graph import Split
from gnnformer.splits import choose_splits
from search_spaces import wide
from search_spaces.portfolio import read_portfolio

# The seconds that a search gets, each graph's number of splits, and the samplers, with or without
# the portfolio. None of the large graphs helped to build it.
SECTIONS = {
    "small": (
        35,
        {
            "wisconsin": 10,
            "cornell": 10,
            "chameleon-filtered": 3,
            "reed98": 3,
            "cora": 1,
            "citeseer": 1,
        },
        [("evolution", True), ("tpe", True), ("random", True), ("evolution", False)],
    ),
    "large": (
        60,
        {"photo": 1, "computers": 1, "cs": 1, "facebook": 1},
        [("evolution", True), ("evolution", False)],
    ),
}


def search(
    name: str, count: int, sampler: str, portfolio: bool, seconds: float
) -> tuple[float, ...]:
    """The best validation score, and the best candidate's and the ensemble's held-out scores."""
    graph = load_graph(name)
    held = np.random.default_rng(0).random(graph.num_nodes) < 1 / 3
    splits = tuple(
        Split(train=s.train, val=s.val[~held[s.val]], test=s.val[held[s.val]])
        for s in choose_splits(graph, count=count)[1]
    )
    with tempfile.TemporaryDirectory() as out:
        summary = nas.run_search(
            replace(graph, splits=splits),
            100_000,
            space=wide.replace(portfolio=read_portfolio(without=name) if portfolio else []),
            sampler=sampler,
            time_limit=seconds,
            workers=1,
            device="cpu",
            out=out,
        ).summary
    scores = summary["best"]["val"], summary["best"]["test"], summary["ensemble"]["test"]
    return summary["candidates"], *(100 * score for score in scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--workers", type=int, help="Searches at once. Default: one per core.")
    parser.add_argument("section", choices=SECTIONS)
    options = parser.parse_args()
    seconds, graphs, arms = SECTIONS[options.section]
    os.environ["NAS_DATA_DIR"] = options.data
    with ProcessPoolExecutor(options.workers, initializer=keep_freed_memory) as pool:
        running = {
            (name, arm): pool.submit(search, name, graphs[name], *arm, seconds)
            for name, arm in product(graphs, arms)
        }
    print("| sampler | portfolio | candidates | best, validation | best, held out ", end="")
    print("| ensemble, held out | the last on each graph |\n|---|---|---|---|---|---|---|")
    for arm in arms:
        results = [running[name, arm].result() for name in graphs]
        tried, *scores = map(mean, zip(*results, strict=True))
        cells = [arm[0], "yes" if arm[1] else "no", f"{tried:.0f}", *(f"{s:.1f}" for s in scores)]
        print("|", " | ".join(cells), "|", ", ".join(f"{each[-1]:.1f}" for each in results), "|")


if __name__ == "__main__":
    main()
