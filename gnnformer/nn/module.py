"""GNNFormer as an ordinary module, for a training loop of your own."""

from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import Self

import torch
from jaxtyping import Float, Int
from scipy import sparse
from torch import Tensor, nn

from gnnformer.config import Candidate
from gnnformer.errors import InputError
from gnnformer.graph import in_units, undirected
from gnnformer.nn.inputs import Inputs, View
from gnnformer.nn.layout import Sizes, statistics_layout
from gnnformer.nn.pack import Pack, initial_weights


class GNNFormer(nn.Module):
    """The GNNFormer node classifier, as a PyTorch module.

    It is a transformer whose attention is replaced by blocks of two steps, each of which propagates
    along the edges (P) or transforms every node by itself (T). With the default choices, for
    features X and an adjacency matrix A:

        H0     = dropout(ReLU(X W0 + b0))
        P(H)   = D^-1/2 (A + I) D^-1/2 H                     D holds the degrees of A + I
        T(H)   = dropout(ReLU(H W + b))
        Hl     = LayerNorm(a H0 + (1 - a) block(Hl-1))       a block is PP, PT, TP or TT
        F      = dropout((Swish(HL W1) * (HL W2)) W3)        HL is the last block's output
        Z      = LayerNorm(c H0 + (1 - c) F)
        logits = ((1 - g) Z + g A W4) W5 + b5                A W4 is the topology term

    Each a, c and g is a learned share. `docs/model.md` gives the equations of the other choices.
    The `state_dict` has the keys of a run's stored weights.

    In evaluation mode, a batch norm uses the statistics of the graph that the model last trained
    on. Before any training it uses those of the graph that it is given.

    Args:
        candidate: The architecture, and the two dropout rates of its recipe.
        in_channels: The number of features of a node.
        out_channels: The number of classes.
        num_nodes: Needed if the topology term is on, since W4 has a row per node.
        edge_unit: What `edge_weight` is divided by. A search uses its graph's mean weight.

    Shapes:
        Input: `x` [nodes, in_channels], `edge_index` [2, edges], optionally `edge_weight` [edges].
        Output: logits [nodes, out_channels].

    Example:
        >>> model = GNNFormer(Candidate.of(blocks="TP-PT"), 8, 3, num_nodes=5)
        >>> model(torch.randn(5, 8), torch.tensor([[0, 1, 2], [1, 2, 3]])).shape
        torch.Size([5, 3])
    """

    def __init__(
        self,
        candidate: Candidate,
        in_channels: int,
        out_channels: int,
        num_nodes: int | None = None,
        edge_unit: float = 1.0,
    ) -> None:
        super().__init__()
        if candidate.architecture.topology and num_nodes is None:
            raise InputError("The topology term has a weight row per node, so give num_nodes.")
        self.candidate, self.edge_unit = candidate, edge_unit
        self.sizes = Sizes(nodes=num_nodes or 0, features=in_channels, classes=out_channels)
        self._graph: _Cached | None = None
        self._trained_on: tuple[_Cached, Tensor] | None = None  # not yet measured on
        weights = initial_weights(candidate.architecture, self.sizes, None)
        self._names, self._statistics = tuple(weights), tuple(_unmeasured(candidate))
        for name, tensor in (weights | _unmeasured(candidate)).items():
            *path, leaf = name.split(".")
            owner: nn.Module = self
            for part in path:
                if not hasattr(owner, part):
                    owner.add_module(part, nn.Module())
                owner = getattr(owner, part)
            setattr(owner, leaf, nn.Parameter(tensor) if name in weights else nn.Buffer(tensor))
        self.register_state_dict_pre_hook(_before_saving)
        self.register_load_state_dict_pre_hook(_before_loading)

    @classmethod
    def from_yaml(
        cls, path: str | Path, in_channels: int, out_channels: int, num_nodes: int | None = None
    ) -> Self:
        """Build an untrained model from a `best.yaml`, or a hand-written file of that form."""
        return cls(Candidate.from_yaml(path), in_channels, out_channels, num_nodes)

    def reset_parameters(self) -> None:
        self.load_state_dict(initial_weights(self.candidate.architecture, self.sizes, None))

    def forward(
        self,
        x: Float[Tensor, "nodes features"],
        edge_index: Int[Tensor, "2 edges"],
        edge_weight: Float[Tensor, " edges"] | None = None,
    ) -> Float[Tensor, "nodes classes"]:
        """Return logits. Edges are made undirected, and no gradient reaches their weights."""
        if self.candidate.architecture.topology and len(x) != self.sizes.nodes:
            raise InputError(f"The topology term is for {self.sizes.nodes} nodes, not {len(x)}.")
        if self._graph is None or not self._graph.matches(x, edge_index, edge_weight):
            self._graph = _Cached(self, x, edge_index, edge_weight)
        weights, epoch = self._stacked(self._names), None
        if self.training:
            # The epoch only picks the dropout masks, so torch's own generator can stand in for it.
            epoch = int(torch.randint(2**62, ()))
            self._trained_on = (self._graph, x.detach()) if self._statistics else None
        elif self._measure():
            weights |= self._stacked(self._statistics)
        return self._graph.pack.logits(weights, self._graph.view(x), epoch)[0].contiguous()

    def _stacked(self, names: Sequence[str]) -> dict[str, Tensor]:
        return {name: attrgetter(name)(self)[None] for name in names}

    @torch.no_grad()
    def _measure(self) -> bool:
        """Bring the batch norms' statistics up to date, and say whether there are any."""
        if self._trained_on:
            (graph, x), self._trained_on = self._trained_on, None
            weights = {name: each.to(x) for name, each in self._stacked(self._names).items()}
            _, measured = graph.pack.predict(weights, graph.view(x))
            for name in self._statistics:
                attrgetter(name)(self).data.copy_(measured[name][0])
        return bool(self._statistics) and attrgetter(self._statistics[-1])(self).min() >= 0

    def __getstate__(self) -> dict[str, object]:
        self._measure()
        return super().__getstate__() | {"_graph": None}

    def __repr__(self) -> str:
        return (
            f"GNNFormer({self.sizes.features}, {self.sizes.classes}, {self.candidate.architecture})"
        )


