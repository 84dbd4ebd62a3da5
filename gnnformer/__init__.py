"""Graphs, the GNNFormer model and its training."""
