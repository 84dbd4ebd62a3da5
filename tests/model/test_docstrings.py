"""The examples in the docstrings of the public classes and functions run as they are shown."""

import doctest

import pytest

import gnnformer
from gnnformer.nn.pack import Pack
from gnnformer.training.trainer import Trainer

PUBLIC = [*(getattr(gnnformer, name) for name in gnnformer.__all__), Pack, Trainer]


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_the_example_runs(public):
    (example,) = doctest.DocTestFinder(recurse=False).find(public)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert attempted and not failed
