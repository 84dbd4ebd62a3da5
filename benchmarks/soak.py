"""Kill searches at random moments, resume them, and compare each with an undisturbed search.

python benchmarks/soak.py [--kills 50] [--seed 0]
"""

import argparse
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

SEARCH = [sys.executable, "-m", "nas.search", "--device", "cpu"]
OPTIONS = ["--dataset", "synthetic", "--budget", "135", "--num-splits", "2", "--max-epochs", "24"]
SIGNALS = [signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT]
ON_RAY = 0.25  # of the commands; Ray's start takes most of each
RAY_SECONDS = 10
LEFT: list[psutil.Process] = []  # the children of every killed controller


def start(run: Path, on_ray: bool) -> psutil.Popen:
    begun = (run / "run.json").exists()
    options = ["--resume", str(run)] if begun else [*OPTIONS, "--out", str(run)]
    place = ["--ray" if on_ray else "--no-ray"]
    return psutil.Popen(
        [*SEARCH, *options, *place], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )


def records(run: Path) -> dict[str, bytes]:
    """A record holds its time, so one that is unchanged was not trained again."""
    return {file.name: file.read_bytes() for file in run.glob("batches/*.json")}


def result(run: Path) -> list[bytes]:
    return [(run / name).read_bytes() for name in ("best.yaml", "leaderboard.csv")] + sorted(
        file.read_bytes()[-4096:] for file in run.glob("weights/*")
    )


def sit(run: Path, on_ray: bool, seconds: float | None, ending: int) -> bool:
    """Run a search for at most `seconds`, and say whether it had to be killed."""
    before, process = records(run), start(run, on_ray)
    family, killed = [], False
    try:
        process.wait(seconds)
    except psutil.TimeoutExpired:
        family, killed = process.children(recursive=True), True
        process.send_signal(ending)
    errors = process.communicate()[1].decode()
    assert killed or process.returncode == 0, errors
    assert records(run).items() >= before.items(), f"{run} lost or repeated a batch"
    LEFT.extend(family)
    return killed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    draws, kills, searches = random.Random(options.seed), 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        started = time.monotonic()
        sit(Path(scratch, "undisturbed"), False, None, 0)
        span, expected = time.monotonic() - started, result(Path(scratch, "undisturbed"))
        while kills < options.kills:
            searches += 1
            run, killed = Path(scratch, str(searches)), True
            while killed:
                on_ray = draws.random() < ON_RAY
                seconds = draws.uniform(0, 0.6 * span + RAY_SECONDS * on_ray)
                killed = sit(
                    run, on_ray, seconds if kills < options.kills else None, draws.choice(SIGNALS)
                )
                kills += killed
            assert result(run) == expected, f"search {searches} ended differently"
            print(
                f"{kills} kills, {searches} searches, each with the undisturbed result", flush=True
            )
    left = []
    for process in psutil.wait_procs(LEFT, timeout=90)[1]:
        with suppress(psutil.Error):
            left += [process.cmdline()] if process.status() != psutil.STATUS_ZOMBIE else []
    assert not left, f"processes outlived their controller: {left}"


if __name__ == "__main__":
    main()
