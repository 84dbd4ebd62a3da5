"""The stock models that GNNFormer is compared with."""
