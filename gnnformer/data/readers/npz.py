"""`.npz` files in the layouts of heterophilous-graphs and gnn-benchmark."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile
from scipy import sparse

from gnnformer.data.assembly.arrays import Arrays
from gnnformer.data.limits import MAX_BYTES, check_limit
from gnnformer.data.targets.given_splits import named_masks
from gnnformer.errors import InputError
from gnnformer.graph import compact

_CSR = ("data", "indices", "indptr", "shape")


def read_npz(path: Path) -> Arrays:
    try:
        with path.open("rb") as stream, NpzFile(stream, allow_pickle=False) as file:
            assert file.zip is not None
            check_limit(path, sum(m.file_size for m in file.zip.infolist()), MAX_BYTES, "bytes")
            return _read(path, file)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, MemoryError) as error:
        raise InputError(
            f"{path} is cut short, damaged or not an .npz file ({error}). Copy or save it again."
        ) from None
    except (KeyError, ValueError, TypeError, IndexError, AttributeError) as error:
        if "allow_pickle" in str(error):
            raise InputError(
                f"{path} holds pickled objects, which can run code and are never loaded. "
                "Save its arrays as numbers or strings."
            ) from None
        raise InputError(f"{path} does not hold a graph in a known layout: {error}.") from None


def write_npz(path: Path, arrays: Arrays) -> None:
    """Save an unweighted graph with features and labels, as `read_npz` reads it."""
    features = compact(arrays.features)
    members: dict[str, Any] = {f"{part}_masks": mask for part, mask in arrays.masks.items()}
    if sparse.issparse(features):
        members |= {f"attr_{key}": getattr(features, key) for key in _CSR}
    else:
        members["node_features"] = features
    members |= {"edges": arrays.edges.T.astype(np.int32), "node_labels": arrays.labels}
    np.savez(path, allow_pickle=False, **members)


def _read(path: Path, file: NpzFile) -> Arrays:
    features = _first(file, "node_features", "attr_matrix")
    features = _matrix(file, "attr") if features is None else features
    labels = _first(file, "node_labels", "labels")
    if labels is None and (one_hot := _matrix(file, "labels")) is not None:
        labels = one_hot.toarray()
    if (adjacency := _matrix(file, "adj")) is not None:
        nodes, edges = adjacency.shape[0], np.array(adjacency.nonzero())
    elif "edges" in file:
        edges = file["edges"]
        edges = edges.T if edges.shape[-1] == 2 else edges
        sizes = [array.shape[0] for array in (labels, features) if array is not None]
        nodes = sizes[0] if sizes else int(edges.max()) + 1
    else:
        raise InputError(
            f"{path} holds {', '.join(file.files[:20]) or 'nothing'}. A graph needs the arrays "
            "edges, node_labels and node_features, or gnn-benchmark's adj_*, attr_* and labels."
        )
    return Arrays(
        nodes=nodes,
        edges=edges,
        features=features,
        labels=labels,
        masks=named_masks(str(path), file.files, file.__getitem__, nodes),
    )


def _first(file: NpzFile, *keys: str) -> Any:
    return next((file[key] for key in keys if key in file), None)


def _matrix(file: NpzFile, name: str) -> sparse.csr_array | None:
    for prefix in (f"{name}_", f"{name}_matrix."):
        if f"{prefix}data" in file:
            *parts, shape = (file[prefix + key] for key in _CSR)
            matrix = sparse.csr_array(tuple(parts), shape=tuple(shape))
            matrix.check_format(full_check=True)  # SciPy's kernels trust the indices
            return matrix
    return None
