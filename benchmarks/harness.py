"""Running a command, and measuring it from outside."""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil


@dataclass(frozen=True)
class Measured:
    """`lines` pairs each line of output with its time. `peak` is in GiB, over all processes."""

    seconds: float
    lines: list[tuple[float, str]]
    peak: float

    @property
    def json(self) -> Any:
        return json.loads(self.lines[-1][1])


def python(
    *arguments: object,
    threads: int | None = None,
    memory: bool = False,
    checkout: Path | None = None,
) -> Measured:
    """Run Python to its end, on the packages in `checkout` if one is given.

    Memory is the sum of proportional set sizes, sampled if asked for.
    """
    environment = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    environment |= {"PYTHONPATH": str(checkout), "PYTHONSAFEPATH": "1"} if checkout else {}
    command, peaks = [sys.executable, "-W", "ignore", *map(str, arguments)], [0]
    started = time.perf_counter()
    # Ray's workers import from the working folder first, whatever the path says.
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=environment, cwd=checkout
    ) as child:
        if memory:
            threading.Thread(target=_watch, args=(child, peaks), daemon=True).start()
        lines = [(time.perf_counter() - started, line) for line in child.stdout or ()]
    if child.returncode:
        sys.exit(f"This failed: {' '.join(command)}")
    return Measured(time.perf_counter() - started, lines, max(peaks) / 2**30)


def graph_options(name: object) -> dict[str, str]:
    """What names a benchmark, a graph file, or a folder of nodes.csv.gz and edges.csv.gz."""
    if not (folder := Path(str(name)).absolute()).is_dir():
        return {"dataset": str(folder if folder.exists() else name)}
    return {part: str(folder / f"{part}.csv.gz") for part in ("nodes", "edges")} | {
        "label": "label"
    }


def graph_at(name: object) -> Any:
    from gnnformer import GraphSource, load_graph

    return load_graph(GraphSource.parse(graph_options(name)))


def run_name(*words: object) -> str:
    """A folder's name for a command's data set and options. `--device cpu` is no part of it."""
    names = [Path(str(word)).stem.strip("-").replace("_", "-") for word in words]
    return "-".join(name for name in names if name not in ("device", "cpu"))


def ratio(first: float, second: float, unit: str = "s") -> str:
    return f"{first / second:.2f}x ({first:.4g} {unit} against {second:.4g} {unit})"


def _watch(child: "subprocess.Popen[str]", peaks: list[int]) -> None:
    while child.returncode is None:
        with suppress(psutil.Error):
            root = psutil.Process(child.pid)
            peaks.append(sum(p.memory_full_info().pss for p in [root, *root.children(True)]))
        time.sleep(1)
