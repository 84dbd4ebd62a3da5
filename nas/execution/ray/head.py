"""The process that holds a Ray of our own: `python head.py FOLDER OPTIONS`.

It prints Ray's address, and later the dashboard's, as lines of JSON. When its standard input
closes, which happens however the command ends, it kills all that it started and removes Ray's
folder. It stands apart, so a signal to the command's process group leaves Ray up until the results
are written.
"""

import json
import os
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import psutil


def main(folder: str, options: dict[str, Any]) -> None:
    # Slurm and systemd signal every process of a job. Ray's processes inherit this mask.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    ending = threading.Thread(target=_end_with_the_command, args=(folder,))
    ending.start()
    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)  # Ray prints whatever its logging is set to
        try:
            for line in _start(options | {"temp_dir": folder}):
                print(json.dumps(line), file=answer, flush=True)
        except Exception as error:
            print(json.dumps({"error": str(error)}), file=answer, flush=True)
    ending.join()


def _start(options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """What `ray.init` does, less connecting: the dashboard would list this process as a job."""
    from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    class DashboardLast(Node):
        def start_api_server(self, **settings: Any) -> None:
            """Ray would start no worker until its dashboard is up, which takes seconds."""

    ensure_token_if_auth_enabled()
    node = DashboardLast(
        RayParams(**options), head=True, shutdown_at_exit=False, spawn_reaper=False
    )
    yield {"address": node.gcs_address}
    if options["include_dashboard"] is not False:
        Node.start_api_server(node, include_dashboard=None, raise_on_failure=False)
    yield {"dashboard": node.webui_url}


def _end_with_the_command(folder: str) -> None:
    sys.stdin.read()
    family = psutil.Process().children(recursive=True)
    for process in family:
        with suppress(psutil.Error):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)  # this process, and any that Ray started meanwhile


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
