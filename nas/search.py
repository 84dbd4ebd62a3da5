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
    """Search for the graph neural network that classifies a graph's nodes best."""
    started = time.time()
    from nas.cli.console import Console
    from nas.execution.session import Session
    from nas.searching import continue_search, start_search
    from nas.storage.run_store import RunStore

    require_one_folder(out, resume)
    if resume is None:
        require_graph(source)
        session = Session.of_command(resources, None, display=Console(), started=started)
        start_search(session, source, settings, out)
    else:
        stored = RunStore.read_manifest(resume)
        session = Session.of_command(
            resources, stored.resources, display=Console(), started=started
        )
        continue_search(session, resume, settings, amend_source(stored.source, source))


if __name__ == "__main__":
    run_command(search)
