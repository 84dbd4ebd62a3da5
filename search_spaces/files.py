"""Spaces by name, and YAML files that change them."""

from pathlib import Path

from gnnformer.errors import InputError, unknown
from gnnformer.record import read_yaml
from search_spaces.paper import paper
from search_spaces.space import Space
from search_spaces.wide import wide

SPACES = {"wide": wide, "paper": paper}


def load_space(name: str) -> Space:
    """Look a space up by name, or read a file whose keys replace those of its `base` space."""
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
