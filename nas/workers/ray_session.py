"""Starting a Ray that stays on loopback, or joining a cluster. Ray is imported only within."""

import logging
import os
import socket
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil

from gnnformer.errors import InputError
from nas.workers.hardware import Crew, Machine
from nas.workers.reaper import reaping

_DEAD_PROXY = "http://127.0.0.1:9"

# Left alone, Ray listens on the machine's network address, and its dashboard asks three clouds'
# metadata services where it runs, even with usage statistics off. The first variable binds it to
# loopback, and the proxies send those requests nowhere. They must be set before Ray is imported.
LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), _DEAD_PROXY),
    **dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1,localhost,::1"),
}

# On Linux, Ray then runs its workers on the jemalloc that it ships, which keeps what they free.
# glibc must either fault a large graph's blocks in again at every epoch, or let them fragment.
# Without `lg_extent_max_active_fit`, small blocks reuse no large one, and a worker keeps growing.
KEEP_FREED = {
    "RAY_LD_PRELOAD_ON_WORKERS": "1",
    "MALLOC_CONF": "dirty_decay_ms:-1,lg_extent_max_active_fit:40",
}


def ray_is_running() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextmanager
def local_ray(
    crew: Crew, while_starting: Callable[[], None] = lambda: None
) -> Iterator[str | None]:
    """Start a Ray of our own, and yield its dashboard's address."""
    if "ray" in sys.modules:
        raise RuntimeError("Ray was imported before its loopback settings were made.")
    allocator = KEEP_FREED if crew.device == "cpu" else {}
    unset = {name: value for name, value in allocator.items() if name not in os.environ}
    cores = crew.count * crew.threads
    with environment(LOOPBACK | unset), ExitStack() as last:
        import_module("ray")
        while_starting()
        # Spare worker processes would only take time from the ones that train.
        config = {"enable_worker_prestart": False, "prestart_worker_first_driver": False}
        others = set(psutil.Process().children(recursive=True))
        with _connected(
            address="local", num_cpus=cores, include_dashboard=True, _system_config=config
        ) as dashboard:
            started = set(psutil.Process().children(recursive=True)) - others
            last.enter_context(reaping(list(started)))
            yield dashboard


@contextmanager
def cluster_ray(address: str) -> Iterator[str | None]:
    """Join a running cluster, and yield its dashboard's address."""
    if "://" in address or address == "local":
        raise InputError(
            f"The Ray address {address!r} is not a head node's. Run on a machine of the cluster "
            "with HOST:PORT or 'auto', or submit the command with `ray job submit`."
        )
    if address != "auto":  # Ray itself would keep trying for many minutes
        host, _, port = address.rpartition(":")
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=15).close()
        except (OSError, ValueError, OverflowError) as error:
            raise InputError(
                f"No Ray head answers at {address} ({error}). Give --address as HOST:PORT."
            ) from None
    with _connected(address=address) as dashboard:
        yield dashboard


@contextmanager
def _connected(**options: Any) -> Iterator[str | None]:
    """Ray prints whatever its logging is set to, so the standard streams are muted meanwhile."""
    import ray

    with Path(os.devnull).open("w") as void, redirect_stdout(void), redirect_stderr(void):
        try:
            with quiet_ray(), _native_stderr_to(void.fileno()):
                context = ray.init(log_to_driver=False, configure_logging=False, **options)
        except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
            raise InputError(f"Cannot use Ray at {options['address']}: {error}") from None
        try:
            yield context.dashboard_url and f"http://{context.dashboard_url}"
        finally:
            ray.shutdown()


@contextmanager
def _native_stderr_to(descriptor: int) -> Iterator[None]:
    original = os.dup(2)
    os.dup2(descriptor, 2)
    try:
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


def cluster_machines() -> list[Machine]:
    import ray

    offers = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return [
        Machine(
            cores=int(each.get("CPU", 0)),
            gpus=int(each.get("GPU", 0)),
            memory=int(each.get("memory", 0)),
        )
        for each in offers
    ]


@contextmanager
def quiet_ray() -> Iterator[None]:
    logger = logging.getLogger("ray")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"ray\.")
            yield
    finally:
        logger.setLevel(level)


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
