"""Each subcommand as a function. Slow libraries are imported by the function that needs them."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any
from warnings import warn

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame
    from scapy.plist import PacketList

    from experiments.exchange.tracing import Trace
    from experiments.report.results import Result

Location = str | PathLike[str]
TIME_LIMIT = "10min"


def compare(
    *protocols: str,
    pcap: Location | None = None,
    qlog: Location | None = None,
    baseline: str | None = None,
    jobs: int | None = 1,
    **options: Any,
) -> "DataFrame":
    """A workload, by default one request, over each protocol or all: a row for each trial.

    `jobs` is 1 unless given, since workers may need a script to have a `__main__` guard.
    """
    from pandas import DataFrame

    from experiments.exchange.comparison import Comparison
    from experiments.exchange.estimates import choose_baseline
    from experiments.exchange.trial import Folders
    from experiments.runner.ordered import in_order

    comparison = Comparison(protocols, options)
    baseline = choose_baseline(baseline, comparison.protocols)
    row = partial(comparison.row, Folders(_path(pcap), _path(qlog)))
    table = DataFrame(in_order(row, len(comparison), jobs))
    table.attrs.update(comparison.about, baseline=baseline)  # for `chart` and `summary`
    return table


def summary(table: "DataFrame", *, baseline: str | None = None) -> "DataFrame":
    """For a table from `compare`: a row for each protocol, with medians and their intervals."""
    from experiments.exchange.estimates import summary_of

    return summary_of(table, baseline)


def trace(protocol: Location, **options: Any) -> "DataFrame":
    """A row for each packet of each trial, or of one `trial`; or of a `row` of a result folder.

    The other options are those of `compare`, and the `plugins` that a folder may import.
    """
    from experiments.exchange.tables import packet_table

    return packet_table(_traces(protocol, **options))


def events(protocol: Location, **options: Any) -> "DataFrame":
    """As `trace`, with a row for each entry of the event log."""
    from experiments.exchange.tables import event_table

    return event_table(_traces(protocol, **options))


def breakdown(protocol: Location, **options: Any) -> "DataFrame":
    """As `trace`, with a row for each trial: `complete_s`, and the seconds that make it up."""
    from experiments.exchange.tables import breakdown_table

    return breakdown_table(_traces(protocol, **options))


def chart(table: "DataFrame", *, view: str | None = None, window: str | None = None) -> "Figure":
    """What `--plot` draws, for a table from `compare`, `trace` or `events`."""
    from experiments.exchange.charts import chart_of

    return chart_of(table, view, window)


def read_capture(path: Location) -> "PacketList":
    """The packets of a file from `pcap`, dissected by scapy with each protocol's layers."""
    from experiments.exchange.dissect import read

    return read(Path(path))


def names() -> "DataFrame":
    """The protocols, experiments, paths, middleboxes and profiles that there are."""
    from pandas import DataFrame

    from experiments.catalogue import listing

    rows = [(kind, *entry) for kind, entries in listing().items() for entry in entries.items()]
    return DataFrame(rows, columns=["kind", "name", "description"])


def run(
    name: Location,
    *,
    quick: bool = False,
    settings: Mapping[str, object] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    time_limit: str = TIME_LIMIT,
    out: Location | None = None,
) -> "Result":
    """Run an experiment or a scenario file, and store its table, figures and scorecard."""
    from experiments.report.results import Result
    from experiments.runner import runs, sweep

    options = sweep.RunOptions.of(jobs, scheduler, time_limit)
    with runs.run(fspath(name), quick, settings or {}, options, _path(out)) as (folder, kind):
        result = Result.load(folder, kind)
        result.present(options.jobs)
    return result


def replay(
    name: Location,
    point: int,
    *,
    quick: bool = False,
    settings: Mapping[str, object] | None = None,
    time_limit: str = TIME_LIMIT,
) -> "DataFrame":
    """One point of that run, in this process. What it raises is not caught."""
    from pandas import DataFrame

    from experiments.runner import runs, sweep

    options = sweep.RunOptions.of(1, None, time_limit)
    return DataFrame(runs.replay(fspath(name), quick, settings or {}, options, point))


def reproduce(
    *papers: str,
    quick: bool = False,
    settings: Mapping[str, object] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    time_limit: str = TIME_LIMIT,
    out: Location | None = None,
) -> list["Result"]:
    """Run the experiments of these papers, or all, and store one scorecard and one report."""
    from experiments.report import pages
    from experiments.runner import runs, sweep

    options = sweep.RunOptions.of(jobs, scheduler, time_limit)
    with runs.reproduce(papers, quick, settings or {}, options, _path(out)) as folders:
        return pages.publish(folders, options.jobs)


def load(folder: Location, *, experiment: str | None = None) -> "Result":
    """Read a run's folder. No plug-in is imported but the `experiment` that is named here."""
    from experiments.report.results import Result, plug_in

    return Result.load(Path(folder), plug_in(experiment))


def plot(
    folder: Location,
    *,
    experiment: str | None = None,
    style: str | None = None,
    width: float | str | None = None,
    table: Location | None = None,
) -> list[Path]:
    """Draw the figures again, for the run in a folder or the runs inside it."""
    from experiments.plotting import Style
    from experiments.report import pages
    from experiments.report.results import plug_in

    return pages.redraw(Path(folder), plug_in(experiment), Style.of(style, width), _path(table))


def save(
    item: "Figure | DataFrame",
    path: Location,
    *,
    style: str | None = None,
    width: float | str | None = None,
) -> list[Path]:
    """Write a figure as `plot` would, or a summary as its `table` would."""
    from experiments.report.saving import save

    return save(item, Path(path), style, width)


def check_protocol(protocol: str, trial: int = 0, seed: int = 0) -> list[str]:
    """What went wrong in one exchange on a hostile path: nothing, if the protocol conforms."""
    from experiments.conformance.check import check

    return check(protocol, trial, seed)


def calibrate(out: Location = "cpu.toml") -> Path:
    """Write a CPU profile of this machine, to a file that does not exist yet."""
    from experiments import calibration

    return calibration.calibrate(Path(out))


def _traces(
    source: Location,
    *,
    trial: int | None = None,
    row: int | None = None,
    plugins: str | Collection[str] = (),
    pcap: Location | None = None,
    qlog: Location | None = None,
    **options: Any,
) -> Iterator["Trace"]:
    from experiments.exchange.trial import Folders
    from experiments.report.replay import traces

    trusted = [plugins] if isinstance(plugins, str) else plugins
    folders = Folders(_path(pcap), _path(qlog))
    for each in traces(fspath(source), options, trial, row, trusted, folders):
        if each.mismatch:
            warn(each.mismatch, stacklevel=5)
        yield each


def _path(location: Location | None) -> Path | None:
    return None if location is None else Path(location)
