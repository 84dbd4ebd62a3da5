"""Joining a cluster, and counting what it offers. Ray is imported only within."""

import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from gnnformer.errors import InputError
from gnnformer.nn.layout import Sizes
from nas.execution.failures import Failure
from nas.execution.ray.connection import connected, dashboard_line
from nas.execution.resources import Allocation, Machine, allocate, free_gpu_memory
from nas.storage.settings import Resources

_PATIENCE_SECONDS = 300  # for a cluster that has no usable node to get one
_STRAGGLER_SECONDS = 10


@contextmanager
def cluster_ray(address: str | None, say: Callable[[str], None]) -> Iterator[None]:
    """Join a running cluster, and `say` where its dashboard is. None is a caller's own Ray."""
    if address is None:
        yield
        return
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
    with connected(address=address) as dashboard:
        if dashboard:
            say(dashboard_line(dashboard))
        yield


class Census:
    """Counts a cluster's workers. The first count fixes their kind, and later ones their number."""

    def __init__(
        self, resources: Resources, sizes: Sizes, threads: int | None, deadline: float
    ) -> None:
        uses_gpus = resources.device != "cpu" and any(each.gpus for each in cluster_machines())
        self._gpu_memory = _gpu_memory(deadline) if uses_gpus else 0
        first = allocate(cluster_machines(self._gpu_memory), resources, sizes, threads=threads)
        fixed = resources.model_copy(update={"device": first.device})
        self._allocate = partial(allocate, resources=fixed, sizes=sizes, threads=first.threads)
        self._latest, self._last_usable = first, time.monotonic()

    def __call__(self) -> Allocation:
        try:
            self._latest = self._allocate(cluster_machines(self._gpu_memory))
            self._last_usable = time.monotonic()
        except InputError:
            if time.monotonic() > self._last_usable + _PATIENCE_SECONDS:
                raise
        return self._latest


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


def _gpu_memory(deadline: float) -> int:
    """Ask a free GPU of each node how much of it is free, and return the least.

    Ray counts a node's GPUs, but knows nothing of their memory. A question that is still open is
    left to run, since cancelling one as it ends can crash Ray.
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
        if not ray.wait(asked, timeout=max(0, min(_PATIENCE_SECONDS, deadline - time.time())))[0]:
            raise InputError("No GPU of the cluster came free. `ray status` shows what is in use.")
        answered, _ = ray.wait(asked, num_returns=len(asked), timeout=_STRAGGLER_SECONDS)
        if memories := [free for each in ray.get(answered) for free in each]:
            return min(memories)
    except ray.exceptions.RayError as error:
        cause = Failure.of("", getattr(error, "cause", error)).cause
        raise InputError(f"A GPU of the cluster cannot be used: {cause}") from None
    raise InputError("Ray sees a GPU, and torch on that node does not. Use --device cpu.")
