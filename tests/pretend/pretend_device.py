"""A second device, whose tensors hold real CPU data and refuse what CUDA refuses.

It registers a PrivateUse1 back end for the whole process, through an experimental API of torch.
"""

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("pretend")
DEVICE, aten = torch.device("pretend", 0), torch.ops.aten
_CROSSES = {aten.copy_, aten._to_copy, aten._foreach_copy_}
_INDEXES = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class Pretend(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, real):
        self = torch.Tensor._make_wrapper_subclass(
            cls, real.shape, real.stride(), real.storage_offset(), dtype=real.dtype, device=DEVICE
        )
        self.real_data = real
        return self

    def tolist(self):
        return self.cpu().tolist()

    def untyped_storage(self):
        return self.real_data.untyped_storage()

    def __deepcopy__(self, memo):
        copy = Pretend(self.real_data.clone()).requires_grad_(self.requires_grad)
        copy.__dict__ |= {k: v for k, v in self.__dict__.items() if k != "real_data"}
        return copy

    def __repr__(self):
        return f"Pretend({self.real_data})"

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _run(op, *args, **(kwargs or {}))


def _refuse_what_cuda_would(op, args, leaves):
    packet = op.overloadpacket
    checked = [args[0], *args[2:]] if packet in _INDEXES else leaves
    if packet not in _CROSSES and any(type(t) is torch.Tensor and t.dim() for t in checked):
        raise RuntimeError(f"{op}: expected all tensors to be on the same device")
    if any(isinstance(each, torch.Generator) for each in leaves):
        raise RuntimeError(f"{op}: a CPU generator with a device tensor")
    if packet in (aten._fused_adam_, aten._fused_adamw_):
        assert all(isinstance(t, Pretend) and t.dtype == torch.float32 for t in args[5])
    # Fused Adam refuses any other layout, and a _foreach operator takes a kernel for each tensor.
    if packet.__name__.startswith(("_fused_adam", "_foreach")):
        for group in zip(*(each for each in args[:4] if isinstance(each, list)), strict=True):
            assert len({(t.shape, t.dtype) for t in group}) == 1
            assert all(t.is_contiguous() for t in group)


def _run(op, *args, **kwargs):
    leaves = tree_leaves((args, kwargs))
    _refuse_what_cuda_would(op, args, leaves)
    stays = kwargs.get("device") is None or kwargs["device"].type != "cpu"
    given = {id(t.real_data): t for t in leaves if isinstance(t, Pretend)}

    def down(value):
        if isinstance(value, torch.device):
            return torch.device("cpu")
        return value.real_data if isinstance(value, Pretend) else value

    def up(value):
        if not isinstance(value, torch.Tensor) or not stays:
            return value
        return given[id(value)] if id(value) in given else Pretend(value)

    result = op(*tree_map(down, args), **tree_map(down, kwargs))
    return args[0] if op.overloadpacket is aten.copy_ else tree_map(up, result)


_library = torch.library.Library("aten", "IMPL")
for _op in (
    aten.empty.memory_format,
    aten.empty_strided.default,
    aten.arange.default,
    aten.arange.start,
    aten.arange.start_step,
):
    _library.impl(_op, lambda *a, _op=_op, **k: _run(_op, *a, **k), "PrivateUse1")
# torch.tensor(data, device=...) copies with Python dispatch switched off.
_library.impl(
    "_copy_from",
    lambda source, target, non_blocking=False: _run(aten.copy_.default, target, source),
    "PrivateUse1",
)
