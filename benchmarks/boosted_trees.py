"""The practitioner's rival: LightGBM on a node's features, its neighbours' and their known labels.

One fixed setting for every graph, five folds over the training and validation nodes, no search.
Accuracy is compared with this file, unchanged, on the same test nodes.

    python boosted_trees.py GRAPH.npz [--split 0] [--no-labels] [--save OUT.npy]

GRAPH.npz holds node_features, node_labels, edges and train/val/test_masks.
The last line printed is JSON. It needs `pip install lightgbm`.
"""

import argparse
import json
import time

import lightgbm
import numpy as np
from scipy import sparse
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import KFold
from sklearn.utils.extmath import randomized_svd

FOLDS, WIDEST = 5, 128


def adjacency(edges: np.ndarray, nodes: int) -> sparse.csr_array:
    edges = edges[edges[:, 0] != edges[:, 1]]
    directed = sparse.csr_array((np.ones(len(edges), np.float32), edges.T), (nodes, nodes))
    return ((directed + directed.T) > 0).astype(np.float32)


def neighbourhood(x: np.ndarray, a: sparse.csr_array) -> np.ndarray:
    """Own features, their mean over one and two hops, their extremes over one, and degrees."""
    degree = a.sum(1)
    mean = sparse.diags_array(1 / degree.clip(1)) @ a
    wide = x.shape[1] > WIDEST
    if wide:
        left, values, _ = randomized_svd(sparse.csr_array(x), WIDEST // 2, random_state=0)
        x = left * values
    x = np.column_stack([x, np.log1p(degree)]).astype(np.float32)
    parts = [x, mean @ x, mean @ (mean @ x)]
    for extreme in () if wide else (np.maximum, np.minimum):
        part = np.full_like(x, np.nan)
        for column in range(x.shape[1]):
            part[degree > 0, column] = extreme.reduceat(
                x[a.indices, column], a.indptr[:-1][degree > 0]
            )
        parts.append(part)
    return np.column_stack(parts)


def known_labels(y: np.ndarray, known: np.ndarray, a: sparse.csr_array) -> np.ndarray:
    """Each class's share of the known labels one and two hops away, without a node's own."""
    hot = np.zeros((len(y), y.max() + 1), np.float32)
    hot[known, y[known]] = 1
    mean = sparse.diags_array(1 / a.sum(1).clip(1)) @ a
    one = mean @ hot
    two = (mean @ one - (mean * mean.T).sum(1)[:, None] * hot).clip(0).round(6)
    with np.errstate(invalid="ignore"):
        return np.column_stack(
            [part / part.sum(1, keepdims=True) for part in (one, two)] + [a @ hot]
        )


def fit(x: np.ndarray, y: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Probabilities: out of fold for the known nodes, and the folds' mean for the others."""
    classes = int(y.max()) + 1
    settings: dict[str, object] = {
        "learning_rate": 0.05,
        "feature_fraction": 0.3,
        "min_data_in_leaf": 20,
        "verbose": -1,
    }
    settings |= {"bagging_fraction": 0.8, "bagging_freq": 1, "lambda_l2": 1, "max_bin": 63}
    settings |= (
        {"objective": "multiclass", "num_class": classes}
        if classes > 2
        else {"objective": "binary"}
    )
    result, others = np.zeros((len(y), classes)), np.setdiff1d(np.arange(len(y)), known)
    for train, val in KFold(FOLDS, shuffle=True, random_state=0).split(known):
        train, val = known[train], known[val]
        data = lightgbm.Dataset(x[train], y[train])
        stop = [lightgbm.early_stopping(30, verbose=False)]
        model = lightgbm.train(
            settings, data, 2000, [data.create_valid(x[val], y[val])], callbacks=stop
        )
        for rows, share in ((val, 1), (others, 1 / FOLDS)):
            p = model.predict(x[rows])
            result[rows] += share * (p if classes > 2 else np.column_stack([1 - p, p]))
    return result


def scores(p: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """ROC AUC for two classes and accuracy for more, as `test`."""
    if p.shape[1] > 2:
        return {"test": float((p.argmax(1) == y).mean())}
    rare = int(y.mean() <= 0.5)
    return {
        "test": roc_auc_score(y, p[:, 1]),
        "average_precision": average_precision_score(y == rare, p[:, rare]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("graph")
    parser.add_argument("--split", type=int, default=0)
    parser.add_argument("--no-labels", action="store_true", help="leave the neighbours' labels out")
    parser.add_argument("--save", help="a file for every node's probabilities")
    args = parser.parse_args()
    raw, start = np.load(args.graph), time.perf_counter()
    y = raw["node_labels"]
    train, val, test = (
        raw[f"{part}_masks"][args.split].astype(bool) for part in ("train", "val", "test")
    )
    known, a = np.flatnonzero(train | val), adjacency(raw["edges"], len(y))
    x = neighbourhood(raw["node_features"], a)
    p = fit(x if args.no_labels else np.column_stack([x, known_labels(y, known, a)]), y, known)
    if args.save:
        np.save(args.save, p)
    print(json.dumps(scores(p[test], y[test]) | {"seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    main()
