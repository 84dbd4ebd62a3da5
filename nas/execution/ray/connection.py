"""Starting a Ray that stays on loopback, or joining a cluster. Ray is imported only within."""

import json
import logging
import os
import secrets
import socket
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any, TextIO

from gnnformer.errors import InputError
from nas.execution.failures import Failure
from nas.execution.resources import Allocation, Machine, free_gpu_memory

TUNE = "tune"  # the folder of Tune's own results, within a run's

PATIENCE_SECONDS = 300  # for a cluster that has no usable node to get one
_STRAGGLER_SECONDS = 10
_PAGES = "dashboard/client/build/index.html"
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
def local_ray(allocation: Allocation, say: Callable[[str], None]) -> Iterator[None]:
    """Start a Ray of our own. Its dashboard comes up later, and then `say` gets a line on it."""
    if "ray" in sys.modules:
        raise RuntimeError("Ray was imported before its loopback settings were made.")
    folder = _short_folder()
    wanted = {"RAY_AUTH_MODE": "token"} | (KEEP_FREED if allocation.device == "cpu" else {})
    settings = {name: value for name, value in wanted.items() if name not in os.environ}
    options = {
        "num_cpus": allocation.count * allocation.threads,
        "num_gpus": allocation.count if allocation.device == "cuda" else 0,  # as torch counted them
        "include_dashboard": None if _has_dashboard() else False,
        "include_log_monitor": False,
        "no_monitor": True,
        # Tune uses no worker process that was started ahead, so those would only take time.
        "_system_config": {"enable_worker_prestart": False, "prestart_worker_first_driver": False},
    }
    command = [
        sys.executable,
        "-P",
        str(Path(__file__).with_name("head.py")),
        folder,
        json.dumps(options),
    ]
    pipes: dict[str, Any] = {"stdin": PIPE, "stdout": PIPE, "stderr": DEVNULL}
    with (
        environment(LOOPBACK | settings | (token := _token_beside(folder))),
        Popen(command, start_new_session=True, **pipes) as head,
    ):
        for module in (
            "nas.execution.ray.tuner",
            "tensorboardX",
        ):  # on a core that the start leaves idle
            import_module(module)
        assert head.stdout is not None
        answers = os.fdopen(os.dup(head.stdout.fileno()))  # `head` closes its own, read or not
        started = json.loads(answers.readline() or '{"error": "its process died"}')
        if "error" in started:
            raise InputError(
                f"Ray did not start: {started['error'].rstrip('.')}. --no-ray trains without it."
            )
        with _connected(address=started["address"]):
            if options["num_gpus"] and not any(each.gpus for each in cluster_machines()):
                raise InputError(
                    "torch sees a GPU, and Ray does not. Use --no-ray or --device cpu."
                )
            threading.Thread(target=_announce, args=(answers, say, token), daemon=True).start()
            yield


def _short_folder() -> str:
    """Make a folder for Ray's logs and sockets. A socket's whole path has at most 103 bytes."""
    usual = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    return tempfile.mkdtemp(prefix="nas", dir=usual if len(os.fsencode(usual)) <= 20 else "/tmp")


def _token_beside(folder: str) -> dict[str, str]:
    """Where Ray cannot keep its token in the home folder, name one that lasts as long as it."""
    usual = Path("~/.ray/auth_token").expanduser()
    with suppress(OSError):
        usual.parent.mkdir(exist_ok=True)
    given = {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys()
    if given or os.access(usual, os.R_OK) or os.access(usual.parent, os.W_OK):
        return {}
    file = Path(folder, "token")  # only its owner can enter the folder
    file.write_text(secrets.token_hex(32))
    return {"RAY_AUTH_TOKEN_PATH": str(file)}


def _has_dashboard() -> bool:
    """Whether its pages are installed. Ray itself checks for the packages that serve them."""
    spec = find_spec("ray")
    return bool(spec and spec.origin and (Path(spec.origin).parent / _PAGES).exists())


def _announce(answers: TextIO, say: Callable[[str], None], token: Mapping[str, str]) -> None:
    with answers:
        if line := answers.readline():
            say(_dashboard_line(json.loads(line).get("dashboard"), *token.values()))


def _dashboard_line(address: str | None, token_file: str | None = None) -> str:
    if not address:
        return "This Ray has no dashboard. `pip install 'ray[default]'` adds it."
    token = f"token in {token_file}" if token_file else "token: `ray get-auth-token`"
    return f"Ray dashboard: http://{address} ({token})"


@contextmanager
def cluster_ray(address: str, say: Callable[[str], None]) -> Iterator[None]:
    """Join a running cluster, and `say` where its dashboard is."""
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
        if dashboard:
            say(_dashboard_line(dashboard))
        yield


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
            yield context.dashboard_url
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


def cluster_machines(gpu_memory: int = 0) -> list[Machine]:
    import ray

    offers = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return [
        Machine(
            cores=int(each.get("CPU", 0)),
            gpus=int(each.get("GPU", 0)),
            memory=int(each.get("memory", 0)),
            gpu_memory=gpu_memory,
        )
        for each in offers
    ]


def cluster_gpu_memory(deadline: float) -> int:
    """Ask a free GPU of each node how much of it is free, and return the least.

    Ray counts a node's GPUs, but knows nothing of their memory.
    """
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    ask = ray.remote(num_cpus=0, num_gpus=1)(free_gpu_memory)
    asked = [
        ask.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], False)
        ).remote()
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get("GPU")
    ]
    try:
        if not ray.wait(asked, timeout=max(0, min(PATIENCE_SECONDS, deadline - time.time())))[0]:
            raise InputError("No GPU of the cluster came free. `ray status` shows what is in use.")
        answered, _ = ray.wait(asked, num_returns=len(asked), timeout=_STRAGGLER_SECONDS)
        if memories := [free for each in ray.get(answered) for free in each]:
            return min(memories)
    except ray.exceptions.RayError as error:
        cause = Failure.of("", getattr(error, "cause", error)).cause
        raise InputError(f"A GPU of the cluster cannot be used: {cause}") from None
    finally:
        for each in asked:
            ray.cancel(each)
    raise InputError("Ray sees a GPU, and torch on that node does not. Use --device cpu.")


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
