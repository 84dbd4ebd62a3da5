"""Normalisation with a scale and a shift for each member."""

import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

_EPSILON = 1e-5  # torch's default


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
    """Standardise each channel over all nodes: in training, the graph is the batch."""
    channels = h.transpose(0, 1).flatten(1)
    normed = F.batch_norm(channels, None, None, scale.flatten(), shift.flatten(), training=True)
    return normed.unflatten(1, (len(h), -1)).transpose(0, 1).contiguous()


def stored_norm(
    h: Float[Tensor, "members rows width"],
    scale: Float[Tensor, "members 1 width"],
    shift: Float[Tensor, "members 1 width"],
    mean: Float[Tensor, "members 1 width"],
    variance: Float[Tensor, "members 1 width"],
) -> Float[Tensor, "members rows width"]:
    """A batch norm with given statistics, so that no node's output depends on distant ones."""
    return shift.addcmul(h - mean, scale * (variance + _EPSILON).rsqrt())
