"""Steps with their own backward pass, because torch's stock route is slow or keeps too much."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function


class Mix(Function):
    """(1 - share) first + share second. `lerp` takes five passes to go back, and this three."""

    @staticmethod
    def forward(context: Any, first: Tensor, second: Tensor, share: Tensor) -> Tensor:
        context.save_for_backward(first, second, share)
        return first.lerp(second, share)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        (gradient,), (first, second, share) = gradients, context.saved_tensors
        to_second = gradient * share
        if not context.needs_input_grad[2]:
            return gradient - to_second, to_second, None
        flat, difference = (each.reshape(len(share), 1, -1) for each in (gradient, second - first))
        to_share = flat.bmm(difference.mT)
        return torch.sub(gradient, to_second, out=difference.view_as(gradient)), to_second, to_share


class Gate(Function):
    """g * first + g' * second, where g and g' are the two rows of `gates`."""

    @staticmethod
    def forward(context: Any, first: Tensor, second: Tensor, gates: Tensor) -> Tensor:
        context.save_for_backward(first, second, gates)
        return (second * gates[:, 1:]).addcmul_(first, gates[:, :1])

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (gradient,), (first, second, gates) = gradients, context.saved_tensors
        to_gates = torch.stack([(gradient * each).sum(1) for each in (first, second)], dim=1)
        return gradient * gates[:, :1], gradient * gates[:, 1:], to_gates


class DroppedRelu(Function):
    """ReLU(mask * H), in place. The output's zeros tell what was dropped, so no mask is kept."""

    @staticmethod
    def forward(context: Any, h: Tensor, mask: Tensor, scales: Tensor) -> Tensor:
        context.mark_dirty(h)
        context.save_for_backward(h.mul_(mask).relu_(), scales)
        return h

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        (gradient,), (output, scales) = gradients, context.saved_tensors
        return torch.ops.aten.threshold_backward(gradient, output, 0).mul_(scales), None, None


class NarrowLinear(Function):
    """(H W + b)^T. With few outputs, the product is five times as fast this way round."""

    @staticmethod
    def forward(context: Any, h: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(h, weight)
        return torch.baddbmm(bias.mT, weight.mT, h.mT)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (gradient,), (h, weight) = gradients, context.saved_tensors
        return gradient.mT.bmm(weight.mT), gradient.bmm(h).mT, gradient.sum(2)[:, None]
