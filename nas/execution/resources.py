"""How many workers a machine or a cluster gets, and what each may use."""

import math
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from gnnformer.config import Architecture
from gnnformer.errors import InputError
from gnnformer.nn.layout import (
    TYPICAL,
    Sizes,
    count_parameters,
    graph_bytes,
    is_small,
    prediction_bytes,
    training_bytes,
)
from gnnformer.training.memory import CPU_BYTES, Memory
from nas.storage.manifest import Plan
from nas.storage.settings import Resources

_CPU_BATCH, _GPU_BATCH, _SMALL_GRAPH_GPU_BATCH = 9, 45, 100
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")  # NVIDIA, WSL, AMD
_GPU_THREADS = 10  # for boosted trees: one for each of a benchmark's splits
_THREADED_NODES = 20_000
_PRUNED_NODES = 12_000  # on a larger graph, candidates are by default pruned on a sample
_PROCESS_BYTES = 400 * 2**20  # a worker with torch loaded
_CONTROLLER_BYTES = 2**30  # with Ray's own processes
_SMALLEST = Architecture(blocks=("TP",), topology=False)


@dataclass(frozen=True, kw_only=True)
class Machine:
    """One node. `memory` is what is free for training, and `gpu_memory` the same on each GPU."""

    cores: int
    gpus: int = 0
    memory: int
    gpu_memory: int = 0


@dataclass(frozen=True, kw_only=True)
class Allocation:
    """`count` workers, each with `threads` cores, perhaps a GPU, and `memory` bytes for models."""

    device: str
    count: int
    threads: int
    memory: int

    @property
    def window(self) -> int:
        """Batches in flight: enough that a slow one leaves no worker idle."""
        return self.count if self.device == "cuda" else max(4, math.ceil(1.5 * self.count))

    def member_bytes(self, sizes: Sizes) -> int:
        """What one model may take, beside the candidates that wait at a rung."""
        return self.memory - _paused_bytes(sizes)

    def holds(self, architecture: Architecture, sizes: Sizes) -> bool:
        """Whether a model can train, in batches if need be, and then predict every node."""
        limit, on_cpu = self.member_bytes(sizes), self.device == "cpu"
        can_predict = not on_cpu or prediction_bytes(architecture, sizes) <= limit
        return can_predict and Memory(limit, on_cpu).holds(architecture, sizes)

    def plan(self, sizes: Sizes, budget: int) -> Plan:
        batch_size = _CPU_BATCH
        if self.device == "cuda":
            # On a small graph a batch takes about as long whatever its size. Each GPU still gets
            # two, so that the sampler has something to learn from.
            most = _SMALL_GRAPH_GPU_BATCH if is_small(sizes) else _GPU_BATCH
            batch_size = min(most, max(_GPU_BATCH, math.ceil(budget / (2 * self.count))))
        return Plan(
            batch_size=batch_size,
            threads=self.threads if self.device == "cpu" else 1,
            member_bytes=self.member_bytes(sizes),
            windows=((0, self.window),),
        )

    @property
    def each(self) -> str:
        cores = f"{self.threads} core{'s' * (self.threads > 1)}"
        return "a GPU" if self.device == "cuda" else cores

    def __str__(self) -> str:
        if self.count == 1:
            return f"1 worker with {self.each}"
        return f"{self.count} workers with {self.each} each"


def this_machine(gpus: bool, wanted: int | None = None) -> Machine:
    """`wanted` is how many of its GPUs would be used."""
    from joblib import cpu_count  # it heeds affinity and container limits

    cards = _local_gpus()[:wanted] if gpus else []
    return Machine(
        cores=cpu_count(), memory=_free_memory(), gpus=len(cards), gpu_memory=min(cards, default=0)
    )


def free_gpu_memory() -> list[int]:
    """The free bytes of each GPU that this process sees."""
    from gnnformer.training import devices

    return [devices.free_bytes(devices.gpu(number)) for number in range(devices.count_gpus())]


def _local_gpus() -> list[int]:
    if "torch" in sys.modules:
        return free_gpu_memory()
    # Asking torch takes seconds, which a machine without a GPU driver can skip.
    if sys.platform == "linux" and not any(Path(file).exists() for file in _GPU_DRIVERS):
        return []
    # Asking opens each card. A process that then ends leaves them wholly to the workers.
    other = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    try:
        return other.submit(free_gpu_memory).result()
    finally:
        other.shutdown(wait=False)  # closing a card takes a second


