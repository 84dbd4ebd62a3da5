"""GNNFormer for a pack of members at once. A single model is a pack of one.

Activations are [members, nodes, width]. A weight is [owners, inputs, outputs], where its owners
are the members that have it, in pack order.
"""

from collections.abc import Sequence
from typing import TypeAlias

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from gnnformer.config import Architecture, Candidate
from gnnformer.dropout import Dropout
from gnnformer.inputs import View
from gnnformer.kernels import DroppedRelu, Mix, NarrowLinear
from gnnformer.layout import Sizes, layout
from gnnformer.members import Members
from gnnformer.norms import NORMS
from gnnformer.stacked import Stacked, Weights

Hidden: TypeAlias = Float[Tensor, "members rows width"]

# Beside these traits, `initial` and `previous` have a learned share among their weights.
_RESIDUALS = {
    "initial": (),
    "previous": ("keeps output",),
    "additive": ("sums", "keeps sum"),
    "fixed": ("halves",),
    "plain": ("sums", "keeps output"),
    "none": (),
}


def initial_weights(
    architecture: Architecture, sizes: Sizes, generator: torch.Generator | None
) -> dict[str, Tensor]:
    """Draw one model's weights, on the CPU so that they are the same for every device."""
    return {
        name: torch.empty(shape).uniform_(centre - spread, centre + spread, generator=generator)
        for name, (shape, centre, spread) in layout(architecture, sizes).items()
    }


class Pack(Stacked):
    """The structure of a pack: candidates of one width, which may differ in everything else."""

    def __init__(
        self, candidates: Sequence[Candidate], seeds: Sequence[int], sizes: Sizes, like: Tensor
    ) -> None:
        architectures = [candidate.architecture for candidate in candidates]
        self._architectures, self._seeds, self._sizes = architectures, seeds, sizes
        traits = {each: _traits(each, sizes) for each in set(architectures)}
        self.members = Members([traits[each] for each in architectures], like.device)
        self.depth = max(len(each.blocks) for each in architectures)
        self.propagations = tuple(each.propagation for each in architectures)

        # After the last P no row reads another, so only the wanted rows are computed. A batch norm
        # reads every row, and keeps them all to the end.
        last = max("".join(each.blocks).rfind("P") for each in architectures)
        self.narrows_at = "embed" if last < 0 else f"block{last // 2}.{last % 2}"
        if any(each.norm == "batch" for each in architectures):
            self.narrows_at = "head"

        width, recipes = architectures[0].hidden, [each.training for each in candidates]
        self.dropout = Dropout([each.dropout for each in recipes], seeds, width, like)
        self.feature_dropout = Dropout([each.feature_dropout for each in recipes], seeds, 64, like)

    def draw(self, at: int) -> dict[str, Tensor]:
        generator = torch.Generator().manual_seed(self._seeds[at])
        return initial_weights(self._architectures[at], self._sizes, generator)

    def logits(
        self, weights: Weights, view: View, epoch: int | None = None
    ) -> Float[Tensor, "members rows classes"]:
        return _Pass(self, weights, view, epoch).run()


def _traits(architecture: Architecture, sizes: Sizes) -> set[str]:
    traits = {*layout(architecture, sizes), *_RESIDUALS[architecture.residual]}
    traits |= {"unit_rows"} if architecture.unit_rows else set()
    for depth, block in enumerate(architecture.blocks):
        traits |= {f"block{depth}", *(f"block{depth}.{i}.{step}" for i, step in enumerate(block))}
    return traits


