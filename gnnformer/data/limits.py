"""The largest input that is read."""

from gnnformer.errors import InputError

MAX_NODES = 20_000_000
MAX_EDGES = 200_000_000
MAX_COLUMNS = 100_000
MAX_FEATURES = 2_000_000
MAX_CLASSES = 1_000
MAX_BYTES = 16 * 2**30  # of a table or an .npz file, unpacked
MAX_MARKUP_BYTES = 2**30  # of a GraphML, GEXF or GML file or a workbook, unpacked
MAX_LINE = 2**24  # characters
# Real tables shrink about tenfold. A file that grows past both of these is not unpacked.
MAX_PACKING_RATIO = 100
LARGE_BYTES = 2**29


def check_limit(where: object, count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(f"{where} has more than the limit of {limit:,} {unit}. Use a part of it.")
