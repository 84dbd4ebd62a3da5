"""Finding, downloading and caching the named data sets.

Raw files are parsed once. The result is cached as an `.npz` file named after their contents,
so later loads need neither torch nor PyG. Whatever enters the cache does so by a rename, after
it has been parsed: an interrupted run leaves nothing that another would trust.
"""

import contextlib
import csv
import dataclasses
import hashlib
import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from scipy import sparse

from gnnformer.data.assembly.arrays import Arrays, graph_from_arrays
from gnnformer.data.datasets.catalog import BENCHMARKS
from gnnformer.data.readers.npz import read_npz, write_npz
from gnnformer.data.readers.pyg import parse_with_pyg
from gnnformer.errors import InputError
from gnnformer.graph import Graph

_CACHE_FORMAT = b"1"
_TIMEOUT = 30  # seconds of silence from a server


def cache_folder() -> Path:
    return platformdirs.user_cache_path("gnnformer-nas")


def find_benchmark(name: str, data_dir: Path | None = None) -> Path | None:
    """The folder that holds all of a data set's raw files, if one does."""
    benchmark = BENCHMARKS[name]
    folders = (root / benchmark.folder for root in data_folders(data_dir))
    return next((f for f in folders if all((f / n).is_file() for n in benchmark.files)), None)


def load_benchmark(
    name: str, data_dir: Path | None = None, encoding: dict[str, Any] | None = None
) -> Graph:
    folder = find_benchmark(name, data_dir) or _download(name, data_dir)
    try:
        arrays = _parse(name, folder)
    except ValueError as error:
        raise InputError(
            f"The files of {name} in {folder} are damaged ({error}). "
            "Replace them with the published ones, or delete them to download them again."
        ) from None
    # The published scores are for undirected graphs, though some files list one direction.
    graph = graph_from_arrays(name, dataclasses.replace(arrays, ordered=False), encoding)
    return dataclasses.replace(graph, metric=BENCHMARKS[name].metric)


def data_folders(data_dir: Path | None) -> list[Path]:
    """Where raw files are looked for: the user's folder if there is one, and then the cache."""
    chosen = data_dir or os.environ.get("NAS_DATA_DIR")
    return [*([Path(chosen).expanduser()] if chosen else []), cache_folder() / "raw"]


def _parse(name: str, folder: Path) -> Arrays:
    """Read raw files, through the cache. Any fault in them is a `ValueError`."""
    benchmark, digest = BENCHMARKS[name], hashlib.sha256(_CACHE_FORMAT)
    paths = [folder / file for file in benchmark.files]
    for path in paths:
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    cached = cache_folder() / "graphs" / f"{name}-{digest.hexdigest()[:16]}.npz"
    with contextlib.suppress(OSError, InputError):
        return read_npz(cached)
    try:
        reader = READERS.get(benchmark.reader)
        arrays = reader(*paths) if reader else parse_with_pyg(benchmark, folder)
    except (MemoryError, ImportError):
        raise
    except Exception as error:  # others' parsers fail on a damaged file in every possible way
        raise ValueError(str(error) or type(error).__name__) from error
    graph_from_arrays(name, arrays)
    with contextlib.suppress(OSError):  # a read-only cache costs time only
        cached.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cached.parent) as scratch:
            write_npz(Path(scratch, cached.name), arrays)
            Path(scratch, cached.name).replace(cached)
    return arrays


def _download(name: str, data_dir: Path | None) -> Path:
    from http.client import HTTPException
    from urllib.request import urlopen

    benchmark, roots = BENCHMARKS[name], data_folders(data_dir)
    folder = roots[-1] / benchmark.folder
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            for file, url in benchmark.files.items():
                with urlopen(url, timeout=_TIMEOUT) as response:
                    Path(scratch, file).write_bytes(response.read())
            _parse(name, Path(scratch))
            for file in benchmark.files:
                Path(scratch, file).replace(folder / file)
    except (OSError, HTTPException, ValueError) as error:
        files = "".join(f"\n  {file}  from {url}" for file, url in benchmark.files.items())
        raise InputError(
            f"Could not download {name} ({error}). Put these files in "
            f"{roots[0] / benchmark.folder}:{files}\nOr try --dataset synthetic, which needs none."
        ) from None
    return folder


def _read_musae(features: Path, edges: Path, targets: Path) -> Arrays:
    with targets.open(encoding="utf-8", newline="") as stream:
        kinds = {int(row["id"]): row["page_type"] for row in csv.DictReader(stream)}
    words = json.loads(features.read_bytes())
    rows = [sorted(set(words[str(node)])) for node in range(len(kinds))]
    columns = np.concatenate(rows).astype(np.int32)
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return Arrays(
        nodes=len(kinds),
        edges=np.loadtxt(edges, np.int64, delimiter=",", skiprows=1).T,
        features=sparse.csr_array((np.ones(len(columns), np.float32), columns, starts)),
        labels=np.array([kinds[node] for node in range(len(kinds))]),
    )


# Readers that need no PyG class. Each takes the raw files, in the catalog's order.
READERS: dict[str, Callable[..., Arrays]] = {"npz": read_npz, "musae": _read_musae}
