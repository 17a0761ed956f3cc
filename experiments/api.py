"""Each subcommand as a function. Slow libraries are imported by the function that needs them."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame

    from experiments.harness.comparison import Comparison
    from experiments.harness.runs import Result

Location = str | PathLike[str]


def compare(*protocols: str, pcap: Location | None = None, **options: Any) -> "DataFrame":
    """One request and response over each protocol, or all: a row for each trial."""
    from pandas import DataFrame

    return DataFrame(map(asdict, _comparison(protocols, pcap, options)))


def trace(protocol: str, *, pcap: Location | None = None, **options: Any) -> "DataFrame":
    """That exchange, with a row for each packet."""
    from pandas import DataFrame

    from experiments.harness.tracing import follow

    traced = follow(_comparison((protocol,), pcap, options))
    return DataFrame({"trial": o.trial} | asdict(j) for o, journeys in traced for j in journeys)


def names() -> "DataFrame":
    """The protocols, experiments, paths, middleboxes and profiles that there are."""
    from pandas import DataFrame

    from experiments.harness.listing import listing

    rows = [(kind, *entry) for kind, entries in listing().items() for entry in entries.items()]
    return DataFrame(rows, columns=["kind", "name", "description"])


def run(
    name: str,
    *,
    quick: bool = False,
    settings: Mapping[str, object] | None = None,
    jobs: int | None = None,
    out: Location | None = None,
) -> "Result":
    """Run an experiment, and store its table, figures and scorecard."""
    from experiments.harness import runs

    return runs.run(name, quick, settings or {}, jobs, _path(out))


def reproduce(
    *papers: str,
    quick: bool = False,
    settings: Mapping[str, object] | None = None,
    jobs: int | None = None,
    out: Location | None = None,
) -> list["Result"]:
    """Run the experiments of these papers, or of all, and store one scorecard."""
    from experiments.harness import runs

    return runs.reproduce(papers, quick, settings or {}, jobs, _path(out))


def load(folder: Location) -> "Result":
    """Read a run's folder."""
    from experiments.harness.runs import Result

    return Result.load(Path(folder))


def plot(folder: Location) -> list[Path]:
    """Draw the figures again, for the run in a folder or the runs inside it."""
    from experiments.harness.runs import load_all

    return [path for result in load_all(Path(folder)) for path in result.draw()]


def calibrate(out: Location = "cpu.toml") -> Path:
    """Write a CPU profile of this machine, to a file that does not exist yet."""
    from experiments import calibration

    return calibration.calibrate(Path(out))


def _comparison(
    protocols: tuple[str, ...], pcap: Location | None, options: dict[str, Any]
) -> "Comparison":
    from experiments.harness.comparison import Comparison
    from experiments.harness.conditions import Conditions
    from experiments.harness.errors import choose

    known = [field.name for field in fields(Conditions)]
    given = {choose("option", key, known): value for key, value in options.items()}
    for key in {"drop", "middlebox"} & given.keys():
        given[key] = [given[key]] if isinstance(given[key], str) else given[key]
    return Comparison(protocols, Conditions(**given), _path(pcap))


def _path(location: Location | None) -> Path | None:
    return None if location is None else Path(location)
