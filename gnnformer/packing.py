"""Which members train together. A pack should stay small on a CPU, and fill a GPU."""

from collections.abc import Hashable, Iterator, Sequence

import torch

from gnnformer.config import Architecture, Rival
from gnnformer.layout import Sizes, training_bytes
from gnnformer.member import Member

# Fixed rather than read from the processor, so that every CPU forms the same packs.
_CPU_PACK_BYTES = 96 * 2**20
_GPU_SHARE = 0.4


def pack_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return int(_GPU_SHARE * torch.cuda.get_device_properties(device).total_memory)
    return _CPU_PACK_BYTES


def form_packs(
    members: Sequence[Member], sizes: Sizes, limit: int, mixed: bool
) -> Iterator[list[Member]]:
    """Deal members into even packs of about `limit` bytes at most.

    Routing a mixed pack copies activations. That pays on a GPU, which waits for Python, and not on
    a CPU, where a pack holds one candidate's splits. A rival is always a pack of one.
    """
    groups: dict[Hashable, dict[Member, Architecture]] = {}
    for member in members:
        if isinstance(candidate := member.candidate, Rival):
            yield [member]
            continue
        kind = candidate.architecture.hidden if mixed else candidate
        groups.setdefault((member.epoch, kind), {})[member] = candidate.architecture
    for shapes in groups.values():
        group, architectures = list(shapes), shapes.values()
        cost = {each: training_bytes(each, sizes) for each in set(architectures)}
        count = min(len(group), -(-sum(cost[each] for each in architectures) // limit))
        for i in range(count):
            yield group[i * len(group) // count : (i + 1) * len(group) // count]
