"""A run folder: the manifest, one record per finished job, and the weights worth keeping."""

import math
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open

from gnnformer.errors import InputError
from nas.storage.files import PARTIAL, write_atomically
from nas.storage.nodes import ENCODING, NODES
from nas.storage.reading import batch_path, lost_records, read_batches, read_record, set_aside
from nas.storage.records import Batch, Manifest, Result

ENSEMBLE_SIZE, _STANDARD_ERRORS = 10, 2
MANIFEST, EXPERIMENT = "run.json", "experiment.json"
_LOCK = ".lock"
_BASELINE = "features-"  # how the name begins of the one control that keeps its models


class Store:
    """Reads a run folder, and writes to it for the process that holds `locked(path)`.

    Attributes:
        lost: The batches that a repair gave up, and that resuming trains again.
    """

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest = path, manifest
        self.batches: dict[str, Batch] = {}
        self.finalists: list[Result] = []  # of the search, best first
        self.lost: list[str] = []
        self._damaged: list[str] = []

    @classmethod
    def create(cls, path: Path, manifest: Manifest) -> Self:
        require_free(path)
        store = cls(path, manifest)
        store.update()
        return store

    @classmethod
    def open(cls, path: Path, repair: bool = False) -> Self:
        """Read the records. One that is missing or damaged is an error.

        With `repair` it counts as never written, so that resuming trains it again. Nothing on
        disk changes before the next `update`. A newer release's record is always an error.
        """
        store = cls(path, read_manifest(path))
        batches, store._damaged = read_batches(path, Batch)
        for name, batch in batches.items():
            store._remember(name, batch)
        store.lost = sorted({*store._damaged, *store._expected()} - batches.keys())
        if store.lost and not repair:
            raise lost_records(path, store.lost, store.cure)
        # Until the lost batches are back, weights that they had displaced seem to be missing.
        if repair and not store.lost:
            store.forget_incomplete()
        return store

    @property
    def cure(self) -> str:
        """What to do about a record or a model that is lost."""
        if self.manifest.kind != "search":
            return "Restore it from a copy, or train again: only a search has --resume."
        command = f"python -m nas.search --resume {shlex.quote(str(self.path))}"
        return f"Restore it from a copy, or train that batch again with: {command}"

    def forget_incomplete(self) -> bool:
        """Give up each batch that lacks a model which the results need. Say if there was one."""
        wanted = self._wanted_models()

        def is_whole(name: str, result: Result) -> bool:
            splits = range(len(result.splits)) if result.is_finalist else ()
            files = {self.model_path(result.key, split, is_search(name)) for split in splits}
            return all(map(_is_sound, files if name.startswith(_BASELINE) else files & wanted))

        batches, self.batches, self.finalists = self.batches, {}, []
        for name, batch in batches.items():
            if all(is_whole(name, result) for result in batch.results):
                self._remember(name, batch)
            else:
                self.lost.append(name)
        return len(self.batches) < len(batches)

    def discard(self) -> None:
        """Take back a run that was just created, and has trained no candidate."""
        for name in (MANIFEST, NODES, ENCODING, *(f"batches/{n}.json" for n in self.batches)):
            (self.path / name).unlink(missing_ok=True)
        with suppress(OSError):
            (self.path / "batches").rmdir()

    def update(self, **changes: Any) -> None:
        """Write the manifest, with these changes and the names of the records."""
        self._set_damaged_aside()
        recorded = tuple(sorted(self.batches))
        manifest = self.manifest.model_copy(update=changes | {"recorded": recorded})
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
        self._set_damaged_aside()
        write_atomically(batch_path(self.path, name), batch.model_dump_json())
        self.batches, self.finalists = after.batches, after.finalists
        self.update()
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

    def _set_damaged_aside(self) -> None:
        while self._damaged:
            set_aside(self.path, self._damaged.pop())

    def _expected(self) -> set[str]:
        """The records that were written, as far as the folder tells."""
        if self.manifest.recorded is not None:
            return set(self.manifest.recorded)
        # Format 1 lists none, but a batch was proposed only after those a window before it.
        plan, numbers = self.manifest.plan, [n.split("-")[1] for n in self.batches if is_search(n)]
        last = max(map(int, filter(str.isdecimal, numbers)), default=-1)
        return set(map(search_batch, range(last - plan.window(max(last, 0)) + 1 if plan else 0)))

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
    if (manifest := read_record(path / MANIFEST, Manifest)) is None:
        raise InputError(f"{path / MANIFEST} is damaged. Restore it from a copy.")
    return manifest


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


def _is_sound(model: Path) -> bool:
    """Opening a safetensors file checks its header against its length."""
    try:
        with safe_open(model, "numpy"):
            return True
    except (OSError, SafetensorError):
        return False