class _Pass:
    """One forward pass. `narrow` turns true at the step that drops the unwanted rows."""

    def __init__(self, pack: Pack, weights: Weights, view: View, epoch: int | None) -> None:
        self.pack, self.weights, self.view, self.epoch = pack, weights, view, epoch
        self.narrows_at = pack.narrows_at if view.rows else None
        self.narrow = self.narrows_at == "embed"

    def run(self) -> Tensor:
        everyone = self.pack.members
        h = skip = self.embed(everyone)
        for depth in range(self.pack.depth):
            name, was_narrow = f"block{depth}", self.narrow
            members = everyone.having(name)
            own = members.take(h)
            for step in (f"{name}.0", f"{name}.1"):
                own = self.transform(step, members, self.propagate(step, members, own))
            if self.narrow != was_narrow:
                skip = self.view.narrow(skip, everyone)
                h = h if members.whole else self.view.narrow(h, everyone)
            own, own_skip = self.residual_and_norm(name, members, own, members.take(skip))
            h, skip = members.put(h, own), members.put(skip, own_skip)
        fed = everyone.having("ffn.out.weight")
        z = fed.apply(
            lambda h, skip: self.residual_and_norm("ffn", fed, self.feed_forward(fed, h), skip)[0],
            h,
            skip,
        )
        if self.narrows_at == "head":
            z, self.narrow = self.view.narrow(z, everyone), True
        z = self.add_topology(everyone, z)
        return NarrowLinear.apply(z, self.weights["head.weight"], self.weights["head.bias"]).mT

    def embed(self, members: Members) -> Hidden:
        """H0 = dropout(ReLU(X W0 + log(1 + degree) w + b))"""
        view, weights, narrow = self.view, self.weights, self.narrow
        weight = weights["embed.weight"]
        h = view.features_times(weight, self.feature_mask(weight.shape[1]), members, narrow)
        if unit := members.having("unit_rows"):
            scales = view.column("unit", view.inputs.inverse_lengths, unit, narrow)
            h = unit.apply(lambda h: h * scales, h)
        if with_degree := members.having("embed.degree"):
            degrees = view.column("degree", lambda: view.inputs.log_degrees, with_degree, narrow)
            degrees = degrees.expand(len(with_degree), -1, -1)
            h = with_degree.apply(lambda h: h.baddbmm_(degrees, weights["embed.degree"]), h)
        return self.activate("embed", members, h.add_(weights["embed.bias"]))

    def propagate(self, step: str, block: Members, h: Tensor) -> Tensor:
        """P(H) = M H for the member's matrix M, or g * H + g' * (M H) with learned gates."""
        members = block.having(f"{step}.P")
        if not members:
            return h
        gated = members.having(f"{step}.gates")
        self.narrow |= step == self.narrows_at
        spread = self.view.matrix(self.pack.propagations, members, self.narrow).times(
            members.take(h)
        )
        if step == self.narrows_at and (gated or not members.whole):
            h = self.view.narrow(h, block)
        if gated:
            own, neighbours = self.weights[f"{step}.gates"].split(1, dim=1)
            spread = gated.apply(
                lambda s, h: (s * neighbours).addcmul(h, own), spread, members.take(h)
            )
        return members.put(h, spread)

    def transform(self, step: str, block: Members, h: Hidden) -> Hidden:
        """T(H) = dropout(ReLU(H W + b))"""
        members = block.having(f"{step}.T")
        return members.apply(lambda h: self.activate(step, members, self.linear(step, h)), h)

    def feed_forward(self, members: Members, h: Hidden) -> Hidden:
        """dropout((Swish(H W1) * (H W2)) W3), or dropout(ReLU(H W1) W3)"""

        def times(name: str, h: Tensor) -> Tensor:
            return h.bmm(self.weights[f"ffn.{name}.weight"])

        def swishglu(h: Tensor) -> Tensor:
            if torch.is_grad_enabled():
                return F.silu(times("gate", h)) * times("value", h)
            return F.silu(times("gate", h), inplace=True).mul_(times("value", h))

        z = members.having("ffn.gate.weight").apply(swishglu, h)
        z = members.having("ffn.hidden.weight").apply(lambda h: times("hidden", h).relu_(), z)
        z = times("out", z)
        mask = self.mask("ffn", members)
        return z if mask is None else z.mul_(mask)

    def residual_and_norm(
        self, name: str, members: Members, update: Hidden, skip: Hidden
    ) -> tuple[Hidden, Hidden]:
        """H = norm(a S + (1 - a) F), norm(S + F) or norm(F). Returns H and the next S.

        S starts as H0. `_RESIDUALS` says which members sum, and what their next S is.
        """
        mixing = members.having(f"{name}.mix")
        h = mixing.apply(lambda f, s: Mix.apply(f, s, self.weights[f"{name}.mix"]), update, skip)
        h = members.having("halves").apply(lambda f, s: f.lerp(s, 0.5), h, skip)
        h = members.having("sums").apply(torch.add, h, skip)
        skip = members.having("keeps sum").apply(lambda _, total: total, skip, h)
        for kind, norm in NORMS.items():
            prefix = f"{name}.{kind}_norm"
            if normed := members.having(f"{prefix}.weight"):
                scale, shift = self.weights[f"{prefix}.weight"], self.weights[f"{prefix}.bias"]
                h = normed.put(h, norm(normed.take(h), scale, shift))
        return h, members.having("keeps output").apply(lambda _, h: h, skip, h)

    def add_topology(self, everyone: Members, z: Hidden) -> Hidden:
        """(1 - g) Z + g A W4"""
        members = everyone.having("topology.weight")
        if not members:
            return z
        term = self.view.matrix("adjacency", members, self.narrow).times(
            self.weights["topology.weight"]
        )
        return members.apply(lambda z: Mix.apply(z, term, self.weights["topology.mix"]), z)

    def linear(self, name: str, h: Tensor) -> Tensor:
        return torch.baddbmm(self.weights[f"{name}.bias"], h, self.weights[f"{name}.weight"])

    def activate(self, place: str, members: Members, h: Hidden) -> Hidden:
        """dropout(ReLU(H)), in place"""
        if (mask := self.mask(place, members)) is None:
            return h.relu_()
        scales = self.view.keep(
            ("scales", members), lambda: self.pack.dropout.scales[list(members.positions)]
        )
        return DroppedRelu.apply(h, mask, scales)

    def mask(self, place: str, members: Members) -> Tensor | None:
        dropout, view = self.pack.dropout, self.view
        if self.epoch is None or not dropout.active:
            return None
        keys = view.keep(
            ("dropout", members.positions, self.narrow),
            lambda: dropout.keys(
                members.positions, view.nodes(members, self.narrow), view.inputs.num_nodes
            ),
        )
        return dropout.mask(keys, self.epoch, place)

    def feature_mask(self, features: int) -> Tensor | None:
        """Whole input features are dropped by masking their rows of W0."""
        dropout, device = self.pack.feature_dropout, self.view.inputs.like.device
        if self.epoch is None or not dropout.active:
            return None
        rows = -(-features // 64)
        keys = self.view.keep(
            "feature dropout",
            lambda: dropout.keys(
                self.pack.members.positions, torch.arange(rows, device=device)[None], rows
            ),
        )
        return dropout.mask(keys, self.epoch, "features").flatten(1)[:, :features, None]
