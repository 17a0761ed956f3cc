"""Options that several subcommands share."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from experiments.harness.conditions import Conditions

Json = Annotated[bool, Option("--json", help="Print one JSON object a line, for each trial.")]
Pcap = Annotated[
    Path | None, Option(metavar="DIR", help="Write the first trial to DIR/PROTOCOL.pcapng.")
]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Draw it, as PNG, PDF or SVG.")]

Quick = Annotated[bool, Option("--quick", help="A small run, for a first look.")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a parameter. Repeatable.")
]
Jobs = Annotated[int | None, Option(metavar="N", help="Worker processes.  [default: one a core]")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDR", help="Run on this Dask scheduler's workers instead.")
]
TimeLimit = Annotated[
    str, Option(metavar="TIME", help="By the wall clock. A point that takes longer has failed.")
]
Out = Annotated[Path | None, Option(metavar="DIR", help="[default: a folder in results/runs]")]


def with_conditions(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's first argument, a `Conditions`, by an option for each of its fields."""
    options = []
    for field in fields(Conditions):
        repeatable = field.type == Sequence[str]
        option = Option(f"--{field.name.replace('_', '-')}", **field.metadata)
        kind = Annotated[list[str] if repeatable else field.type, option]  # type: ignore[valid-type]
        default = [] if repeatable else field.default
        options.append(
            Parameter(field.name, Parameter.KEYWORD_ONLY, default=default, annotation=kind)
        )

    @wraps(command)
    def wrapper(**given: Any) -> None:
        command(Conditions(**{option.name: given.pop(option.name) for option in options}), **given)

    _, argument, *outputs = signature(command).parameters.values()
    parameters = [p.replace(kind=Parameter.KEYWORD_ONLY) for p in (argument, *options, *outputs)]
    wrapper.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in parameters}
    return wrapper
