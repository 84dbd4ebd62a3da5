"""Print the accuracy tables of docs/benchmarks.md.

    python benchmarks/accuracy.py --data DIR --runs DIR [SECTION ...]

Runs that are already finished under --runs are read and not repeated, so the script can be stopped
and started again. Empty that folder after a change to the search.
"""

import argparse
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from harness import python, run_name

Rows = Iterator[Sequence[str]]

# The best published score that we could check, the goal, and the number of seeds.
GOALS = {
    "wisconsin": ("89.41", 90.5, 3),
    "texas": ("87.30", 88.5, 3),
    "cornell": ("", 82, 3),
    "chameleon-filtered": ("46.29", 47.5, 3),
    "squirrel-filtered": ("45.01", 46, 1),
    "cora": ("88.5", 89, 1),
    "citeseer": ("78.02", 78.2, 1),
    "actor": ("37.9", 38.2, 1),
}
COSTLY = {"minesweeper": ("97.86", 98, 1), "photo": ("95.81", 96.2, 1)}
NEED_A_GPU = {
    "tolokers": ("85.91", 86.5, 1),
    "computers": ("92.17", 92.7, 1),
    "cs": ("95.81", 96.2, 1),
    "physics": ("97.05", 97.3, 1),
    "facebook": ("95.53", 95.8, 1),
}
_HEADINGS = ("graph", "published", "goal", "ensemble", "95 % interval", "single best")


class Suite:
    def __init__(self, runs: Path) -> None:
        self._runs = runs

    def _summary(self, command: Sequence[object], dataset: str, *options: object) -> Any:
        out = self._runs / run_name(dataset, *command[1:], *options)
        if not (out / "summary.json").exists():
            shutil.rmtree(out, ignore_errors=True)
            python("-m", *command, "--dataset", dataset, *options, "--out", out)
        return json.loads((out / "summary.json").read_text())

    def _searches(self, dataset: str, seeds: int, *options: object) -> list[Any]:
        return [
            self._summary(["nas.search"], dataset, *(("--seed", seed) if seed else ()), *options)
            for seed in range(seeds)
        ]

    def _goal(self, name: str, *options: object) -> Sequence[str]:
        published, goal, seeds = (GOALS | COSTLY | NEED_A_GPU)[name]
        runs = self._searches(name, seeds, *options)
        score = _score(runs, "ensemble")
        ends = zip(*(run["ensemble"]["test_interval"] for run in runs), strict=True)
        return (
            name,
            published,
            f"{goal:g}",
            f"{score:.1f}" if score >= goal else f"**{score:.1f}**",
            " to ".join(f"{100 * mean(end):.1f}" for end in ends),
            f"{_score(runs, 'best'):.1f}",
        )

    def scores(self) -> Rows:
        yield _HEADINGS
        yield from map(self._goal, GOALS)

    def costly(self) -> Rows:
        """Without a GPU, the two run side by side, each on one worker and two splits."""
        yield _HEADINGS
        if python("-c", "import torch; print(int(torch.cuda.is_available()))").json:
            yield from map(self._goal, COSTLY | NEED_A_GPU)
            return
        limits = ("--time-limit", "20m", "--num-splits", 2, "--workers", 1, "--no-ray")
        with ThreadPoolExecutor() as pool:
            yield from pool.map(lambda name: self._goal(name, *limits), COSTLY)

    def worth(self) -> Rows:
        """The paper's fixed model, and random search in the default's time."""
        fixed, plain = self._runs / "fixed.yaml", self._runs / "no-portfolio.yaml"
        fixed.write_text("architecture: {blocks: TP-TP}")
        plain.write_text("portfolio: []")
        yield "graph", "TP-TP", "random: best, ensemble, candidates", "default: best, ensemble"
        for name in list(GOALS)[:4]:
            default = self._searches(name, 1)
            limit = ("--budget", 100_000, "--time-limit", round(default[0]["seconds"]) + 4)
            random = self._searches(name, 1, "--sampler", "random", "--space", plain, *limit)
            yield (
                name,
                f"{_score([self._summary(['nas.train', fixed], name)], 'best'):.1f}",
                f"{_both(random)}, {random[0]['candidates']}",
                _both(default),
            )

    def overlap(self) -> Rows:
        """Searches that each see one split cannot tune on another's test nodes."""
        folders = [self._runs / run_name("wisconsin", "split", split) for split in range(10)]
        with ProcessPoolExecutor() as pool:
            alone = list(pool.map(_search_one_split, range(10), folders))
        together = self._searches("wisconsin", GOALS["wisconsin"][2])
        yield "Wisconsin", "single best", "ensemble"
        for label, runs in (("the default, by seed", together), ("one search a split", alone)):
            yield label, *(_with_error(runs, model) for model in ("best", "ensemble"))


def _search_one_split(split: int, out: Path) -> Any:
    import nas
    from gnnformer.data.load import load_graph

    if not (out / "summary.json").exists():
        shutil.rmtree(out, ignore_errors=True)
        graph = load_graph("wisconsin")
        nas.run_search(
            replace(graph, splits=(graph.splits[split],)), out=out, workers=1, seed=split
        )
    return json.loads((out / "summary.json").read_text())


def _score(runs: Sequence[Any], model: str) -> float:
    return 100 * mean(run[model]["test"] for run in runs)


def _both(runs: Sequence[Any]) -> str:
    return f"{_score(runs, 'best'):.1f}, {_score(runs, 'ensemble'):.1f}"


def _with_error(runs: Sequence[Any], model: str) -> str:
    error = 100 * stdev(run[model]["test"] for run in runs) / len(runs) ** 0.5
    return f"{_score(runs, model):.1f} ± {error:.1f}"


SECTIONS = [name for name in vars(Suite) if not name.startswith("_")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--runs", type=Path, required=True)
    parser.add_argument("sections", nargs="*", help=f"Default: all of {', '.join(SECTIONS)}.")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"unknown sections: {', '.join(unknown)}")
    os.environ["NAS_DATA_DIR"] = str(options.data.resolve())
    options.runs.mkdir(parents=True, exist_ok=True)
    for section in options.sections or SECTIONS:
        for number, row in enumerate(getattr(Suite(options.runs), section)()):
            print("|", " | ".join(row), "|", flush=True)
            if number == 0:
                print("|---" * len(row) + "|")
        print()


if __name__ == "__main__":
    main()
