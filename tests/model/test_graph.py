import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gnnformer.graph import undirected

edges = st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7), st.integers(1, 4)), max_size=40)


@given(edges)
def test_edges_become_symmetric_without_loops_or_repeats(edges):
    sources, targets, weights = np.array(edges, int).reshape(-1, 3).T
    summed = np.zeros((9, 9))
    np.add.at(summed, (sources, targets), weights)
    np.fill_diagonal(summed, 0)
    expected = np.maximum(summed, summed.T)
    for given_weights, matrix in ((weights, expected), (None, expected > 0)):
        adjacency = undirected(sources, targets, 9, given_weights)
        np.testing.assert_array_equal(adjacency.toarray(), matrix)
        assert adjacency.nnz == np.count_nonzero(matrix) and adjacency.has_canonical_format
