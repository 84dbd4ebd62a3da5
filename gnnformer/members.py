"""Routing within a mixed pack: each step runs on just the members that have it."""

from collections.abc import Callable, Container, Sequence

import torch
from torch import Tensor


class Members:
    """Some members of a pack, picked from a parent group by a trait.

    A trait is any name in a member's set: one of its weights, or a choice such as `unit_rows`.
    When the whole parent has the trait, as in a pack of one candidate, nothing is copied.
    """

    def __init__(
        self,
        traits: Sequence[Container[str]],
        device: torch.device,
        positions: Sequence[int] | None = None,
        index: Tensor | None = None,
    ) -> None:
        self._traits, self._device, self._index = traits, device, index
        self._groups: dict[str, Members] = {}
        self.positions = tuple(range(len(traits)) if positions is None else positions)

    def __len__(self) -> int:
        return len(self.positions)

    def having(self, trait: str) -> "Members":
        if trait not in self._groups:
            picked = [i for i, at in enumerate(self.positions) if trait in self._traits[at]]
            index = None
            if len(picked) < len(self):
                index = torch.tensor(picked, dtype=torch.long, device=self._device)
            positions = [self.positions[i] for i in picked]
            self._groups[trait] = Members(self._traits, self._device, positions, index)
        return self._groups[trait]

    @property
    def whole(self) -> bool:
        """Whether these are all of the parent's members."""
        return self._index is None

    def take(self, parent: Tensor) -> Tensor:
        """Pick these members from a tensor over the parent's members."""
        return parent if self._index is None else parent.index_select(0, self._index)

    def put(self, parent: Tensor, own: Tensor) -> Tensor:
        """Replace these members in a tensor over the parent's members."""
        return own if self._index is None else parent.index_copy(0, self._index, own)

    def apply(self, step: Callable[..., Tensor], target: Tensor, *others: Tensor) -> Tensor:
        """Replace these members of `target` by `step(target, *others)`."""
        if not self:
            return target
        return self.put(target, step(self.take(target), *map(self.take, others)))
