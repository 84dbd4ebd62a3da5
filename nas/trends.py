"""`python -m nas.trends`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from gnnformer.errors import InputError
from nas.cli.options import Out, run_command
from nas.experiments.trends.settings import Generation, TrendSettings
from nas.storage.settings import Resources


def trends(
    settings: TrendSettings,
    resources: Resources,
    runs: Annotated[
        list[Path] | None,
        Option(metavar="RUN...", help="Finished searches, whose winners join the plots."),
    ] = None,
    out: Out = None,
    resume: Annotated[
        Path | None, Option(metavar="DIR", help="Go on with a sweep, or plot it with other --runs.")
    ] = None,
) -> None:
    """Train every short stack on many graphs, and say which suit which graphs."""
    if not (settings.datasets or settings.synthetic or runs or resume):
        raise InputError("Give --datasets NAME|PATH..., --synthetic or --runs RUN...")
    if not settings.synthetic and not resume:
        for name in sorted(settings.model_fields_set & Generation.model_fields.keys()):
            raise InputError(f"--{name.replace('_', '-')} applies to --synthetic only.")
    from nas.cli.console import Console
    from nas.experiments.trends.export import export
    from nas.experiments.trends.sweep import Trends
    from nas.experiments.trends.winners import searched_winners

    winners = searched_winners(runs or [])
    Trends.conduct(
        settings.resolved(), resources, out, resume, Console(), lambda done: export(done, winners)
    )


if __name__ == "__main__":
    run_command(trends)
