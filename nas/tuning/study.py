"""The Optuna study, as a journal file built from the records."""

import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import BaseJournalBackend
from optuna.trial import FrozenTrial

from nas.storage.files import STUDY, write_atomically
from nas.storage.records import Result
from nas.storage.run_store import RunStore, search_batch
from nas.tuning.history import as_trial
from nas.tuning.proposals import quiet_optuna


class _Journal(BaseJournalBackend):
    """In memory: Optuna's own file is synced at every line, and does not survive a torn one."""

    def __init__(self) -> None:
        self.entries: list[dict[str, Any]] = []

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        return self.entries[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self.entries += logs


class _Study:
    """Turns results into the lines of a journal."""

    def __init__(self, name: str) -> None:
        self._journal, self._written = _Journal(), 0
        with quiet_optuna():
            self._study = optuna.create_study(
                storage=JournalStorage(self._journal), study_name=name, direction="maximize"
            )

    def lines(self, results: Iterable[Result]) -> str:
        """Add the results, and return every line that has not been returned before."""
        self._study.add_trials(map(_trial, results))
        new, self._written = self._journal.entries[self._written :], len(self._journal.entries)
        return "".join(json.dumps(entry) + "\n" for entry in new)


def _trial(result: Result) -> FrozenTrial:
    trial = as_trial(result)
    trial.value = result.val
    trial.user_attrs = {"blocks": result.candidate.architecture.name, "key": result.key}
    if result.started and result.ended:
        trial.datetime_start = datetime.fromtimestamp(result.started)
        trial.datetime_complete = datetime.fromtimestamp(result.ended)
    return trial


def study_journal(store: RunStore) -> str:
    return _Study(store.manifest.name).lines(store.results)


class LiveStudy:
    """Keeps `study.log` up to date during a search, for optuna-dashboard to follow.

    Batches are appended in the order they were proposed, so a trial's number is the leaderboard's.
    """

    def __init__(self, store: RunStore) -> None:
        self._store, self._study, self._next = store, _Study(store.manifest.name), 0
        write_atomically(store.path / STUDY, self._new_lines())

    def catch_up(self) -> None:
        # The records are the truth. If the disk is full, the next of them says so.
        with suppress(OSError), (self._store.path / STUDY).open("a") as file:
            file.write(self._new_lines())

    def _new_lines(self) -> str:
        results: list[Result] = []
        while batch := self._store.batches.get(search_batch(self._next)):
            results += batch.results
            self._next += 1
        return self._study.lines(results)
