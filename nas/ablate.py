"""`python -m nas.ablate`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from gnnformer.data.source import GraphSource
from nas.cli.options import Out, amend_source, require_graph, run_command
from nas.experiments.ablation.settings import AblationSettings
from nas.storage.settings import Resources


def ablate(
    source: GraphSource,
    settings: AblationSettings,
    resources: Resources,
    out: Out = None,
    resume: Annotated[Path | None, Option(metavar="DIR", help="Go on with an ablation.")] = None,
) -> None:
    """Compare GNNFormer with its variants, graph transformers and classic GNNs on one graph."""
    from nas.cli.console import Console
    from nas.experiments.ablation.ablation import Ablation
    from nas.experiments.ablation.export import export

    if resume is None:
        require_graph(source)
    else:
        stored = AblationSettings.parse(Ablation.read_manifest(resume).settings).source
        source = amend_source(stored, source) or stored
    settings = settings.model_copy(update={"source": source.resolved()})
    Ablation.conduct(settings, resources, out, resume, Console(), export)


if __name__ == "__main__":
    run_command(ablate)
