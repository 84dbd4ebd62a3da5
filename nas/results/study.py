"""The Optuna study, as a journal file built from the records."""

import json
from typing import Any

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import BaseJournalBackend

from nas.engine.history import as_trial
from nas.engine.proposals import quiet_optuna
from nas.folder.store import Store


class _Journal(BaseJournalBackend):
    """In memory: Optuna's own file is synced at every line, and does not survive a torn one."""

    def __init__(self) -> None:
        self.entries: list[dict[str, Any]] = []

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        return self.entries[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self.entries += logs


def study_journal(store: Store) -> str:
    journal = _Journal()
    with quiet_optuna():
        study = optuna.create_study(
            storage=JournalStorage(journal), study_name=store.manifest.name, direction="maximize"
        )
        for result in store.results:
            trial = as_trial(result)
            trial.user_attrs = {"blocks": result.candidate.architecture.name, "key": result.key}
            study.add_trial(trial)
    return "".join(json.dumps(entry) + "\n" for entry in journal.entries)