def allocate(
    machines: list[Machine],
    resources: Resources,
    sizes: Sizes,
    *,
    budget: int | None = None,
    threads: int | None = None,
) -> Allocation:
    """Share the machines out.

    Args:
        budget: If given, keeps the default number of CPU workers to a quarter of the batches.
            With every batch in flight at once, the sampler would have nothing to learn from.
        threads: Those of the run being resumed, since they affect rounding.
    """
    gpus, cores = sum(each.gpus for each in machines), sum(each.cores for each in machines)
    if resources.device == "cuda" and not gpus:
        raise InputError("--device cuda was asked for, but no GPU is available. Use --device cpu.")
    if not cores:
        raise InputError("The Ray cluster has no CPUs. Start its workers first.")
    limit = resources.memory_limit or sys.maxsize
    if gpus and resources.device != "cpu":
        memory = min(limit, *(each.gpu_memory for each in machines if each.gpus))
        share = min(each.cores // each.gpus for each in machines if each.gpus)
        allocation = Allocation(
            device="cuda",
            count=min(gpus, resources.workers or gpus),
            threads=max(1, min(share, _asked_threads() or _GPU_THREADS)),
            memory=memory,
        )
    else:
        # The controller has a copy of the graph, and the workers share another.
        shared = _CONTROLLER_BYTES + 2 * graph_bytes(sizes)
        left = max(0, limit - shared)
        machines = [replace(m, memory=min(m.memory, left)) for m in machines if m.cores]
        # Unless told how much to take, a second worker must leave half of what is free.
        rooms = [m.memory if resources.memory_limit else m.memory // 2 - shared for m in machines]
        needed = typical_bytes(sizes) + _PROCESS_BYTES
        seats = [
            max(1, min(m.cores, room // needed)) for m, room in zip(machines, rooms, strict=True)
        ]
        useful = max(2, budget // (4 * _CPU_BATCH)) if budget else cores
        count = min(cores, resources.workers or min(sum(seats), useful))
        # On a small graph more threads gain little, and one thread rounds alike on every machine.
        share = min(cores // count, *(each.cores for each in machines))
        default = _asked_threads() or share if sizes.nodes >= _THREADED_NODES else 1
        threads = min(threads or default, share)
        memory = min(m.memory // min(count, math.ceil(m.cores * count / cores)) for m in machines)
        allocation = Allocation(
            device="cpu", count=count, threads=threads, memory=memory - _PROCESS_BYTES
        )
    if not allocation.holds(_SMALLEST, sizes):
        cure = "a higher --memory-limit" if resources.memory_limit else "a machine with more memory"
        least = prediction_bytes(_SMALLEST, sizes) + _paused_bytes(sizes)
        raise InputError(
            f"This graph needs about {size_text(least)} per worker for the smallest model, and "
            f"{size_text(allocation.memory)} is free beside the graph and the processes. "
            f"Use {'fewer --workers' if allocation.count > 1 else cure}, or a smaller graph."
        )
    return allocation


def size_text(size: float) -> str:
    return f"{size / 2**30:.1f} GiB" if size >= 2**30 else f"{max(size, 0) / 2**20:.0f} MiB"


def _asked_threads() -> int:
    text = os.environ.get("OMP_NUM_THREADS", "")
    return int(text) if text.isdecimal() else 0


def typical_bytes(sizes: Sizes) -> int:
    """What a worker needs on a graph, for a model of middling depth."""
    in_batches = max(CPU_BYTES, prediction_bytes(_SMALLEST, sizes))
    return min(training_bytes(TYPICAL, sizes), in_batches) + _paused_bytes(sizes)


def _paused_bytes(sizes: Sizes) -> int:
    """The weights and optimiser state of the candidates that wait at a rung."""
    return (
        4 * 5 * 3 * count_parameters(TYPICAL, replace(sizes, nodes=min(sizes.nodes, _PRUNED_NODES)))
    )


def _free_memory() -> int:
    free = psutil.virtual_memory().available
    limit = Path("/sys/fs/cgroup/memory.max")  # a container's or a batch job's
    if limit.exists() and (text := limit.read_text().strip()).isdigit():
        free = min(free, int(text) - psutil.Process().memory_info().rss)
    return int(free)
