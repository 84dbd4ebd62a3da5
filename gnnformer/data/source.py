"""Where a graph comes from. Each field is also a command-line option."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from gnnformer.data.catalog import is_named
from gnnformer.data.limits import MAX_NODES
from gnnformer.record import Record


class GraphSource(Record):
    """A data set's name, a graph file, or a node and an edge table, and how to read it.

    A column is given by name or by position, counting from 1, or from -1 for the last.
    """

    dataset: str | None = Field(
        default=None,
        title="NAME|FILE",
        description="A data set's name, or a GraphML, GEXF, GML or .npz file.",
    )
    data_dir: Path | None = Field(
        default=None,
        description="Where named data sets are. Default: NAS_DATA_DIR, else your cache.",
    )
    nodes: Path | None = Field(
        default=None, title="FILE", description="A table with a row per node."
    )
    edges: Path | None = Field(
        default=None, title="FILE", description="A table with a row per edge."
    )
    label: str | None = Field(
        default=None,
        title="COLUMN",
        description="The column or attribute to predict: a name, or a position from 1 (-1: last).",
    )
    id: str | None = Field(
        default=None, title="COLUMN", description="The column of node ids, if it is not found."
    )
    ignore: tuple[str, ...] = Field(
        default=(), title="COLUMN", description="Leave this column out. Repeatable."
    )
    keep: tuple[str, ...] = Field(
        default=(),
        title="COLUMN",
        description="Use this column even if it looks like an id or the label. Repeatable.",
    )
    type: tuple[str, ...] = Field(
        default=(),
        title="COLUMN=KIND",
        description="Read a column as this kind, such as number or category. Repeatable.",
    )
    unlabelled: tuple[str, ...] = Field(
        default=(), title="VALUE", description="Treat this label as empty. Repeatable."
    )
    split_column: tuple[str, ...] = Field(
        default=(), description="A column of train, val and test. Repeat it for several splits."
    )
    edge_from: str | None = Field(
        default=None, title="COLUMN", description="The column of an edge's first end."
    )
    edge_to: str | None = Field(
        default=None, title="COLUMN", description="The column of an edge's second end."
    )
    weight: str | None = Field(
        default=None, title="COLUMN", description="The column or attribute of edge weights."
    )
    charset: str | None = Field(
        default=None, title="NAME", description="The tables' text encoding, if it is not UTF-8."
    )
    separator: str | None = Field(
        default=None,
        title="S",
        description="The character between the tables' cells, or `tab` or `space`.",
    )
    decimal: Literal["point", "comma"] | None = Field(
        default=None, title="point|comma", description="The decimal mark, where 1,234 is unclear."
    )
    date_order: Literal["dmy", "mdy"] | None = Field(
        default=None, title="dmy|mdy", description="Day or month first, where 01/02/24 is unclear."
    )
    homophily: float | None = Field(
        default=None,
        ge=0,
        le=1,
        title="SHARE",
        description="The synthetic graph's share of edges within a class.",
    )
    num_nodes: int | None = Field(
        default=None, ge=50, le=MAX_NODES, title="N", description="The synthetic graph's size."
    )

    @property
    def given(self) -> bool:
        """Whether any graph is named."""
        return any(value is not None for value in (self.dataset, self.nodes, self.edges))

    def resolved(self) -> "GraphSource":
        """The same source with absolute paths, to be stored and read again from anywhere."""
        paths = {"data_dir": self.data_dir, "nodes": self.nodes, "edges": self.edges}
        update: dict[str, Path | str] = {
            key: path.expanduser().absolute() for key, path in paths.items() if path is not None
        }
        if self.dataset is not None and not is_named(self.dataset):
            update["dataset"] = str(Path(self.dataset).expanduser().absolute())
        return self.model_copy(update=update)
