"""An experiment's folder: what was asked for, and one record per finished job."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError

from gnnformer.errors import InputError
from gnnformer.record import Record
from nas.folder.files import write_atomically
from nas.folder.migrations import FORMAT
from nas.folder.store import EXPERIMENT, read_json, require_free
from nas.settings import Resources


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
        resampled: The mean test score on each bootstrap sample of the test nodes, if asked for.
    """

    val: tuple[float, ...] = ()
    loss: tuple[float, ...] = ()
    best_epoch: tuple[int, ...] = ()
    test: tuple[float | None, ...] = ()
    resampled: tuple[float | None, ...] = ()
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
    """Reads the folder, and writes to it for the process that holds `locked(path)`."""

    def __init__(self, path: Path, charter: Charter) -> None:
        self.path, self.charter = path, charter
        self.scores: dict[str, Score] = {}
        self.costs: dict[str, Cost] = {}

    @classmethod
    def create(cls, path: Path, charter: Charter) -> Self:
        require_free(path)
        ledger = cls(path, charter)
        ledger.update()
        return ledger

    @classmethod
    def open(cls, path: Path, command: str) -> Self:
        """Read the records. A torn one counts as never written, so its job runs again."""
        ledger = cls(path, read_charter(path, command))
        for file in sorted(path.glob("batches/*.json")):
            with suppress(ValidationError):
                ledger._remember(Entry.model_validate(read_json(file)))
        return ledger

    def update(self, **changes: Any) -> None:
        self.charter = self.charter.model_copy(update=changes)
        write_atomically(self.path / EXPERIMENT, self.charter.model_dump_json(indent=1))

    def add(self, name: str, entry: Entry) -> None:
        write_atomically(self.path / "batches" / f"{name}.json", entry.model_dump_json())
        self._remember(entry)

    def _remember(self, entry: Entry) -> None:
        self.scores |= entry.scores
        self.costs |= entry.costs


def read_charter(path: Path, command: str) -> Charter:
    refusal = f"{path} is not a folder of nas.{command}"
    if not (path / EXPERIMENT).is_file():
        raise InputError(f"{refusal}: it has no {EXPERIMENT}.")
    try:
        charter = Charter.model_validate(read_json(path / EXPERIMENT))
    except ValidationError:
        raise InputError(f"{path / EXPERIMENT} is damaged.") from None
    if charter.command != command:
        raise InputError(f"{refusal}, but of nas.{charter.command}.")
    return charter
