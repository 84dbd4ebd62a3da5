"""Which members train together. A pack should stay small on a CPU, and fill a GPU."""

from collections.abc import Hashable, Iterator, Sequence

import torch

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
    a CPU, where a pack holds one candidate's splits.
    """
    groups: dict[Hashable, list[Member]] = {}
    for member in members:
        kind = member.candidate.architecture.hidden if mixed else member.candidate
        groups.setdefault((member.epoch, kind), []).append(member)
    for group in groups.values():
        architectures = [member.candidate.architecture for member in group]
        cost = {each: training_bytes(each, sizes) for each in set(architectures)}
        count = min(len(group), -(-sum(cost[each] for each in architectures) // limit))
        for i in range(count):
            yield group[i * len(group) // count : (i + 1) * len(group) // count]
