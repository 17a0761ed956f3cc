from typing import Annotated

from typer import Argument

from experiments import api
from experiments.cli.options import Jobs, Out, Quick, Set, settings
from experiments.cli.output import print_result


def command(
    name: Annotated[str, Argument(metavar="NAME")],
    quick: Quick = False,
    changes: Set = None,
    jobs: Jobs = None,
    out: Out = None,
) -> None:
    """Run one experiment, and store its table and figures."""
    print_result(api.run(name, quick=quick, settings=settings(changes), jobs=jobs, out=out))
