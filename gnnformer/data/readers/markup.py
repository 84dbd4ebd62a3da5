"""GraphML, GEXF and GML files, as networkx graphs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import defusedxml

from gnnformer.data.limits import MAX_MARKUP_BYTES
from gnnformer.data.readers.files import check_size, decoding, read_unpacked, unpacked_name
from gnnformer.data.readers.gml import read_gml
from gnnformer.data.readers.xml_graphs import read_gexf, read_graphml
from gnnformer.errors import InputError

FORMATS: dict[str, Callable[[Any], Any]] = {
    ".graphml": read_graphml,
    ".gexf": read_gexf,
    ".gml": read_gml,
}


def read_markup(path: Path, charset: str | None = None) -> Any:
    """Read a graph file. XML names its own encoding, unless `charset` is given."""
    suffix = unpacked_name(path).suffix.lower()
    if suffix not in FORMATS:
        raise InputError(
            f"{path} is not a graph file that --dataset reads: {', '.join(FORMATS)} or .npz. "
            "Give tables as --nodes FILE --edges FILE --label COLUMN."
        )
    check_size(path, MAX_MARKUP_BYTES)
    content: Any = read_unpacked(path)
    if charset or suffix == ".gml":
        with decoding(path, charset) as encoding:
            content = content.decode(encoding).removeprefix("\ufeff")
    try:
        return FORMATS[suffix](content)
    except defusedxml.DefusedXmlException:
        raise InputError(
            f"{path} declares XML entities, which can expand without bound and are never read. "
            "Remove its DOCTYPE."
        ) from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # the parsers meet a damaged file with any kind of error
        raise InputError(
            f"{path} is cut short or is not valid {suffix[1:].upper()} ({str(error)[:200]!r}). "
            "Export it again."
        ) from None
