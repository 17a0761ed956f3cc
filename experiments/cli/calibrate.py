from pathlib import Path
from typing import Annotated

from typer import Option

from experiments import api

Out = Annotated[Path, Option(metavar="FILE", help="The profile to write. It must not exist yet.")]


def command(out: Out = Path("cpu.toml")) -> None:
    """Time this machine's cryptography and packets, and write a profile for --cpu."""
    print(api.calibrate(out))
