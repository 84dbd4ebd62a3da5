"""The paper's comparisons on one graph."""
