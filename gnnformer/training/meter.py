"""Counting the bytes of live tensors, the same on every device and every run."""

import weakref
from typing import Any

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class MemoryMeter(TorchDispatchMode):
    """Within it, `peak` follows the tensors that operations return.

    Past `limit` bytes it raises `MemoryError`, where the system would let the process grow and then
    kill it. An operation's own scratch space is not counted.
    """

    def __init__(self, limit: float) -> None:
        super().__init__()
        self.peak, self._live, self._limit = 0, 0, limit

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        given = _storages((args, kwargs))
        for address, storage in _storages(result).items():
            if address not in given:  # else it is a view, or was changed in place
                self._live += storage.nbytes()
                weakref.finalize(storage, self._free, storage.nbytes())
        self.peak = max(self.peak, self._live)
        if self._live > self._limit:
            raise MemoryError
        return result

    def _free(self, size: int) -> None:
        self._live -= size


def _storages(values: Any) -> dict[int, Any]:
    storages = (each.untyped_storage() for each in tree_leaves(values) if isinstance(each, Tensor))
    return {storage.data_ptr(): storage for storage in storages}
