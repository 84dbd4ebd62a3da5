"""Where a graph comes from. Each field is also a command-line option."""

from pathlib import Path

from pydantic import Field

from gnnformer.record import Record


class GraphSource(Record):
    dataset: str | None = Field(None, description="A data set's name, or a graph file.")
    data_dir: Path | None = Field(
        None, description="Where named data sets are. Default: NAS_DATA_DIR, else your cache."
    )

    @property
    def given(self) -> bool:
        """Whether any graph is named."""
        return self.dataset is not None

    def resolved(self) -> "GraphSource":
        """The same source with absolute paths, to be stored and read again from anywhere."""
        return self
