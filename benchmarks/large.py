"""Print the table of large graphs in docs/benchmarks.md. Run it on an idle Linux machine.

    python benchmarks/large.py --release DIR --runs DIR [--graphs GRAPH ...] [SECTION ...]

--release is a checkout to compare with. A GRAPH is as for structural_inputs.py. Times are of whole
commands, and memory is the peak over all their processes.
"""

import argparse
import json
import shutil
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import pyarrow.parquet
from harness import Measured, graph_options, python, ratio, run_name

Rows = Iterator[tuple[str, str, str]]

HERE = Path(__file__).resolve().parent
FROM_PYTHON = "import json, sys, nas; nas.run_search(**json.loads(sys.argv[1]))"
# Nodes, edges, features and classes, as in ogbn-arxiv and ogbn-products.
ARXIV, PRODUCTS = (170_000, 1_200_000, 128, 40), (2_400_000, 62_000_000, 100, 47)


class Search(NamedTuple):
    measured: Measured
    summary: Any
    folder: Path

    @property
    def test(self) -> float:
        return 100 * self.summary["ensemble"]["test"]

    @property
    def rate(self) -> float:
        """Candidates a minute."""
        return 60 * self.summary["candidates"] / self.measured.seconds

    def __str__(self) -> str:
        disk = sum(file.stat().st_size for file in self.folder.rglob("*")) / 2**20
        return (
            f"{self.summary['candidates']} candidates, {self.measured.seconds:.0f} s, "
            f"{self.measured.peak:.1f} GiB, {disk:,.0f} MiB on disk, test {self.test:.1f}"
        )


class Suite:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options, self._search = options, cache(self._run_search)

    def _run_search(self, way: str, graph: object, **options: object) -> Search:
        """The `way` is by our `command`, from `python`, or by the `release`'s command."""
        out = self._options.runs / run_name(way, graph, *options.values())
        shutil.rmtree(out, ignore_errors=True)
        options |= graph_options(graph) | {"device": "cpu", "out": str(out)}
        words = [w for key, value in options.items() for w in (f"--{key}".replace("_", "-"), value)]
        call = ("-c", FROM_PYTHON, json.dumps(options))
        measured = python(
            *(call if way == "python" else ("-m", "nas.search", *words)),
            memory=True,
            checkout=self._options.release if way == "release" else HERE.parent,
        )
        return Search(measured, json.loads((out / "summary.json").read_text()), out)

    def _generated(self, nodes: int, edges: int, features: int, classes: int) -> Path:
        if not (file := self._options.runs / f"generated-{nodes}.npz").exists():
            sizes = (nodes, edges, "--features", features, "--classes", classes)
            python(HERE / "generated.py", file, *sizes)
        return file

    def graphs(self) -> Rows:
        gains = []
        for graph in self._options.graphs:
            ours, before = (self._search(way, graph) for way in ("command", "release"))
            gains.append(ours.test - before.test)
            speed = ratio(before.measured.seconds, ours.measured.seconds)
            yield Path(graph).name, "4x", f"{speed}, test {ours.test:.2f} against {before.test:.2f}"
        yield "the mean test score, against the release's", "no lower", f"{mean(gains):+.2f}"

    def arxiv(self) -> Rows:
        ours = self._search("command", file := self._generated(*ARXIV))
        yield "170,000 nodes", "in 6 GiB", str(ours)
        before = self._search("release", file, time_limit=self._options.release_limit)
        yield "the release", "", str(before)
        yield "its candidates a minute", "10x", ratio(ours.rate, before.rate, "a minute")

    def scale(self) -> Rows:
        nodes, edges, *rest = ARXIV
        files = self._generated(*ARXIV), self._generated(nodes // 10, edges // 10, *rest)
        for way in ("command", "python"):
            large, small = (self._search(way, file).measured for file in files)
            both = f"{ratio(large.seconds, small.seconds)}, {ratio(large.peak, small.peak, 'GiB')}"
            yield f"170,000 nodes against 17,000, {way}", "at most 10x", both

    def products(self) -> Rows:
        ours = self._search("command", self._generated(*PRODUCTS), time_limit="30m")
        majority = f"{100 * ours.summary['majority']['test']:.1f} for the majority class"
        yield "2.4 million nodes", "in 30 minutes and 12 GiB", f"{ours} against {majority}"
        file = ours.folder / "predictions.parquet"
        run = python("-m", "nas.predict", ours.folder, "--out", file, memory=True)
        rows = pyarrow.parquet.read_metadata(file).num_rows
        yield "`predict`", "in 12 GiB", f"{rows:,} nodes, {run.seconds:.0f} s, {run.peak:.1f} GiB"

    def workers(self) -> Rows:
        for way in ("command", "python"):
            graph = self._options.workers_graph
            one, two = (self._search(way, graph, workers=n).measured.seconds for n in (1, 2))
            yield f"two workers against one, {graph}, {way}", "1.8x", ratio(one, two)


SECTIONS = [name for name in vars(Suite) if not name.startswith("_")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--release", "--runs"):
        parser.add_argument(name, type=lambda text: Path(text).resolve(), required=True)
    parser.add_argument("--graphs", nargs="+", default=["facebook", "physics", "cornell5"])
    parser.add_argument("--release-limit", default="15m", help="its time on 170,000 nodes")
    parser.add_argument("--workers-graph", default="chameleon-filtered", help="for `workers`")
    parser.add_argument("sections", nargs="*", help=f"Default: all of {', '.join(SECTIONS)}.")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"unknown sections: {', '.join(unknown)}")
    options.runs.mkdir(parents=True, exist_ok=True)
    suite = Suite(options)
    print("| measure | target | measured |\n|---|---|---|")
    for section in options.sections or SECTIONS:
        for row in getattr(suite, section)():
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
