"""The data sets that have names, one row each."""

from dataclasses import dataclass, field

SYNTHETIC = "synthetic"

_GITHUB = "https://raw.githubusercontent.com"
_GEOM_GCN = f"{_GITHUB}/graphdml-uiuc-jlu/geom-gcn/f1fc0d14b3b019c562737240d06ec83b07d16a8f"
# Cornell's features and labels were a copy of Texas's until 2022; this commit has the right ones.
_WEBKB = f"{_GITHUB}/bingzhewei/geom-gcn/1124af17444d7fd09686504ec46caa3f39f4f632"
_YANDEX = f"{_GITHUB}/yandex-research/heterophilous-graphs/a431395582e929d88271309716bea4fe24ce6318"
_LINKX = f"{_GITHUB}/CUAI/Non-Homophily-Large-Scale/82f8f05c5c3ec16bd5b505cc7ad62ab5e09051e6"
_MUSAE = f"{_GITHUB}/benedekrozemberczki/MUSAE/5f901232957b6c9985d750aac48cda39a4b24285"
_PLANETOID = f"{_GITHUB}/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3"
_SHCHUR = "https://github.com/shchur/gnn-benchmark/raw/master/data/npz"
_WIKICS = "https://github.com/pmernyei/wiki-cs-dataset/raw/master/dataset"


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """A published graph.

    Attributes:
        folder: Where its raw files lie under a data folder, in PyG's layout.
        files: Each raw file's name and address.
        reader: The PyG class that parses them, else a key of `benchmarks.READERS`.
        arguments: For the PyG class.
        pickles: The files that the PyG class unpickles.
        splits: How many splits come with it.
        source: The collection that it shares with other graphs, which are then much alike.
    """

    about: str
    folder: str
    files: dict[str, str]
    reader: str
    arguments: dict[str, str] = field(default_factory=dict)
    pickles: tuple[str, ...] = ()
    splits: int = 0
    metric: str = "accuracy"
    source: str = ""


def _under(url: str, *names: str) -> dict[str, str]:
    return {name: f"{url}/{name}" for name in names}


def _geom_splits(name: str) -> dict[str, str]:
    return _under(f"{_GEOM_GCN}/splits", *(f"{name}_split_0.6_0.2_{i}.npz" for i in range(10)))


def _geom_files(repository: str, name: str) -> dict[str, str]:
    tables = "out1_node_feature_label.txt", "out1_graph_edges.txt"
    return _under(f"{repository}/new_data/{name}", *tables) | _geom_splits(name)


def _webkb(name: str, repository: str = _GEOM_GCN) -> Benchmark:
    return Benchmark(
        about="a university's web pages",
        folder=f"WebKB/{name}/raw",
        files=_geom_files(repository, name),
        reader="WebKB",
        source="webkb",
        arguments={"name": name},
        splits=10,
    )


def _shchur(reader: str, name: str, file: str, about: str) -> Benchmark:
    return Benchmark(
        about=about,
        folder=f"{reader}/{name}/raw",
        files=_under(_SHCHUR, f"{file}.npz"),
        reader=reader,
        source=reader.lower(),
        arguments={"name": name},
    )


def _heterophilous(name: str, about: str, metric: str = "accuracy") -> Benchmark:
    """PyG has no class for the filtered graphs, and so no folder."""
    return Benchmark(
        about=about,
        folder="npz" if name.endswith("_filtered") else f"HeterophilousGraphDataset/{name}/raw",
        files=_under(f"{_YANDEX}/data", f"{name}.npz"),
        reader="npz",
        splits=10,
        metric=metric,
        source="wikipedia" if about == _WIKIPEDIA else "",
    )


