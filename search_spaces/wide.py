"""The default space: the paper's architectures, and the choices on which graphs disagree."""

from gnnformer.config import BLOCKS
from search_spaces.space import Range, Space

wide = Space(
    depth=Range(low=1, high=12, log=True),  # cost follows depth, so deep stacks are drawn less
    blocks=BLOCKS,
    propagation=("gcn", "mean", "half", "difference", "root", "gated"),
    residual=("initial", "previous", "additive"),
    norm=("layer", "batch", "none"),
    topology=(True, False),
    log_degree=(True, False),
    unit_rows=(True, False),
    lr=Range(low=0.003, high=0.05, log=True),
    dropout=Range(low=0, high=0.7, step=0.1),
    feature_dropout=(0, 0.2, 0.5),
    l2=(0, 0.0005, 0.005, 0.02),
    weight_decay=0,
    averaging=(0, 0.9),
    patience=50,
    validate_every=2,
)
