"""An experiment's folder: what was asked for, and one record per finished job."""

import shlex
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from gnnformer.errors import InputError
from gnnformer.record import Record
from nas.storage.files import write_atomically
from nas.storage.migrations import FORMAT
from nas.storage.reading import batch_path, lost_records, read_batches, read_record, set_aside
from nas.storage.settings import Resources
from nas.storage.store import EXPERIMENT, require_free


class GraphNote(Record):
    """What the results need to know of a graph, so that they open without its files."""

    name: str
    facts: dict[str, int | float | None]
    fingerprint: dict[str, str]
    protocol: Literal["given", "sealed"]
    num_splits: int
    val_nodes: int
    metric: str
    generator_seed: int | None = None


class Charter(Record):
    """`experiment.json`. `command` is the one that made it, and says how to read `settings`."""

    format: int = FORMAT
    command: str
    settings: dict[str, Any]
    resources: Resources
    graphs: tuple[GraphNote, ...]
    versions: dict[str, str]


class Score(Record):
    """One model's scores and best epoch on each split.

    Attributes:
        test: Empty for a model that was only tuned. None where the score is undefined.
        resampled, optimistic: The mean test score on each bootstrap sample, if asked for, for an
            interval's lower and its upper end. Format 1 has one sample for both.
    """

    val: tuple[float, ...] = ()
    loss: tuple[float, ...] = ()
    best_epoch: tuple[int, ...] = ()
    test: tuple[float | None, ...] = ()
    resampled: tuple[float | None, ...] = ()
    optimistic: tuple[float | None, ...] = ()
    failure: str | None = None


class Cost(Record):
    """What one model needs alone: the seconds of an epoch, and its tensors' peak bytes."""

    parameters: int | None = None
    seconds: float | None = None
    peak_bytes: int | None = None
    worker: str = ""
    failure: str | None = None


class Entry(Record):
    """One finished job. Its keys are labels that the experiment gives its models."""

    format: int = FORMAT
    scores: dict[str, Score] = Field(default_factory=dict)
    costs: dict[str, Cost] = Field(default_factory=dict)


class Ledger:
    """Reads the folder, and writes to it for the process that holds `locked(path)`.

    Attributes:
        lost: The damaged records that a repair set aside.
    """

    def __init__(self, path: Path, charter: Charter) -> None:
        self.path, self.charter = path, charter
        self.scores: dict[str, Score] = {}
        self.costs: dict[str, Cost] = {}
        self.lost: list[str] = []

    @classmethod
    def create(cls, path: Path, charter: Charter) -> Self:
        require_free(path)
        ledger = cls(path, charter)
        ledger.update()
        return ledger

    @classmethod
    def open(cls, path: Path, command: str, repair: bool = False) -> Self:
        """Read the records. A damaged one is an error.

        With `repair` it is set aside, so that resuming runs its job again. A newer release's
        record is always an error.
        """
        ledger = cls(path, read_charter(path, command))
        entries, ledger.lost = read_batches(path, Entry)
        if ledger.lost and not repair:
            resume = f"python -m nas.{command} --resume {shlex.quote(str(path))}"
            raise lost_records(path, ledger.lost, f"Train it again with: {resume}")
        for name in ledger.lost:
            set_aside(path, name)
        for entry in entries.values():
            ledger._remember(entry)
        return ledger

    def update(self, **changes: Any) -> None:
        self.charter = self.charter.model_copy(update=changes)
        write_atomically(self.path / EXPERIMENT, self.charter.model_dump_json(indent=1))

    def add(self, name: str, entry: Entry) -> None:
        write_atomically(batch_path(self.path, name), entry.model_dump_json())
        self._remember(entry)

    def _remember(self, entry: Entry) -> None:
        self.scores |= entry.scores
        self.costs |= entry.costs


def read_charter(path: Path, command: str) -> Charter:
    refusal = f"{path} is not a folder of nas.{command}"
    if not (path / EXPERIMENT).is_file():
        raise InputError(f"{refusal}: it has no {EXPERIMENT}.")
    if (charter := read_record(path / EXPERIMENT, Charter)) is None:
        raise InputError(f"{path / EXPERIMENT} is damaged. Restore it from a copy.")
    if charter.command != command:
        raise InputError(f"{refusal}, but of nas.{charter.command}.")
    return charter
