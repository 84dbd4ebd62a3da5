"""An error in a worker: told to the user once, with its traceback kept."""

import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gnnformer.errors import InputError
from nas.storage.files import write_atomically


class WorkerError(InputError):
    """A job could not be trained. The run keeps what was finished, and can be resumed."""


class NoWorkerError(InputError):
    """The time limit passed while the run had no worker."""


@dataclass(frozen=True)
class Failure:
    """Plain text, since an exception may not survive the way from a worker."""

    job: str
    cause: str
    traceback: str

    @classmethod
    def of(cls, job: str, error: BaseException) -> Self:
        # The first line says what happened. torch follows it with general advice.
        cause = f"{type(error).__name__}: {str(error).strip()}".splitlines()[0]
        return cls(job, cause, "".join(traceback.format_exception(error)))

    def kept_in(self, folder: Path) -> WorkerError:
        """Write the traceback to a run's folder, and return the error to raise."""
        file = folder / "errors" / f"{self.job}.txt"
        write_atomically(file, self.traceback)
        return WorkerError(
            f"{self.job} failed: {self.cause[:300].rstrip('.')}. The traceback is in {file}."
        )
