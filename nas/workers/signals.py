"""Ctrl-C and SIGTERM as a request to stop, which workers heed between two records."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Self

from nas.folder.files import WriteError

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(KeyboardInterrupt):
    """A signal stopped the training. Its message says how to go on."""


class StopRequest:
    """Call it to ask whether a signal has come. A second signal interrupts at once."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self._in_main = threading.current_thread() is threading.main_thread()

    def __call__(self) -> bool:
        return self.signal is not None

    def __enter__(self) -> Self:
        self._before = {number: signal.getsignal(number) for number in _SIGNALS}
        self.listen()
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            if self._in_main and handler is not None:
                signal.signal(number, handler)

    def listen(self) -> None:
        """Take the signals, or take them back from Ray, which sets its own handler as it starts."""
        for number in _SIGNALS if self._in_main else ():
            signal.signal(number, self._note)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if self.signal is not None:
            raise KeyboardInterrupt
        self.signal = number


@contextmanager
def resumable(resume: str) -> Iterator[StopRequest]:
    """Listen for a stop. A stop or a failed write ends with `resume`, which says how to go on."""
    with StopRequest() as stop:
        try:
            yield stop
        except WriteError as error:
            raise WriteError(f"{error} Finished work is safe. {resume}") from None
        except SystemExit:  # Ray's own answer to SIGTERM while it starts
            raise Interrupted(f"Stopped. {resume}") from None
