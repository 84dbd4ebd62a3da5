"""The labels, and the splits that come with a graph."""
