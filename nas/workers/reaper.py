"""Ends the processes that a Ray of our own started, however this process ends.

Most die with it, but Ray's two agents first spend a minute trying to report the death.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def reaping(processes: list[psutil.Process]) -> Iterator[None]:
    """Run this file beside us. It wakes when its standard input closes."""
    command = [sys.executable, "-P", __file__, *(str(process.pid) for process in processes)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield


def _reap(pids: list[int]) -> None:
    processes = []
    for pid in pids:  # psutil notes each start time, so a pid that is reused later is left alone
        with suppress(psutil.Error):
            processes.append(psutil.Process(pid))
    sys.stdin.read()
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    _reap([int(pid) for pid in sys.argv[1:]])
