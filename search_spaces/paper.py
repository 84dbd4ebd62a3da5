"""The paper's 340 architectures, with its authors' training recipe."""

from gnnformer.config import BLOCKS
from search_spaces.space import Range, Space

paper = Space(
    depth=Range(low=1, high=4),
    blocks=BLOCKS,
    lr=(0.005, 0.01, 0.05, 0.1),
    dropout=(0.3, 0.5, 0.7, 0.9),
)
