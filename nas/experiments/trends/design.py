"""Which models a sweep trains on each graph."""

from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

from gnnformer.config import BLOCKS, Candidate

# The paper's recipe, with half its patience and half its validations.
_PAPER = Candidate.of(blocks="TP", patience=50, validate_every=2)
_BRISK = _PAPER.replace(patience=40, validate_every=4)  # as in a search
RECIPES = {
    "paper": _PAPER,
    "light": _BRISK.replace(lr=0.02, dropout=0.1),  # for few features, which dropout starves
    "strong": _BRISK.replace(lr=0.005, l2=0.005, relevance=0.5),  # for many, and few labels
}
PAPER_P = _PAPER.architecture.propagation
DEPTH, DEEP = 2, (4, 8)  # by default every stack up to the first, and TP repeated so many times


class Variant(NamedTuple):
    """An architecture of the sweep. It trains once with each recipe."""

    blocks: str
    topology: bool = False
    propagation: str = PAPER_P

    def label(self, graph: int, recipe: str) -> str:
        """The key of its score. What is the paper's goes unsaid."""
        own = [self.propagation] * (self.propagation != PAPER_P) + [recipe] * (recipe != "paper")
        return " ".join(map(str, [graph, self.blocks, self.topology, *own]))

    def candidate(self, recipe: str, max_epochs: int | None) -> Candidate:
        epochs = max_epochs or _PAPER.training.max_epochs
        return RECIPES[recipe].replace(**self._asdict(), max_epochs=epochs)


@cache
def variants(max_depth: int | None, propagations: Sequence[str]) -> list[Variant]:
    """Every short stack. By default the topology term is tried on single blocks alone.

    The kind of P and the greater depths vary on TP stacks.
    """
    depth = max_depth or DEPTH
    stacks = ["-".join(each) for n in range(1, depth + 1) for each in product(BLOCKS, repeat=n)]
    kinds = [name for name in dict.fromkeys(propagations) if name != PAPER_P]
    return [
        *(
            Variant(stack, topology)
            for stack, topology in product(stacks, (False, True))
            if not topology or max_depth or stack in BLOCKS
        ),
        *(Variant(tp_stack(min(depth, DEPTH)), propagation=name) for name in kinds),
        *(Variant(tp_stack(blocks)) for blocks in (() if max_depth else DEEP)),
    ]


def tp_stack(blocks: int) -> str:
    return "-".join(["TP"] * blocks)
