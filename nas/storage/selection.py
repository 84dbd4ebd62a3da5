"""Which finalists form each split's ensemble. A run keeps the weights of just those."""

import math
from collections.abc import Sequence

from nas.storage.records import Result

ENSEMBLE_SIZE, _STANDARD_ERRORS = 10, 2


def select_ensemble(finalists: Sequence[Result], split: int, val_nodes: int | None) -> list[Result]:
    """A split's best finalists by its own validation, but for any far behind the first."""
    trained = [result for result in finalists if split < len(result.splits)]
    trained.sort(key=lambda r: (-r.splits[split].val, r.splits[split].loss, r.key))
    if trained and val_nodes:
        best = trained[0].splits[split].val
        # Agresti and Coull's estimate, whose error is above 0 even for a perfect score.
        share = (best * val_nodes + 2) / (val_nodes + 4)
        floor = best - _STANDARD_ERRORS * math.sqrt(share * (1 - share) / val_nodes)
        trained = [result for result in trained if result.splits[split].val >= floor]
    return trained[:ENSEMBLE_SIZE]
