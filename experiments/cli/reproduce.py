from typing import Annotated

from typer import Argument

from experiments import api
from experiments.cli.options import Jobs, Out, Quick, Set, settings
from experiments.cli.output import print_result


def command(
    papers: Annotated[list[str] | None, Argument(metavar="PAPER")] = None,
    quick: Quick = False,
    changes: Set = None,
    jobs: Jobs = None,
    out: Out = None,
) -> None:
    """Regenerate the papers' figures, and the scorecard."""
    changed = settings(changes)
    results = api.reproduce(*papers or (), quick=quick, settings=changed, jobs=jobs, out=out)
    for result in results:
        print_result(result)
    print(f"The scorecard is {results[0].folder.parent / 'scorecard.json'}")
