"""Whole commands on a GPU. Without one, they and every other GPU test run on a pretend device."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support import command, needs_gpu, pretending, small_graph

import nas
from gnnformer.training import devices
from gnnformer.training.trainer import Trainer
from nas.storage.run_store import RunStore
from search_spaces import wide

SHORT = ["--num-nodes", 60, "--max-epochs", 4, "--num-splits", 2]


def test_the_gpu_tests_pass_on_the_pretend_device():
    tests = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", Path(__file__).parent]
    done = subprocess.run(tests, capture_output=True, text=True, env=pretending())
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout + done.stderr


@pytest.fixture
def packs(monkeypatch):
    """The device and the candidates of each pack that trains in this process."""
    seen, train = [], Trainer._train_pack

    def watched(trainer, members, *arguments):
        train(trainer, members, *arguments)
        seen.append((members[0].best["embed.bias"].device, {each.candidate for each in members}))

    monkeypatch.setattr(Trainer, "_train_pack", watched)
    return seen


@needs_gpu
def test_auto_takes_the_gpu_for_a_search_a_refit_and_their_predictions(tmp_path, packs):
    graph, options = small_graph(), {"max_epochs": 16, "num_splits": 3}
    space = wide.replace(depth=[1, 2], portfolio=[], lr=0.03)
    run = nas.run_search(graph, 48, space=space, out=tmp_path / "search", **options)
    assert run.summary["best"]["test"] > run.summary["majority"]["test"]
    assert [len(candidates) for _, candidates in packs[:2]] == [3, 45]  # the pilots, and a batch
    assert any(len(candidates) >= 4 for _, candidates in packs[-2:])  # the controls
    refit = nas.run_training(run.best, graph, refit=True, out=tmp_path / "refit", **options)
    assert {device for device, _ in packs} == {devices.gpu(0)}
    for each in (run, refit):  # the stored outputs are the GPU's, and the weights run on the CPU
        pd.testing.assert_frame_equal(each.predict(graph), each.predict(), atol=1e-3)


@needs_gpu
def test_tune_gives_a_worker_the_gpu_and_the_run_resumes_on_a_cpu(tmp_path):
    (tmp_path / "space.yaml").write_text("depth: 1\nportfolio: []")
    options = ["--dataset", "synthetic", *SHORT, "--space", "space.yaml", "--budget", 5]
    assert (
        "on Ray: 1 worker with a GPU"
        in command("search", *options, "--out", "run", "--workers", 1, cwd=tmp_path).stdout
    )
    (config,) = tmp_path.glob("run/tune/search-*/params.json")
    assert json.loads(config.read_text())["resources"] == {"GPU": 1}
    assert len(RunStore.open(tmp_path / "run").results) == 5
    assert len(nas.resume_search(tmp_path / "run", budget=7, device="cpu").leaderboard) == 7


@needs_gpu
def test_trends_and_an_ablation(tmp_path):
    options = [*SHORT, "--device", "cuda", "--no-ray", "--out"]
    sweep = ["--synthetic", "--steps", 3, "--seeds", 1, "--max-depth", 1, "--recipes", 2]
    assert "a GPU" in command("trends", *sweep, *options, tmp_path / "trends").stdout
    assert pd.read_csv(tmp_path / "trends/trends.csv")["test"].notna().sum() == 3 * 13 * 2
    models = ["--dataset", "synthetic", "--models", "no-ffn", "gcn", "--budget", 2]
    assert "a GPU" in command("ablate", *models, *options, tmp_path / "ablation").stdout
    assert pd.read_csv(tmp_path / "ablation/ablation.csv")["test"].notna().sum() == 2


def test_a_gpu_that_ray_does_not_see_is_an_error_and_no_wait(tmp_path):
    blind = pretending() | {"RAY_OVERRIDE_RESOURCES": '{"GPU": 0}'}
    done = command("search", "--dataset", "synthetic", "--out", tmp_path, env=blind, status=2)
    assert "torch sees a GPU, and Ray does not" in done.stderr


def test_a_card_that_other_programs_have_filled_is_refused(tmp_path):
    full = pretending() | {"PRETEND_FREE_BYTES": "1000"}
    done = command("search", "--dataset", "synthetic", "--out", tmp_path, env=full, status=2)
    assert " 0 MiB is free" in done.stderr


def test_a_cards_free_memory_is_what_others_have_left(monkeypatch):
    sizes = {"mem_get_info": (100, 8000), "memory_reserved": 30, "memory_allocated": 10}
    for name, size in sizes.items():
        monkeypatch.setattr(f"torch.cuda.{name}", lambda device, size=size: size)
    assert devices.free_bytes(devices.gpu(0)) == 120