def _unmeasured(candidate: Candidate) -> dict[str, Tensor]:
    """A negative variance says that a batch norm has not seen a graph yet."""
    shapes = statistics_layout(candidate.architecture)
    return {name: torch.full(each.shape, -1.0) for name, each in shapes.items()}


def _before_saving(model: GNNFormer, *_: object) -> None:
    model._measure()


def _before_loading(model: GNNFormer, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    model._trained_on = None
    for name, statistic in _unmeasured(model.candidate).items():
        state.setdefault(prefix + name, statistic)


class _Cached:
    """The matrices of the last graph, which a training loop passes again at every step."""

    def __init__(
        self, model: GNNFormer, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None
    ) -> None:
        self._key = (len(x), x.dtype, x.device, edge_index.device, edge_weight is None)
        self._edges = [
            each.detach().clone() for each in (edge_index, edge_weight) if each is not None
        ]
        if edge_index.numel() and not 0 <= edge_index.min() <= edge_index.max() < len(x):
            raise InputError(f"edge_index names a node outside 0 to {len(x) - 1}.")
        index, *weight = (each.cpu() for each in self._edges)
        adjacency = undirected(
            index[0].numpy(), index[1].numpy(), len(x), *(w.float().numpy() for w in weight)
        )
        adjacency = in_units(adjacency, model.edge_unit if weight else 1)
        like = torch.empty(0, dtype=x.dtype, device=x.device)
        self.inputs = Inputs(sparse.csr_array((len(x), 0)), adjacency, like)
        self.pack = Pack([model.candidate], [0], model.sizes, like)

    def view(self, x: Tensor) -> View:
        return View(self.inputs.with_features(x.to_dense()))

    def matches(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None) -> bool:
        if self._key != (len(x), x.dtype, x.device, edge_index.device, edge_weight is None):
            return False
        return all(map(torch.equal, self._edges, (edge_index, edge_weight)))  # type: ignore[arg-type]
