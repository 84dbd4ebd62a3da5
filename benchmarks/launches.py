"""Count the kernel launches of a whole search as a GPU would run it. It needs only a CPU.

    python benchmarks/launches.py [--dataset wisconsin] [--budget 200] [--seed 0]

The search is planned and packed as for one 80 GiB card, and trains on the CPU. Every aten
operator that its jobs call counts as a launch, unless it only makes a view. The last line is JSON.
"""

import argparse
import json
import tempfile
from collections import Counter
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode

import nas
from gnnformer.training import devices
from gnnformer.training.optimizer import PackAdam
from gnnformer.training.packing import Packing
from nas.execution.worker import Worker

CARD_BYTES = 80 * 2**30


class Launches(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.by_operator: Counter[str] = Counter()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not func.is_view:
            self.by_operator[func.overloadpacket.__name__] += 1
        return func(*args, **(kwargs or {}))


def count(dataset: str, budget: int, seed: int) -> dict[str, Any]:
    launches, by_job, run_job, step = Launches(), {}, Worker.run, PackAdam.step
    pack_epochs = 0

    def counted_job(worker: Worker, job: Any, reporter: Any) -> Any:
        before = launches.by_operator.total()
        with launches:
            outcomes = run_job(worker, job, reporter)
        by_job[job.name] = launches.by_operator.total() - before
        return outcomes

    def counted_step(optimizer: PackAdam, gradients: Any) -> None:
        nonlocal pack_epochs
        pack_epochs += 1
        step(optimizer, gradients)

    with (
        patch.object(devices, "count_gpus", lambda: 1),
        patch.object(devices, "gpu", lambda number: torch.device("cpu")),
        patch.object(devices, "free_bytes", lambda device: CARD_BYTES),
        patch.object(Packing, "of_device", lambda device: Packing.of_gpu(CARD_BYTES)),
        patch.object(Worker, "run", counted_job),
        patch.object(PackAdam, "step", counted_step),
        tempfile.TemporaryDirectory() as out,
    ):
        run = nas.run_search(dataset, budget, seed=seed, device="cuda", out=out)
        scores = run.leaderboard["val"]
    return {
        "launches": launches.by_operator.total(),
        "pack_epochs": pack_epochs,
        "val": round(scores[0], 4),
        "val_of_ten_best": round(scores[:10].mean(), 4),
        "by_job": by_job,
        "by_operator": dict(launches.by_operator.most_common(24)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="wisconsin")
    parser.add_argument("--budget", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    print(json.dumps(count(**vars(parser.parse_args()))))


if __name__ == "__main__":
    main()
