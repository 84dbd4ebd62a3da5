"""The GNNFormer model. `pack.py` has its equations, and `module.py` makes it an `nn.Module`."""
