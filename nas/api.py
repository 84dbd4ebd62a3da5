"""The commands, as Python functions. Their options are the commands', with `_` for `-`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gnnformer.config import Candidate
from gnnformer.errors import InputError
from nas.cli.console import Console
from nas.execution.ray.connection import ray_is_running
from nas.execution.session import Session
from nas.retraining import train_candidate
from nas.run import Run
from nas.searching import continue_search, start_search
from nas.storage.settings import Evaluation, Resources, Settings
from search_spaces import SpaceFunction


def run_search(
    graph: Any,
    budget: int = Settings.model_fields["budget"].default,
    *,
    space: str | Path | SpaceFunction = Settings.model_fields["space"].default,
    label: str | None = None,
    out: str | Path | None = None,
    device: str = "auto",
    workers: int | None = None,
    no_ray: bool = False,
    callbacks: Sequence[Any] = (),
    progress: bool = False,
    **settings: Any,
) -> Run:
    """Search for a graph's best architecture.

    It trains on the Ray that you have started, which it leaves running, and else in this process.

    Args:
        graph: A data set's name, a graph file, a `GraphSource`, a PyG `Data` or a networkx graph.
        budget: How many distinct candidates to try.
        space: "wide", "paper", a YAML file, or a function from an Optuna trial to a `Candidate`.
        label: The node attribute to predict, for a graph file or a networkx graph.
        out: A new run folder. By default one is made under `runs/`.
        device: "auto", "cpu" or "cuda".
        workers: How many batches train at once. By default one for each GPU or core.
        no_ray: Train in this process even if Ray is running.
        callbacks: Ray Tune callbacks, such as its loggers for MLflow and W&B. They need Ray.
        progress: Show what the command shows.
        **settings: `time_limit`, `sampler`, `max_parameters`, `splits`, `num_splits`, `max_epochs`,
            `metric` and `seed`.

    Raises:
        gnnformer.InputError: For a mistake in the graph or the settings.

    Example:
        run = nas.run_search("wisconsin", budget=50)
        print(run.leaderboard.head(), run.summary["verdict"])
    """
    name, function = ("function", space) if callable(space) else (str(space), None)
    parsed = Settings.parse(settings | {"budget": budget, "space": name})
    session = _session(progress, device, workers, no_ray, callbacks)
    return start_search(session, graph, parsed, Path(out) if out else None, function, label)


def resume_search(
    path: str | Path,
    graph: Any = None,
    *,
    space: SpaceFunction | None = None,
    device: str = "auto",
    workers: int | None = None,
    no_ray: bool = False,
    callbacks: Sequence[Any] = (),
    progress: bool = False,
    **settings: Any,
) -> Run:
    """Go on with a search, or extend it with a larger `budget` or a new `time_limit`.

    Args:
        path: The run's folder.
        graph, space: Needed again if they were objects, since the run could not store those.
        **settings: `budget` and `time_limit`. The other arguments are `run_search`'s.

    Example:
        run = nas.resume_search(run.path, budget=400)
    """
    session = _session(progress, device, workers, no_ray, callbacks)
    return continue_search(session, Path(path), Settings.parse(settings), graph, space)


def run_training(
    candidate: Candidate | str | Path,
    graph: Any,
    *,
    refit: bool = False,
    label: str | None = None,
    out: str | Path | None = None,
    device: str = "auto",
    progress: bool = False,
    **settings: Any,
) -> Run:
    """Train one candidate, or the one in a YAML file, on each split of a graph.

    Args:
        candidate: A `Candidate`, or the path of a `best.yaml`.
        graph: As for `run_search`, like `label`, `out`, `device` and `progress`.
        refit: Train on every labelled node, for deployment. There is then no test score.
        **settings: `splits`, `num_splits`, `max_epochs`, `metric` and `seed`.

    Example:
        deployed = nas.run_training(run.best, "wisconsin", refit=True)
    """
    return train_candidate(
        candidate if isinstance(candidate, Candidate) else Candidate.from_yaml(candidate),
        graph,
        Evaluation.parse(settings),
        device=device,
        refit=refit,
        out=Path(out) if out else None,
        display=Console(quiet=not progress),
        label=label,
    )


def _session(
    progress: bool, device: str, workers: int | None, no_ray: bool, callbacks: Sequence[Any]
) -> Session:
    on_ray = ray_is_running() and not no_ray
    if callbacks and not on_ray:
        raise InputError(
            "callbacks are Ray Tune's, and this search would train without Ray. "
            "Call ray.init() first, and leave out no_ray."
        )
    return Session(
        place="running ray" if on_ray else "threads",
        resources=Resources.parse({"device": device, "workers": workers, "no_ray": no_ray}),
        display=Console(quiet=not progress),
        callbacks=tuple(callbacks),
    )
