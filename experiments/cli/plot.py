from pathlib import Path
from typing import Annotated

from typer import Argument

from experiments import api


def command(folder: Annotated[Path, Argument(metavar="DIR")]) -> None:
    """Draw the figures again, from stored results."""
    print(*api.plot(folder), sep="\n")
