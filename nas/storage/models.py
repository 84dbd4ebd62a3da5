"""A stored model: its weights, and its log-probabilities for every node, in one safetensors file.

With the outputs stored, scoring and predicting need neither the graph nor a forward pass.
"""

from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from gnnformer.errors import InputError
from nas.storage.migrations import FORMAT

_OUTPUTS = "log_probabilities"


def dump_model(weights: Mapping[str, Tensor], outputs: Tensor) -> bytes:
    tensors = {name: each.contiguous() for name, each in {**weights, _OUTPUTS: outputs}.items()}
    return safetensors.torch.save(tensors, metadata={"format": "pt", "version": str(FORMAT)})


def read_outputs(path: Path) -> Tensor:
    return _read(path, outputs=True)[_OUTPUTS]


def read_weights(path: Path) -> dict[str, Tensor]:
    return _read(path, outputs=False)


def _read(path: Path, outputs: bool) -> dict[str, Tensor]:
    try:
        with safe_open(path, "pt") as file:
            names = file.keys()
            return {name: file.get_tensor(name) for name in names if (name == _OUTPUTS) == outputs}
    except (OSError, SafetensorError):
        raise InputError(
            f"{path} is missing or damaged. Restore it from a copy, or train it again with "
            "`python -m nas.search --resume RUN`."
        ) from None
