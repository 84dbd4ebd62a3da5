"""Experiments that train a fixed list of models, where a search would choose them as it goes."""
