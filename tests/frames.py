"""Graphs from data frames, by way of the files that a user would save."""

import json

import numpy as np
import pandas as pd
from scipy import sparse

from gnnformer.data.load import load_graph
from gnnformer.data.source import GraphSource


def nodes(count=120, hidden=0, classes=3, seed=0, **columns):
    """A node table with random labels, the last `hidden` of them empty, and a column of noise."""
    random = np.random.default_rng(seed)
    labels = pd.Series(random.integers(classes, size=count)).map("c{}".format)
    return pd.DataFrame(
        {
            "id": [f"n{i}" for i in range(count)],
            "noise": random.normal(size=count).round(4),
            **columns,
            "label": labels.mask(np.arange(count) >= count - hidden),
        }
    )


def saved(folder, frame, sep=",", **options):
    """Save `frame` with a ring of edges."""
    frame.to_csv(folder / "nodes.csv", index=False, sep=sep)
    edges = pd.DataFrame({"source": frame["id"], "target": np.roll(frame["id"], 1)})
    edges.to_csv(folder / "edges.csv", index=False)
    files = {"nodes": folder / "nodes.csv", "edges": folder / "edges.csv"}
    return GraphSource(**files, label="label", **options)


def read(folder, frame, like=None, **options):
    """Read `frame` for the first time, or as the graph `like` was read."""
    encoding = like and json.loads(json.dumps(like.encoding))
    return load_graph(saved(folder, frame, **options), encoding=encoding)


def entry(graph, name):
    return next(each for each in graph.encoding["columns"] if each["name"] == name)


def features(graph, name):
    """The features that came from one column."""
    matrix = graph.features.toarray() if sparse.issparse(graph.features) else graph.features
    columns = graph.encoding["columns"]
    names = np.repeat([each["name"] for each in columns], [each["width"] for each in columns])
    return matrix[:, names == name]
