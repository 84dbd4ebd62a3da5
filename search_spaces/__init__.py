"""Search spaces. A space is any callable from an Optuna trial to a `gnnformer.Candidate`."""

from search_spaces.files import SPACES, load_space
from search_spaces.paper import paper
from search_spaces.space import Range, Space, SpaceFunction
from search_spaces.wide import wide

__all__ = ["SPACES", "Range", "Space", "SpaceFunction", "load_space", "paper", "wide"]
