"""The training loop, for packs of any size."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import cast

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from gnnformer.allocator import keep_small_blocks
from gnnformer.config import Candidate, Rival
from gnnformer.dropout import derive_seed
from gnnformer.inputs import Inputs, Rows, View
from gnnformer.layout import training_bytes
from gnnformer.member import Member
from gnnformer.metrics import METRICS
from gnnformer.optimizer import PackAdam
from gnnformer.pack import Pack
from gnnformer.packing import form_packs, pack_bytes
from gnnformer.relevance import Relevance
from gnnformer.stacked import Stacked, Weights
from gnnformer.task import Labelled, Task

_REPACK_SHARE = 0.25  # of a pack's members may have stopped before the rest move to a new one


class Part:
    """The training or the validation nodes of every split, padded to one length."""

    def __init__(self, sets: Sequence[Labelled], like: Tensor) -> None:
        longest = max(len(each.nodes) for each in sets)
        self.rows = [Rows(np.resize(each.nodes, longest)) for each in sets]
        labels = np.stack([np.resize(each.labels, longest) for each in sets])
        real = np.stack([np.arange(longest) < len(each.nodes) for each in sets])
        self.labels = torch.from_numpy(labels).to(like.device)
        self.counted = torch.from_numpy(real).to(like.device, torch.float64)
        self.shares = (self.counted / self.counted.sum(1, keepdim=True)).to(like)


class Trainer:
    """Trains members on one task and one device.

    Args:
        limit: The bytes that a pack may take. By default it follows the device.
        mixed: Whether a pack may hold several candidates. By default it does on a GPU.
    """

    def __init__(
        self,
        task: Task,
        device: str = "cpu",
        *,
        limit: int | None = None,
        mixed: bool | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.task, self._sizes = task, task.sizes
        self._like = torch.empty(0, device=device, dtype=dtype)
        self._limit = limit or pack_bytes(self._like.device)
        self.mixed = self._like.is_cuda if mixed is None else mixed
        keep_small_blocks()
        self._inputs = Inputs(task.features, task.adjacency, self._like)
        self._train = Part([fold.train for fold in task.folds], self._like)
        self._val = Part([fold.val for fold in task.folds], self._like)
        self._relevance = cache(lambda split: Relevance(task.features, task.folds[split].train))

    @staticmethod
    def member(candidate: Candidate | Rival, split: int, seed: int) -> Member:
        """Enrol a candidate. Its start and its dropout follow from these three alone."""
        return Member(candidate, split, derive_seed(seed, candidate.key, split))

    def train(
        self,
        members: Sequence[Member],
        until: float = math.inf,
        interrupted: Callable[[], bool] = lambda: False,
    ) -> None:
        """Train each member until it stops or reaches epoch `until`. A later call goes on."""
        running = [member for member in members if not member.stopped and member.epoch < until]
        # Members that are behind catch up first, where that lets them join the others' pack.
        ahead = max((member.epoch for member in running), default=0)
        if behind := [m for m in running if m.epoch < ahead and self._shares_packs(m)]:
            self.train(behind, ahead, interrupted)
            running = [member for member in running if not member.stopped]
        for pack in form_packs(running, self._sizes, self._limit, self.mixed):
            if interrupted():
                return
            try:
                with _flushing_denormals():
                    self._train_pack(pack, until, interrupted)
            except (MemoryError, RuntimeError) as error:
                if not is_out_of_memory(error):
                    raise
                if len(pack) == 1:
                    pack[0].failure, pack[0].state = "out of memory", {}
                halves = [pack[: len(pack) // 2], pack[len(pack) // 2 :]]
            else:
                halves = [pack]
            for part in halves:
                self.train(part, until, interrupted)

    @torch.no_grad()
    def predict(self, member: Member) -> Float[Tensor, "nodes classes"]:
        """Every node's log-probabilities at the member's best epoch."""
        pack = self._pack([member])
        return pack.logits(pack.stack([member.best]), View(self._inputs))[0].log_softmax(-1)

    def _pack(self, members: Sequence[Member]) -> Stacked:
        if isinstance(first := members[0].candidate, Rival):
            from gnnformer.rivals import RivalPack  # PyG takes seconds to import

            return RivalPack(first, members[0].seed, self._sizes, self._like)
        candidates = [cast(Candidate, member.candidate) for member in members]
        return Pack(candidates, [member.seed for member in members], self._sizes, self._like)

    def _shares_packs(self, member: Member) -> bool:
        if isinstance(member.candidate, Rival):
            return False
        return 2 * training_bytes(member.candidate.architecture, self._sizes) <= self._limit

    def _train_pack(
        self, members: Sequence[Member], until: float, interrupted: Callable[[], bool]
    ) -> None:
        """Train members that are at one epoch, until enough have stopped to repack the rest."""
        pack, splits = self._pack(members), [member.split for member in members]
        state = self._gather_state(pack, members)
        weights, validated = state["weights"], state.get("averages", state["weights"])
        epoch = members[0].epoch
        optimizer = PackAdam(
            pack.members,
            [member.candidate.training for member in members],
            epoch,
            weights,
            (state["means"], state["squares"]),
            state.get("averages"),
        )
        leaves = [weight.requires_grad_() for weight in weights.values()]
        scales = self._feature_scales(members)
        train = _Target(self._train, splits, self._inputs, scales)
        val = _Target(self._val, splits, self._inputs, scales)
        current = pack.unstack(validated)
        running = list(range(len(members)))

        while epoch < until and len(running) > (1 - _REPACK_SHARE) * len(members):
            epoch += 1
            with torch.enable_grad():
                loss = train.losses(pack.logits(weights, train.view, epoch))
                gradients = torch.autograd.grad(loss.sum(), leaves)
            optimizer.step(dict(zip(weights, gradients, strict=True)))
            del gradients
            scores = losses = [math.nan] * len(members)
            if any(members[at].is_due for at in running):
                scores, losses = self._validate(pack, validated, val, loss, epoch)
            improved = [at for at in running if members[at].observe(scores[at], losses[at])]
            if improved:
                torch._foreach_copy_(
                    [members[at].best[name] for at in improved for name in current[at]],
                    [weight for at in improved for weight in current[at].values()],
                )
            if improved and scales is not None:  # so that the kept weights take plain features
                kept = [members[at].best["embed.weight"] for at in improved]
                torch._foreach_mul_(kept, [scales[at] for at in improved])
            running = [at for at in running if not members[at].stopped]
            if interrupted():
                break
        for member in members:
            if member.stopped:
                member.state = {}

    def _feature_scales(
        self, members: Sequence[Member]
    ) -> Float[Tensor, "members features 1"] | None:
        powers = [(member.split, member.candidate.training.relevance) for member in members]
        if not any(power for _, power in powers):
            return None
        scales = np.stack([self._relevance(split).scales(power) for split, power in powers])
        return torch.from_numpy(scales).to(self._like)[:, :, None]

    def _gather_state(
        self, pack: Stacked, members: Sequence[Member]
    ) -> dict[str, dict[str, Tensor]]:
        """Stack the members' state, and leave each holding views of its share."""
        for at, member in enumerate(members):
            if not member.state:
                start = {name: weight.to(self._like) for name, weight in pack.draw(at).items()}
                zeros = {name: self._like.new_zeros(()).expand_as(w) for name, w in start.items()}
                member.best, member.state = (
                    start,
                    {"weights": start, "means": zeros, "squares": zeros},
                )
        kinds = ["weights", "means", "squares"]
        if any(member.candidate.training.averaging for member in members):
            kinds.append("averages")
        state = {
            kind: pack.stack([m.state.get(kind, m.state["weights"]) for m in members])
            for kind in kinds
        }
        views = {kind: pack.unstack(stacked) for kind, stacked in state.items()}
        for at, member in enumerate(members):
            member.state = {kind: views[kind][at] for kind in kinds}
        return state

    @torch.no_grad()
    def _validate(
        self, pack: Stacked, weights: Weights, val: "_Target", train_loss: Tensor, epoch: int
    ) -> list[list[float]]:
        """Each member's score and loss. Without validation nodes, the latest epoch is the best."""
        if not val.labels.numel():
            return [[float(epoch)] * len(train_loss), train_loss.tolist()]
        logits = pack.logits(weights, val.view)
        scores = METRICS[self.task.metric](logits, val.labels, val.counted, self.task.positive)
        return torch.stack([scores, val.losses(logits).double()]).tolist()


class _Target:
    """A part, for the splits of one pack."""

    def __init__(
        self, part: Part, splits: list[int], inputs: Inputs, scales: Tensor | None
    ) -> None:
        self.view = View(inputs, [part.rows[split] for split in splits], scales)
        self.labels, self.counted = part.labels[splits], part.counted[splits]
        self._shares = part.shares[splits]

    def losses(self, logits: Float[Tensor, "members rows classes"]) -> Float[Tensor, " members"]:
        # Classes before rows: a softmax over a short last axis is slow on a CPU.
        return (F.cross_entropy(logits.mT, self.labels, reduction="none") * self._shares).sum(1)


def is_out_of_memory(error: BaseException) -> bool:
    """torch's CPU allocator raises a plain RuntimeError."""
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return "can't allocate memory" in str(error)


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """An L2 penalty drives unused weights towards zero, where arithmetic is many times slower."""
    was_flushing = (torch.tensor(1e-30) * 1e-10).item() == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)
