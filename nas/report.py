"""`python -m nas.report`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from nas.cli.options import run_command


def report(run: Annotated[Path, Argument(metavar="RUN", help="A run folder.")]) -> None:
    """Write a run's report.html, plots and tables again from its records."""
    from nas.run import Run

    Run.open(run).export()
    print(f"Wrote {run / 'report.html'}")


if __name__ == "__main__":
    run_command(report)
