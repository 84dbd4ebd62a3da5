"""Spaces by name, and YAML files that change them."""

from pathlib import Path

from gnnformer.errors import InputError, unknown
from gnnformer.record import read_yaml
from search_spaces.paper import paper
from search_spaces.space import Space
from search_spaces.wide import wide

SPACES = {"wide": wide, "paper": paper}


def load_space(name: str) -> Space:
    """Look a search space up by name, or read it from a YAML file.

    Args:
        name: `wide`, `paper`, or a file's path. The file's keys are `Space`'s arguments. They
            replace those of the space that its `base` names, which is `wide` by default.

    Raises:
        InputError: If there is no such space, or the file holds a wrong choice.

    Example:
        >>> load_space("paper").choices["lr"]
        [0.005, 0.01, 0.05, 0.1]
    """
    if name.lower() in SPACES:
        return SPACES[name.lower()]
    if not Path(name).suffix and not Path(name).exists():
        raise unknown("space", name, [*SPACES, "FILE.yaml"])
    choices = {str(key): choice for key, choice in read_yaml(name).items()}
    base = str(choices.pop("base", "wide")).lower()
    try:
        if base not in SPACES:
            raise unknown("base", base, SPACES)
        return SPACES[base].replace(**choices)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
