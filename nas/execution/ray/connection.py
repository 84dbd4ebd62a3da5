"""Connecting to a Ray, quietly. Ray is imported only within."""

import gc
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

from gnnformer.errors import InputError


def ray_is_running() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextmanager
def connected(**options: Any) -> Iterator[str | None]:
    """Ray prints whatever its logging is set to, so the standard streams are muted meanwhile."""
    import ray

    with Path(os.devnull).open("w") as void, redirect_stdout(void), redirect_stderr(void):
        try:
            with quiet_ray(), _native_stderr_to(void.fileno()):
                context = ray.init(log_to_driver=False, configure_logging=False, **options)
        except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
            raise InputError(f"Cannot use Ray at {options['address']}: {error}") from None
        try:
            yield context.dashboard_url
        finally:
            # Ray ends the process if another thread collects one of its handles meanwhile.
            gc.disable()
            ray.shutdown()
            gc.enable()


@contextmanager
def _native_stderr_to(descriptor: int) -> Iterator[None]:
    original = os.dup(2)
    os.dup2(descriptor, 2)
    try:
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


def dashboard_line(address: str | None, token_file: str | None = None) -> str:
    if not address:
        return "This Ray has no dashboard. `pip install 'ray[default]'` adds it."
    token = f"token in {token_file}" if token_file else "token: `ray get-auth-token`"
    return f"Ray dashboard: http://{address} ({token})"


@contextmanager
def quiet_ray() -> Iterator[None]:
    logger = logging.getLogger("ray")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"ray\.")
            yield
    finally:
        logger.setLevel(level)


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
