"""The search for a graph's best GNNFormer architecture."""

from typing import TYPE_CHECKING

from gnnformer.lazy import lazy_exports

if TYPE_CHECKING:
    from nas.api import resume_search, run_search, run_training
    from nas.run import Run

__all__ = ["Run", "resume_search", "run_search", "run_training"]

__getattr__ = lazy_exports(
    __name__, Run="run", resume_search="api", run_search="api", run_training="api"
)
