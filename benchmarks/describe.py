"""Time `nas.describe` on large CSV files, against `pandas.read_csv` on the same two files.

    python benchmarks/describe.py [--nodes 1000000] [--columns 50] [--edges 10000000]

The command is timed whole, start-up included; pandas is timed after its import. Needs a Unix.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET_RATIO, TARGET_GIB = 3, 4
READ_CSV = """
import sys, time, pandas
start = time.perf_counter()
tables = [pandas.read_csv(path) for path in sys.argv[1:]]
print(time.perf_counter() - start)
"""


def write_tables(folder: Path, nodes: int, columns: int, edges: int, prefix: str) -> None:
    """Write an id, a label and a mix of columns: of ten, seven are floats (one with gaps)."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv

    rng = np.random.default_rng(0)
    ids = pa.array([f"{prefix}{i}" for i in rng.permutation(nodes)])

    def choice(*names: str) -> pa.Array:
        return pa.array(names).take(rng.integers(len(names), size=nodes))

    def column(kind: int) -> pa.Array:
        if kind == 0:
            return choice(*(f"group{i}" for i in range(8)))
        if kind == 1:
            return choice("true", "false")
        if kind == 2:
            return pa.array(rng.poisson(20, nodes))
        gaps = rng.random(nodes) < 0.05 if kind == 3 else None
        return pa.array(rng.standard_normal(nodes).round(6), mask=gaps)

    features = {f"x{i}": column(i % 10) for i in range(columns)}
    tables = {
        "nodes.csv": {"id": ids, **features, "label": choice(*"abcde")},
        "edges.csv": {
            end: ids.take(rng.integers(nodes, size=edges)) for end in ("source", "target")
        },
    }
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    for name, table in tables.items():
        pyarrow.csv.write_csv(pa.table(table), folder / name, options)


def measure(*arguments: str | Path) -> tuple[str, float, float]:
    """Run Python. Return its output, its seconds and its peak memory in GiB."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout is not None
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"The command failed: {arguments}")
    unit = 1 if sys.platform == "darwin" else 1024
    return output, time.perf_counter() - start, usage.ru_maxrss * unit / 2**30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--edges", type=int, default=10_000_000)
    parser.add_argument("--id-prefix", default="", help="Makes the ids text, as in n123.")
    parser.add_argument("--repeats", type=int, default=3, help="The best of these counts.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # In a process of its own, since a child inherits its parent's peak memory.
        sizes = options.nodes, options.columns, options.edges
        with multiprocessing.Pool(1) as pool:
            pool.apply(write_tables, (folder, *sizes, options.id_prefix))
        nodes, edges = folder / "nodes.csv", folder / "edges.csv"
        describe = "-m", "nas.describe", "--nodes", nodes, "--edges", edges, "--label", "label"
        runs = [
            (measure("-c", READ_CSV, nodes, edges), measure(*describe))
            for _ in range(options.repeats)
        ]
        megabytes = (nodes.stat().st_size + edges.stat().st_size) / 1e6
    pandas_seconds = min(float(theirs[0]) for theirs, _ in runs)
    seconds, peak = min(ours[1] for _, ours in runs), max(ours[2] for _, ours in runs)
    result = {
        **vars(options),
        "megabytes": round(megabytes),
        "read_csv_seconds": round(pandas_seconds, 2),
        "describe_seconds": round(seconds, 2),
        "ratio": round(seconds / pandas_seconds, 2),
        "peak_gib": round(peak, 2),
        "met": seconds < TARGET_RATIO * pandas_seconds and peak < TARGET_GIB,
    }
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
