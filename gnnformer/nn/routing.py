"""Routing within a mixed pack: a step runs on just the members that have it."""

from collections.abc import Callable, Container, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function


class Group:
    """Some members of a pack, picked from a parent group by a trait.

    A trait is any name in a member's set: one of its weights, or a choice such as `unit_rows`.
    When the whole parent has the trait, as in a pack of one candidate, nothing is copied. When
    the members stand side by side, they are a slice of the parent.
    """

    def __init__(
        self,
        traits: Sequence[Container[str]],
        device: torch.device,
        positions: Sequence[int] | None = None,
        places: slice | Tensor | None = None,
    ) -> None:
        self._traits, self._device, self._places = traits, device, places
        self._groups: dict[str, Group] = {}
        self.positions = tuple(range(len(traits)) if positions is None else positions)

    def __len__(self) -> int:
        return len(self.positions)

    def has(self, trait: str) -> list[bool]:
        return [trait in self._traits[at] for at in self.positions]

    def having(self, trait: str) -> "Group":
        if trait not in self._groups:
            picked = [i for i, has in enumerate(self.has(trait)) if has]
            places: slice | Tensor | None = None
            if len(picked) < len(self):
                start = picked[0] if picked else 0
                places = slice(start, start + len(picked))
                if picked and picked[-1] >= places.stop:
                    places = torch.tensor(picked, device=self._device)
            positions = [self.positions[i] for i in picked]
            self._groups[trait] = Group(self._traits, self._device, positions, places)
        return self._groups[trait]

    @property
    def whole(self) -> bool:
        """Whether these are all of the parent's members."""
        return self._places is None

    def take(self, parent: Tensor) -> Tensor:
        """Pick these members from a tensor over the parent's members."""
        if isinstance(self._places, Tensor):
            return parent.index_select(0, self._places)
        return parent if self._places is None else parent[self._places]

    def put(self, parent: Tensor, own: Tensor) -> Tensor:
        """Replace these members in a tensor over the parent's members."""
        if isinstance(self._places, Tensor):
            return parent.index_copy(0, self._places, own)
        if self._places is None:
            return own
        return torch.cat([parent[: self._places.start], own, parent[self._places.stop :]])

    def part(self, parent: Tensor) -> tuple[Tensor, Tensor]:
        """Return the rest of the parent, which is only for `join`, and these members."""
        return (parent, parent) if self.whole else _Part.apply(parent, self)

    def join(self, rest: Tensor, own: Tensor) -> Tensor:
        return own if self.whole else _Join.apply(rest, own, self)

    def apply(self, step: Callable[[Tensor], Tensor], parent: Tensor) -> Tensor:
        """Run `step` on these members of `parent`, and leave the others as they are."""
        if not self:
            return parent
        rest, own = self.part(parent)
        return self.join(rest, step(own))


class _Part(Function):
    """`take`, whose gradient is one `put`. torch's own would fill, scatter and add."""

    @staticmethod
    def forward(context: Any, parent: Tensor, members: Group) -> tuple[Tensor, Tensor]:
        context.members = members
        return parent, members.take(parent)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return context.members.put(*gradients), None


class _Join(Function):
    """`put`. The rest's gradient keeps the members' rows, which `_Part` then overwrites."""

    @staticmethod
    def forward(context: Any, rest: Tensor, own: Tensor, members: Group) -> Tensor:
        context.members = members
        return members.put(rest, own)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        return gradients[0], context.members.take(gradients[0]), None
