"""`python -m nas.search`"""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

from gnnformer.data.source import GraphSource
from nas.cli.options import Out, amend_source, require_graph, run_command
from nas.storage.settings import Resources, Settings, require_one_folder


def search(
    source: GraphSource,
    settings: Settings,
    resources: Resources,
    out: Out = None,
    resume: Annotated[
        Path | None, Option(metavar="RUN", help="Go on with a run, or extend its --budget.")
    ] = None,
) -> None:
    """Search for the stack of P and T blocks that classifies a graph's nodes best."""
    started = time.time()
    from nas.cli.console import Console
    from nas.execution.pool import command_place
    from nas.searching import Sitting
    from nas.storage.store import read_manifest

    if resume is None:
        require_graph(source)
    require_one_folder(out, resume)
    place, resources = command_place(resources, read_manifest(resume).resources if resume else None)
    sitting = Sitting(place=place, resources=resources, console=Console(), started=started)
    if resume is None:
        sitting.search(source, settings, out)
    else:
        sitting.resume(resume, settings, amend_source(read_manifest(resume).source, source))


if __name__ == "__main__":
    run_command(search)
