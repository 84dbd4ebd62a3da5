import copy

import pytest
import reference
import torch
import torch.nn.functional as F
from support import DEVICES, small_graph

from gnnformer import Candidate, GNNFormer, InputError

GRAPH = small_graph()
X, Y = torch.tensor(GRAPH.features), torch.tensor(GRAPH.labels)
A = torch.tensor(GRAPH.adjacency.toarray())
EDGES = A.nonzero().T


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("optimiser", [torch.optim.Adam, torch.optim.RMSprop])
def test_it_trains_in_an_ordinary_loop(tmp_path, optimiser, device):
    (tmp_path / "model.yaml").write_text("architecture: {blocks: [TP, PT]}")
    torch.manual_seed(0)
    model = GNNFormer.from_yaml(tmp_path / "model.yaml", 12, 3, num_nodes=90).to(device)
    x, y, edges = X.to(device), Y.to(device), EDGES.to(device)
    optimizer = optimiser(model.parameters(), lr=0.01)
    for _ in range(40):
        optimizer.zero_grad()
        F.cross_entropy(model(x, edges), y).backward()
        optimizer.step()
    assert not torch.equal(model(x, edges), model(x, edges))
    model.eval()
    assert (model(x, edges).argmax(1) == y).float().mean() > 0.95
    assert torch.equal(copy.deepcopy(model)(x, edges), model(x, edges))


def test_it_follows_the_equations_as_the_graph_changes():
    candidate = Candidate.of(blocks="PT", propagation="gated", unit_rows=True, log_degree=True)
    model, edges = GNNFormer(candidate, 12, 3, 90).double().eval(), EDGES.clone()
    for weight in (None, torch.rand(edges.shape[1]), None):
        edges.copy_((edges + 1) % 90)
        x = X.double().requires_grad_()
        a = torch.zeros(90, 90).index_put((*edges,), torch.ones(()) if weight is None else weight)
        expected = reference.logits(
            candidate.architecture, model.state_dict(), x, a.maximum(a.T).double()
        )
        actual = model(x, edges, weight)
        torch.testing.assert_close(actual, expected)
        torch.testing.assert_close(
            *(torch.autograd.grad(out.sum(), x) for out in (actual, expected))
        )


def test_only_the_topology_term_ties_it_to_one_graph():
    with pytest.raises(InputError, match="num_nodes"):
        GNNFormer(Candidate.of(blocks="TP"), 12, 3)
    model = GNNFormer(Candidate.of(blocks="TP", topology=False), 12, 3)
    assert model(X, EDGES).shape == (90, 3)
    assert model(X[:5], torch.tensor([[0, 1], [1, 4]])).shape == (5, 3)


def test_a_batch_norm_predicts_with_the_statistics_of_the_graph_that_it_trained_on():
    candidate = Candidate.of(blocks="TP-PT", norm="batch", topology=False)
    model, strangers = GNNFormer(candidate, 12, 3), torch.cat([X, 5 + X])
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(3):
        F.cross_entropy(model(X, EDGES), Y).backward()
        optimizer.step()
    loaded = GNNFormer(candidate, 12, 3)
    loaded.load_state_dict(model.state_dict())
    expected = reference.logits(candidate.architecture, model.state_dict(), X, A)
    for each in (model, loaded, copy.deepcopy(model)):
        torch.testing.assert_close(each.eval()(strangers, EDGES)[:90], expected, atol=1e-4, rtol=0)
    loaded.load_state_dict(dict(model.named_parameters()))  # as format 1 stored them
    torch.testing.assert_close(loaded(X, EDGES), expected, atol=1e-4, rtol=0)
