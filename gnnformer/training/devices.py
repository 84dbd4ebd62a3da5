"""What the code asks of a GPU: where it is, how much of it is free, and whether that ran out."""

import torch

# cuBLAS and the CUDA runtime report it in their own words, and torch's CPU allocator in others.
_OUT_OF_MEMORY = ("out of memory", "_STATUS_ALLOC_FAILED", "can't allocate memory")


def count_gpus() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def gpu(number: int) -> torch.device:
    return torch.device("cuda", number)


def free_bytes(device: torch.device) -> int:
    """What other programs have left of a card. What torch has cached for this one is free too."""
    free, _ = torch.cuda.mem_get_info(device)
    return free + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return isinstance(error, RuntimeError) and any(sign in str(error) for sign in _OUT_OF_MEMORY)
