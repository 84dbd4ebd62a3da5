"""A run folder: the manifest, one record per finished job, and the weights worth keeping."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout
from pydantic import ValidationError

from gnnformer.errors import InputError
from nas.folder.files import PARTIAL, write_atomically
from nas.folder.migrations import upgrade
from nas.folder.nodes import ENCODING, NODES
from nas.folder.records import Batch, Manifest, Result

ENSEMBLE_SIZE, _STANDARD_ERRORS = 10, 2
MANIFEST, EXPERIMENT = "run.json", "experiment.json"
_LOCK = ".lock"


class Store:
    """Reads a run folder, and writes to it for the process that holds `locked(path)`."""

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest = path, manifest
        self.batches: dict[str, Batch] = {}
        self.finalists: list[Result] = []  # of the search, best first

    @classmethod
    def create(cls, path: Path, manifest: Manifest) -> Self:
        require_free(path)
        store = cls(path, manifest)
        store.update()
        return store

    @classmethod
    def open(cls, path: Path) -> Self:
        """Read the records. A torn one counts as never written, so its job runs again."""
        store = cls(path, read_manifest(path))
        for file in sorted(path.glob("batches/*.json")):
            try:
                store._remember(file.stem, Batch.model_validate(read_json(file)))
            except ValidationError:
                continue
        return store

    def discard(self) -> None:
        """Take back a run that was just created, and has trained no candidate."""
        for name in (MANIFEST, NODES, ENCODING, *(f"batches/{n}.json" for n in self.batches)):
            (self.path / name).unlink(missing_ok=True)
        with suppress(OSError):
            (self.path / "batches").rmdir()

    def update(self, **changes: Any) -> None:
        manifest = self.manifest.model_copy(update=changes)
        write_atomically(self.path / MANIFEST, manifest.model_dump_json(indent=1))
        self.manifest = manifest

    def add(self, name: str, batch: Batch, models: Mapping[tuple[str, int], bytes]) -> None:
        """Store the models before the record that refers to them, and only then drop others."""
        after = Store(self.path, self.manifest)
        after.batches, after.finalists = dict(self.batches), list(self.finalists)
        after._remember(name, batch)
        wanted = after._wanted_models() if models else set()
        for (key, split), content in models.items():
            if not is_search(name) or self.model_path(key, split) in wanted:
                write_atomically(self.model_path(key, split, is_search(name)), content)
        write_atomically(self.path / "batches" / f"{name}.json", batch.model_dump_json())
        self.batches, self.finalists = after.batches, after.finalists
        if models:
            for file in set(self.path.glob("weights/*.safetensors")) - wanted:
                file.unlink()

    def model_path(self, key: str, split: int, searched: bool = True) -> Path:
        return self.path / ("weights" if searched else "baseline") / f"{key}-{split}.safetensors"

    @property
    def results(self) -> list[Result]:
        """The search's candidates, in the order they were proposed."""
        return [
            r
            for name in sorted(self.batches)
            if is_search(name)
            for r in self.batches[name].results
        ]

    @property
    def seconds(self) -> float:
        return max([self.manifest.seconds, *(batch.seconds for batch in self.batches.values())])

    def ensemble(self, split: int) -> list[Result]:
        """A split's best finalists by its own validation, but for any far behind the first."""
        trained = [result for result in self.finalists if split < len(result.splits)]
        trained.sort(key=lambda r: (-r.splits[split].val, r.splits[split].loss, r.key))
        if trained and (nodes := self.manifest.val_nodes):
            best = trained[0].splits[split].val
            # Agresti and Coull's estimate, whose error is above 0 even for a perfect score.
            share = (best * nodes + 2) / (nodes + 4)
            floor = best - _STANDARD_ERRORS * math.sqrt(share * (1 - share) / nodes)
            trained = [result for result in trained if result.splits[split].val >= floor]
        return trained[:ENSEMBLE_SIZE]

    def _wanted_models(self) -> set[Path]:
        return {
            self.model_path(result.key, split)
            for split in range(self.manifest.num_splits)
            for result in [*self.finalists[:1], *self.ensemble(split)]
        }

    def _remember(self, name: str, batch: Batch) -> None:
        self.batches[name] = batch
        if is_search(name) and (new := [result for result in batch.results if result.is_finalist]):
            self.finalists = sorted([*self.finalists, *new], key=lambda result: result.standing)


def search_batch(number: int) -> str:
    return f"search-{number:06d}"


def is_search(name: str) -> bool:
    return name.startswith("search-")


def read_manifest(path: Path) -> Manifest:
    if not (path / MANIFEST).is_file():
        raise InputError(f"{path} is not a run folder: it has no {MANIFEST}.")
    try:
        return Manifest.model_validate(read_json(path / MANIFEST))
    except ValidationError:
        raise InputError(f"{path / MANIFEST} is damaged.") from None


def require_free(path: Path) -> None:
    """Refuse a folder that holds more than the leavings of a run that never began."""
    if (path / MANIFEST).exists() or (path / EXPERIMENT).exists():
        raise InputError(f"{path} already holds a run. Choose another --out, or --resume it.")
    if path.exists() and not (
        path.is_dir() and all(f.name == _LOCK or f.suffix == PARTIAL for f in path.iterdir())
    ):
        raise InputError(f"{path} exists and is not an empty folder. Choose another --out.")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a run folder. The system frees the lock when the process ends, however it ends."""
    try:
        lock = FileLock(path / _LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another process is running {path}. Wait for it, or stop it.") from None
    with lock:
        for leftover in path.glob(f"**/.*{PARTIAL}"):
            leftover.unlink()
        yield


def read_json(file: Path) -> Any:
    try:
        data = json.loads(file.read_bytes())
    except ValueError:
        return None
    return upgrade(file, data) if isinstance(data, dict) else data
