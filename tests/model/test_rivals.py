import pytest
import torch
from support import DEVICES, small_graph
from torch_geometric.nn import GCN

from gnnformer.baselines.layers import BASELINES
from gnnformer.config import Baseline, Candidate, Training
from gnnformer.training.meter import MemoryMeter
from gnnformer.training.packing import Packing
from gnnformer.training.task import Task
from gnnformer.training.trainer import Trainer

GRAPH = small_graph(splits=2)
TASK = Task.of(GRAPH, GRAPH.splits)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("model", BASELINES)
def test_a_rival_learns_and_can_pause_beside_other_members(model, device):
    trainer = Trainer(TASK, device, packing=Packing(mixed=True), dtype=torch.float64)
    baseline, before = (
        Baseline(model=model, training=Training(max_epochs=12)),
        torch.get_rng_state(),
    )
    straight, paused = trainer.member(baseline, 1, 0), trainer.member(baseline, 1, 0)
    trainer.train([straight])
    trainer.train([paused], 5)
    trainer.train([paused, trainer.member(Candidate.of(blocks="TP", max_epochs=7), 0, 0)])
    assert straight.score > 0.5 and paused.loss == pytest.approx(straight.loss)
    assert torch.equal(before, torch.get_rng_state())


def test_a_trained_rival_is_pygs_own_module():
    trainer = Trainer(TASK)
    member = trainer.member(Baseline(model="gcn", training=Training(max_epochs=3)), 0, 0)
    trainer.train([member])
    weights, module = dict(member.best), GCN(64, 64, 2, 3).eval()
    h = torch.tensor(GRAPH.features) @ weights.pop("embed.weight") + weights.pop("embed.bias")
    module.load_state_dict(weights)
    edge_index = torch.tensor(GRAPH.adjacency.toarray()).nonzero().T
    torch.testing.assert_close(
        trainer.models([member])[0].outputs, module(h.relu(), edge_index).log_softmax(1)
    )


def test_the_meter_counts_live_tensors_once_and_stops_at_its_limit():
    outside = torch.ones(1000)
    with MemoryMeter(10_000) as meter:
        for _ in range(5):
            (outside * 2).view(10, 100).add_(1).T.mul_(outside[0])
        assert meter.peak == 4000
        with pytest.raises(MemoryError):
            torch.cat([outside] * 3)
