"""From the words of `--datasets` to graphs, and from a graph to the source that it shares."""

import re
from collections.abc import Mapping
from pathlib import Path

from gnnformer.data.datasets.catalog import BENCHMARKS, canonical, is_named
from gnnformer.data.source import GraphSource
from gnnformer.errors import InputError

ALL = "all"


def at_hand(data_dir: Path | None) -> list[str]:
    """The benchmarks that need no download, and the graphs in the data folder's `tables/`."""
    from gnnformer.data.datasets.benchmarks import data_folders, find_benchmark

    names = [name for name in BENCHMARKS if find_benchmark(name, data_dir)]
    own = sorted((folder := data_folders(data_dir)[0]).glob("tables/[!.]*"))
    names += [str(path) for path in own if path.is_dir() or path.suffix.lower() == ".npz"]
    if not names:
        raise InputError(
            f"--datasets all found no graph in {folder}. Give --data-dir, or name the data sets, "
            "which are then downloaded."
        )
    return names


def graph_source(name: str, data_dir: Path | None, label: str | None) -> GraphSource:
    """A benchmark, a graph file or a folder of tables, with the options that apply to it."""
    if is_named(name) or name.lower().endswith(".npz"):
        return GraphSource(dataset=name, data_dir=data_dir)
    if not (folder := Path(name)).is_dir():
        return GraphSource(dataset=name, data_dir=data_dir, label=label)
    tables = {part: _table(folder, part) for part in ("nodes", "edges")}
    return GraphSource.parse(tables | {"label": label or "label"})


def _table(folder: Path, part: str) -> Path:
    pattern = rf"([^.].*[-_ .])?{part}(\..*)?"
    found = [path for path in sorted(folder.iterdir()) if re.fullmatch(pattern, path.name.lower())]
    if len(found) != 1:
        names = ", ".join(path.name for path in found) or "none"
        raise InputError(f"{folder} needs one table of {part}, such as {part}.csv. It has {names}.")
    return found[0]


def source_of(name: str, given: Mapping[str, str]) -> str:
    """A benchmark's collection, or else the first word of the name, as in twitch-es."""
    if name in given:
        return given[name]
    word = re.split("[-_ ]", name)[0].lower() or name
    known = canonical(name) or canonical(word) or word
    return (known in BENCHMARKS and BENCHMARKS[known].source) or known
