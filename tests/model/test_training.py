import pytest
import reference
import torch
import torch.nn.functional as F
from support import DEVICES, small_graph

from gnnformer.config import Candidate
from gnnformer.nn.pack import Pack, initial_weights
from gnnformer.training.packing import Packing
from gnnformer.training.relevance import Relevance
from gnnformer.training.task import Task
from gnnformer.training.trainer import Trainer

GRAPH = small_graph(splits=3)
TASK = Task.of(GRAPH, GRAPH.splits)
BASE = Candidate.of(blocks="TP", hidden=8, max_epochs=25, patience=8)
MIXED = [
    BASE,
    BASE.replace(relevance=1, feature_dropout=0.2, averaging=0.9),
    BASE.replace(hidden=16, norm="none", residual="none", log_degree=True, weight_decay=0),
    BASE.replace(blocks="TT", l2=0.01, lr=0.05, feature_dropout=0.3, topology=False, dropout=0),
    BASE.replace(blocks="PT-PP-TT", propagation="gated", residual="additive", averaging=0.9),
    BASE.replace(
        blocks="PP",
        residual="previous",
        norm="batch",
        unit_rows=True,
        dropout=0.2,
        validate_every=2,
    ),
]


MIXING = Packing.of_gpu(2**30)


def trainer(device="cpu", packing=None):
    return Trainer(TASK, device, dtype=torch.float64, packing=packing)


def enrol(candidates):
    return [Trainer.member(each, split, 0) for each in candidates for split in range(3)]


def assert_same(members, others, training):
    for member, other in zip(members, others, strict=True):
        assert member.curve == pytest.approx(other.curve)
        assert member.best_epoch == other.best_epoch
    torch.testing.assert_close(
        training.models(members), trainer().models(others), rtol=1e-5, atol=1e-6
    )


@pytest.fixture(scope="module")
def alone():
    members = enrol(MIXED)
    trainer(packing=Packing(limit=1)).train(members)
    return members


@pytest.mark.parametrize("device", DEVICES)
def test_a_member_does_not_depend_on_its_pack_mates(alone, device):
    members = enrol(MIXED)
    training = trainer(device, MIXING)
    training.train(members)
    assert len({member.epoch for member in members}) > 1  # so the pack was formed again
    assert_same(members, alone, training)


@pytest.mark.parametrize("device", DEVICES)
def test_a_member_that_goes_to_nan_fails_alone(alone, device):
    members, doomed = enrol(MIXED), Trainer.member(MIXED[4].replace(lr=1e200), 0, 0)
    training = trainer(device, MIXING)
    training.train([*members[:5], doomed, *members[5:]])
    assert doomed.failure == "the loss diverged"
    assert_same(members, alone, training)


def test_a_pause_changes_nothing(alone):
    members, training = enrol(MIXED), trainer()
    training.train(members[::2], until=4)
    assert {member.epoch for member in members} == {0, 4}
    training.train(members)
    assert_same(members, alone, training)


@pytest.mark.parametrize(
    "recipe",
    [
        {"weight_decay": 0.1},
        {"weight_decay": 0, "l2": 0.02},
        {"l2": 0.02, "weight_decay": 0.1},
        {"averaging": 0.8},
        {"relevance": 1, "l2": 0.02},
    ],
)
def test_training_matches_a_plain_loop_with_torch_adamw(recipe):
    candidate, split = BASE.replace(dropout=0, patience=25, **recipe), GRAPH.splits[2]
    member, recipe = Trainer.member(candidate, 2, 0), candidate.training
    trainer().train([member])

    start = initial_weights(
        candidate.architecture, TASK.sizes, torch.Generator().manual_seed(member.seed)
    )
    weights = {name: each.double().requires_grad_() for name, each in start.items()}
    optimizer = torch.optim.AdamW(weights.values(), lr=recipe.lr, weight_decay=recipe.weight_decay)
    x, a = torch.tensor(GRAPH.features).double(), torch.tensor(GRAPH.adjacency.toarray()).double()
    scales = torch.tensor(Relevance(GRAPH.features, TASK.folds[2].train).scales(recipe.relevance))
    x = x * scales
    y, seen, sums = torch.tensor(GRAPH.labels), [], dict.fromkeys(weights, 0)
    for epoch in range(1, 26):
        optimizer.zero_grad()
        loss = F.cross_entropy(
            reference.logits(candidate.architecture, weights, x, a)[split.train], y[split.train]
        )
        (loss + recipe.l2 / 2 * sum((w**2).sum() for w in weights.values())).backward()
        optimizer.step()
        decay = recipe.averaging
        sums = {k: decay * sums[k] + (1 - decay) * w.detach() for k, w in weights.items()}
        kept = {k: total / (1 - decay**epoch) for k, total in sums.items()}
        logits = reference.logits(candidate.architecture, kept, x, a)[split.val]
        accuracy = (logits.argmax(1) == y[split.val]).double().mean().item()
        seen.append((accuracy, -F.cross_entropy(logits, y[split.val]).item(), epoch, kept))
    accuracy, _, epoch, kept = max(seen)
    kept["embed.weight"] *= scales[:, None]
    assert (member.score, member.best_epoch) == (pytest.approx(accuracy), epoch)
    torch.testing.assert_close(trainer().models([member])[0].weights, kept, rtol=1e-6, atol=1e-7)


def test_training_stops_after_its_patience_and_predicts_with_its_best_epoch(alone):
    assert any(member.epoch < 25 for member in alone)
    for member in alone:
        assert member.epoch == min(25, member.curve.index(member.score) + 1 + 8)
        val = GRAPH.splits[member.split].val
        predicted = trainer().models([member])[0].outputs.argmax(1).numpy()
        assert (predicted[val] == GRAPH.labels[val]).mean() == pytest.approx(member.score)


@pytest.mark.parametrize(
    "error",
    [
        None,
        torch.AcceleratorError("CUDA error: out of memory\nFor debugging consider passing ..."),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
    ids=["cpu", "cuda", "cublas"],
)
def test_a_pack_that_runs_out_of_memory_is_split(alone, monkeypatch, error):
    logits = Pack.logits

    def cramped(pack, *arguments):
        if len(pack.members) > 2 or pack.depth > 3:
            if error:
                raise error
            torch.empty(2**60, dtype=torch.uint8)
        return logits(pack, *arguments)

    monkeypatch.setattr(Pack, "logits", cramped)
    members, huge = enrol(MIXED), Trainer.member(BASE.replace(blocks=["TP"] * 4), 0, 0)
    training = trainer(packing=MIXING)
    training.train([*members, huge])
    assert huge.failure == "out of memory"
    assert_same(members, alone, training)