def _linkx(name: str, splits: int = 0) -> Benchmark:
    pickles = (f"fb100-{name}-splits.npy",) if splits else ()
    graph = {"data.mat": f"{_LINKX}/data/facebook100/{name}.mat"}
    return Benchmark(
        about="friendships at a university",
        folder=f"LINKXDataset/{name.lower()}/raw",
        files=graph | _under(f"{_LINKX}/data/splits", *pickles),
        reader="LINKXDataset",
        source="facebook100",
        arguments={"name": name},
        pickles=pickles,
        splits=splits,
    )


def _planetoid(name: str) -> Benchmark:
    stem = f"ind.{name.lower()}"
    pickles = tuple(f"{stem}.{part}" for part in ("x", "tx", "allx", "y", "ty", "ally", "graph"))
    files = _under(f"{_PLANETOID}/data", *pickles, f"{stem}.test.index")
    return Benchmark(
        about="citations between papers",
        folder=f"Planetoid/{name}/geom-gcn/raw",
        files=files | _geom_splits(name.lower()),
        reader="Planetoid",
        source="planetoid",
        arguments={"name": name, "split": "geom-gcn"},
        pickles=pickles,
        splits=10,
    )


_WIKIPEDIA = "Wikipedia pages, without duplicates"
BENCHMARKS = {
    "computers": _shchur("Amazon", "Computers", "amazon_electronics_computers", "co-purchases"),
    "photo": _shchur("Amazon", "Photo", "amazon_electronics_photo", "co-purchases"),
    "cs": _shchur("Coauthor", "CS", "ms_academic_cs", "co-authors"),
    "physics": _shchur("Coauthor", "Physics", "ms_academic_phy", "co-authors"),
    "wikics": Benchmark(
        about="Wikipedia pages on computer science",
        folder="WikiCS/raw",
        files=_under(_WIKICS, "data.json"),
        reader="WikiCS",
        splits=20,
    ),
    # PyG's FacebookPagePage has other features, from a host that is reported dead.
    "facebook": Benchmark(
        about="Facebook pages that like each other",
        folder="MUSAE/facebook/raw",
        files=_under(f"{_MUSAE}/input/features", "facebook.json")
        | _under(f"{_MUSAE}/input/edges", "facebook_edges.csv")
        | _under(f"{_MUSAE}/input/target", "facebook_target.csv"),
        reader="musae",
    ),
    "actor": Benchmark(
        about="actors on the same Wikipedia page",
        folder="Actor/raw",
        files=_geom_files(_GEOM_GCN, "film"),
        reader="Actor",
        splits=10,
    ),
    "chameleon-filtered": _heterophilous("chameleon_filtered", _WIKIPEDIA),
    "squirrel-filtered": _heterophilous("squirrel_filtered", _WIKIPEDIA),
    "tolokers": _heterophilous("tolokers", "crowd workers who shared a task", "roc-auc"),
    "roman-empire": _heterophilous("roman_empire", "the words of an article"),
    "penn94": _linkx("Penn94", splits=5),
    "wisconsin": _webkb("wisconsin"),
    "texas": _webkb("texas"),
    "cornell": _webkb("cornell", _WEBKB),
    "cora": _planetoid("Cora"),
    "citeseer": _planetoid("CiteSeer"),
    "pubmed": _planetoid("PubMed"),
    "minesweeper": _heterophilous("minesweeper", "a grid with mines", "roc-auc"),
    "amazon-ratings": _heterophilous("amazon_ratings", "co-purchases"),
    "questions": _heterophilous("questions", "users who answered each other", "roc-auc"),
    "reed98": _linkx("Reed98"),
    "cornell5": _linkx("Cornell5"),
}

NAMES = (SYNTHETIC, *BENCHMARKS)


def canonical(name: str) -> str | None:
    """The catalog's spelling of a name, whatever its letter case, hyphens and underscores."""
    bare = name.strip().lower().replace("-", "").replace("_", "")
    return next((known for known in NAMES if known.replace("-", "") == bare), None)


def is_named(dataset: str) -> bool:
    return canonical(dataset) is not None
