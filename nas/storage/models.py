"""A stored model: its weights, and its log-probabilities for every node, in one safetensors file.

With the outputs stored, scoring and predicting need neither the graph nor a forward pass.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from gnnformer.errors import InputError
from nas.storage.migrations import FORMAT

if TYPE_CHECKING:  # a controller starts without torch
    from torch import Tensor

_OUTPUTS = "log_probabilities"


def dump_model(weights: Mapping[str, "Tensor"], outputs: "Tensor") -> bytes:
    tensors = {
        name: each.contiguous().numpy() for name, each in {**weights, _OUTPUTS: outputs}.items()
    }
    return safetensors.numpy.save(tensors, metadata={"format": "pt", "version": str(FORMAT)})


def load_outputs(content: bytes) -> np.ndarray:
    return safetensors.numpy.load(content)[_OUTPUTS]


def is_sound(model: Path) -> bool:
    """Opening a safetensors file checks its header against its length."""
    try:
        with safe_open(model, "numpy"):
            return True
    except (OSError, SafetensorError):
        return False


def read_outputs(path: Path) -> "Tensor":
    return _read(path, outputs=True)[_OUTPUTS]


def read_weights(path: Path) -> dict[str, "Tensor"]:
    return _read(path, outputs=False)


def _read(path: Path, outputs: bool) -> dict[str, "Tensor"]:
    try:
        with safe_open(path, "pt") as file:
            names = file.keys()
            return {name: file.get_tensor(name) for name in names if (name == _OUTPUTS) == outputs}
    except (OSError, SafetensorError):
        raise InputError(
            f"{path} is missing or damaged. Restore it from a copy, or train it again with "
            "`python -m nas.search --resume RUN`."
        ) from None
