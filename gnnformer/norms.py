"""Normalisation with a scale and a shift for each member."""

from collections.abc import Callable

import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor


def layer_norm(
    h: Float[Tensor, "members rows width"],
    scale: Float[Tensor, "members 1 width"],
    shift: Float[Tensor, "members 1 width"],
) -> Float[Tensor, "members rows width"]:
    """Standardise each node over its channels."""
    if len(h) == 1:  # torch's kernel includes the scale and shift, but only one of each
        return F.layer_norm(h, h.shape[-1:], scale.flatten(), shift.flatten())
    return (F.layer_norm(h, h.shape[-1:]) * scale).add_(shift)


def batch_norm(
    h: Float[Tensor, "members nodes width"],
    scale: Float[Tensor, "members 1 width"],
    shift: Float[Tensor, "members 1 width"],
) -> Float[Tensor, "members nodes width"]:
    """Standardise each channel over all nodes. The graph is the batch, so nothing is tracked."""
    channels = h.transpose(0, 1).flatten(1)
    normed = F.batch_norm(channels, None, None, scale.flatten(), shift.flatten(), training=True)
    return normed.unflatten(1, (len(h), -1)).transpose(0, 1).contiguous()


NORMS: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "layer": layer_norm,
    "batch": batch_norm,
}
