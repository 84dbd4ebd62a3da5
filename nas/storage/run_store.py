"""The store of a run that predicts: beside its records, it keeps the weights worth keeping."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Self

from nas.storage.files import STUDY, TUNE, write_atomically
from nas.storage.manifest import RunManifest
from nas.storage.models import is_sound
from nas.storage.nodes import ENCODING, NODES
from nas.storage.records import Batch, Result
from nas.storage.selection import select_ensemble
from nas.storage.store import Store

_FEATURES_ONLY = "features-"  # how the name begins of the one control that keeps its models


class RunStore(Store[RunManifest, Result]):
    """The folder of a search, or of one candidate's training."""

    manifest_type, batch_type = RunManifest, Batch[Result]

    def __init__(self, path: Path, manifest: RunManifest) -> None:
        super().__init__(path, manifest)
        self.finalists: list[Result] = []  # of the search, best first

    @classmethod
    def open(cls, path: Path, repair: bool = False) -> Self:
        store = super().open(path, repair)
        # Until the lost batches are back, weights that they had displaced seem to be missing.
        if repair and not store.lost:
            store.forget_incomplete()
        return store

    @property
    def results(self) -> list[Result]:
        """The search's candidates, in the order they were proposed."""
        names = filter(is_search, sorted(self.batches))
        return [result for name in names for result in self.batches[name].results]

    def ensemble(self, split: int) -> list[Result]:
        return select_ensemble(self.finalists, split, self.manifest.val_nodes)

    def model_path(self, key: str, split: int, searched: bool = True) -> Path:
        return self.path / ("weights" if searched else "baseline") / f"{key}-{split}.safetensors"

    def add_with_models(
        self,
        name: str,
        results: Sequence[Result],
        seconds: float,
        models: Mapping[tuple[str, int], bytes],
    ) -> None:
        """Store the models before the record that refers to them, and only then drop others."""
        wanted = self._wanted_models(self._finalists_with(name, results)) if models else set()
        for (key, split), content in models.items():
            if not is_search(name) or self.model_path(key, split) in wanted:
                write_atomically(self.model_path(key, split, is_search(name)), content)
        self.add(name, results, seconds)
        if models:
            for file in set(self.path.glob("weights/*.safetensors")) - wanted:
                file.unlink()

    def forget_incomplete(self) -> bool:
        """Give up each batch that lacks a model which the results need. Say if there was one."""
        wanted = self._wanted_models(self.finalists)

        def is_whole(name: str, result: Result) -> bool:
            splits = range(len(result.splits)) if result.is_finalist else ()
            files = {self.model_path(result.key, split, is_search(name)) for split in splits}
            return all(map(is_sound, files if name.startswith(_FEATURES_ONLY) else files & wanted))

        batches, self.batches, self.finalists = self.batches, {}, []
        for name, batch in batches.items():
            if all(is_whole(name, result) for result in batch.results):
                self._remember(name, batch)
            else:
                self.lost.append(name)
        return len(self.batches) < len(batches)

    def discard(self) -> None:
        """Take back a run that was just created, and has trained no candidate."""
        for name in (self.manifest.file, NODES, ENCODING, STUDY):
            (self.path / name).unlink(missing_ok=True)
        for name in ("batches", TUNE):
            shutil.rmtree(self.path / name, ignore_errors=True)

    def _expected(self) -> Iterable[str]:
        if self.manifest.recorded is not None:
            return self.manifest.recorded
        # Format 1 lists none, but a batch was proposed only after those a window before it.
        plan, numbers = self.manifest.plan, [n.split("-")[1] for n in self.batches if is_search(n)]
        last = max(map(int, filter(str.isdecimal, numbers)), default=-1)
        return map(search_batch, range(last - plan.window(max(last, 0)) + 1 if plan else 0))

    def _wanted_models(self, finalists: Sequence[Result]) -> set[Path]:
        return {
            self.model_path(result.key, split)
            for split in range(self.manifest.num_splits)
            for result in [
                *finalists[:1],
                *select_ensemble(finalists, split, self.manifest.val_nodes),
            ]
        }

    def _remember(self, name: str, batch: Batch[Result]) -> None:
        super()._remember(name, batch)
        self.finalists = self._finalists_with(name, batch.results)

    def _finalists_with(self, name: str, results: Sequence[Result]) -> list[Result]:
        if new := [result for result in results if result.is_finalist and is_search(name)]:
            return sorted([*self.finalists, *new], key=lambda result: result.standing)
        return self.finalists


def search_batch(number: int) -> str:
    return f"search-{number:06d}"


def is_search(name: str) -> bool:
    return name.startswith("search-")
