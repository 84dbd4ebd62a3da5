"""Dropout without a random draw per element.

Each node looks up a row in a fixed bank of masks, by a hash of the node, the member's seed, the
epoch and the place in the model. So a member's masks depend neither on its pack-mates nor on which
rows are computed.
"""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

import torch
from jaxtyping import Float, Int
from torch import Tensor

_BITS = 10
_MASKS = 2**_BITS


def derive_seed(*parts: object) -> int:
    """Hash `parts` to an odd 63-bit number, the same on every machine."""
    digest = hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1 | 1


class Dropout:
    """The masks of a pack whose members each have a rate and a seed."""

    def __init__(
        self, rates: Sequence[float], seeds: Sequence[int], width: int, like: Tensor
    ) -> None:
        distinct = sorted(set(rates))
        self.active = any(rates)
        self._bank = torch.cat([_bank(rate, width) for rate in distinct]).to(like)
        self.scales = (1 / torch.tensor([1 - rate for rate in rates])).to(like)[:, None, None]
        # The hash is signed, so it counts from the middle of a rate's masks.
        middles = [distinct.index(rate) * _MASKS + _MASKS // 2 for rate in rates]
        self._middles = torch.tensor(middles, device=like.device)[:, None]
        self._seeds = torch.tensor([derive_seed(s) for s in seeds], device=like.device)[:, None]

    def keys(
        self, positions: Sequence[int], rows: Int[Tensor, "#members rows"], num_rows: int
    ) -> tuple[Tensor, Tensor]:
        """Prepare, once, what `mask` needs for some members and their rows."""
        row_keys = _row_keys(num_rows).to(rows.device)[rows]
        return row_keys * self._seeds[list(positions)], self._middles[list(positions)]

    def mask(
        self, keys: tuple[Tensor, Tensor], epoch: int, place: str
    ) -> Float[Tensor, "members rows width"]:
        """Draw masks that hold 0 or 1 / (1 - rate), by multiply-shift hashing."""
        products, middles = keys
        picks = (products * derive_seed(epoch, place)).bitwise_right_shift_(64 - _BITS)
        return self._bank.index_select(0, picks.add_(middles).view(-1)).view(*picks.shape, -1)


@lru_cache(maxsize=4)
def _quantiles(width: int) -> Tensor:
    """Shuffle the same quantiles in each channel, so that every channel is dropped as often."""
    draws = torch.rand(_MASKS, width, generator=torch.Generator().manual_seed(0))
    return (draws.argsort(0) + 0.5) / _MASKS


def _bank(rate: float, width: int) -> Tensor:
    return (_quantiles(width) >= rate) / (1 - rate)


@lru_cache(maxsize=4)
def _row_keys(count: int) -> Tensor:
    return torch.randint(2**63 - 1, (count,), generator=torch.Generator().manual_seed(0))
