"""The slides' "Signing a batch of session IDs" and "Batch signing does not add additional latency".

New clients arrive at Poisson times, each with a CPU of its own. At a load of 0 there is one client.

A rate spans the first arrival to the last answer, so a short run understates it, even where the
server keeps up. `tcpcrypt-rates` has the steady rates.
"""

from itertools import pairwise
from typing import Annotated

from pandas import DataFrame, Series

from experiments import plotting as plot
from experiments.config import InputError
from experiments.config.keys import Duration, Several, Trials
from experiments.config.readers import switch, whole
from experiments.experiment import (
    Claim,
    Control,
    Experiment,
    Row,
    Variant,
    at_least,
    between,
    decide,
    difference,
    estimate,
    every,
    grid,
    percentile,
)
from experiments.experiment.groups import medians
from experiments.papers.tcpcrypt.connect import PAPER
from experiments.papers.tcpcrypt.load import PING, TIMEOUT, MachineParameters, deploy
from experiments.papers.tcpcrypt.setups import SETUPS, TITLES
from experiments.workloads import Connect, Process
from experiments.workloads.visits import Visit, visit_and_close
from protocols.runtime import MS, SECOND
from protocols.streams import Layer, StreamProtocol, Transport
from sim import Host, Seeds

_SIGNING = {
    "batch": plot.Look(TITLES["batch"], plot.PALETTE[3], "v"),
    "signature": plot.Look(TITLES["signature"], plot.PALETTE[0], "s"),
}
_AXES = {
    "median rate": "Connections answered a second",
    "median batch size": "Sessions for each signature",
    "median connect ms": "Median connect time (ms)",
}
_LEAST_CLIENTS = 30
_MOST_CLIENTS = 50_000


class BatchParameters(MachineParameters):
    loads: Several[Annotated[int, whole(0, 50_000)]] = (0, 30, 120, 500, 2000, 4000)
    """Arrivals a second."""
    duration: Duration = 80 * MS
    """For how long clients arrive. A light load goes on until 30 have."""
    trials: Trials = 10
    batching: Annotated[bool, switch] = True
    """Off, both servers sign each session by itself."""


class _Stopwatch(Layer):
    """Logs for how long its host was idle, from now until the application's connection is made."""

    def __init__(self, host: Host, log: list[float], application: StreamProtocol) -> None:
        super().__init__(application)
        self._host = host
        self._log = log
        self._start = self._idle()

    def connection_made(self, transport: Transport) -> None:
        self._log.append((self._idle() - self._start) / MS)
        super().connection_made(transport)

    def _idle(self) -> int:
        return self._host.now - self._host.cpu.time_by_operation.total()


def points(parameters: BatchParameters) -> list[Row]:
    if max(parameters.loads) * parameters.duration > _MOST_CLIENTS * SECOND:
        raise InputError(f"a load times the duration must be at most {_MOST_CLIENTS:,} clients")
    found = []
    for load in sorted(parameters.loads):
        setups = _SIGNING if load else ("tcpcrypt", *_SIGNING)
        found += grid(setup=setups, load=[load], trial=range(parameters.trials))
    return found


def measure(parameters: BatchParameters, point: Row, seeds: Seeds) -> list[Row]:
    setup = "signature" if point["setup"] == "batch" and not parameters.batching else point["setup"]
    bed = deploy(SETUPS[setup], PING, parameters.conditions, seeds)
    load = point["load"]
    count = max(load * parameters.duration // SECOND, _LEAST_CLIENTS) if load else 1
    random = seeds.stream("arrivals")
    log: list[Visit] = []
    waits: list[float] = []

    def timed(host: Host) -> Connect:
        connect = bed.prepare(host)
        return lambda application: connect(_Stopwatch(host, waits, application))

    def arrive(calls: list[Process[None]]) -> Process[None]:
        visits = []
        for call in calls:
            visits.append(bed.clock.process(call))
            yield bed.clock.timeout(round(random.expovariate(load) * SECOND) if load else 0)
        yield bed.clock.all_of(visits)

    hosts = [bed.network.add_client() for _ in range(count)]
    calls = [visit_and_close(host, timed(host), PING, TIMEOUT, log) for host in hosts]
    bed.network.settle()
    bed.complete(arrive(calls))
    began = min(visit.start_s for visit in log)
    ends = [visit.start_s + visit.complete_s for visit in log if visit.complete_s]
    median = percentile((visit.first_send_s for visit in log), 50)
    row = {
        "clients": count,
        "failed": count - len(ends),
        # Over the whole run: an overloaded server signs steadily, but answers most at the end.
        "rate": len(ends) / (max(ends) - began) if load and ends else None,
        "signatures": bed.server.counters["tcpcrypt: signatures"],
        "waiting_ms": percentile(waits + [None] * (count - len(waits)), 50),
        "connect_ms": median and median * 1000,
    }
    return [row]


def summary(table: DataFrame) -> DataFrame:
    table = table.astype({"connect_ms": float, "waiting_ms": float, "rate": float})
    groups = table.groupby(["load", "setup"], sort=False)
    found = groups[["failed"]].sum()
    columns = [
        medians(groups, "median rate", lambda rows: rows["rate"].item(), 0, more_is_better=True),
        medians(groups, "median batch size", lambda rows: _sizes(rows).item(), more_is_better=True),
        medians(groups, "median connect ms", lambda rows: rows["connect_ms"].item(), 2),
        medians(groups, "of it, waiting", lambda rows: rows["waiting_ms"].item(), 2),
    ]
    return found.join([*columns]).reset_index()


def _sizes(trials: DataFrame) -> "Series[float]":
    return trials["clients"] / trials["signatures"].where(trials["signatures"] > 0)


def figure(table: DataFrame) -> plot.Figure:
    """Signed one by one, the rate stops at what the server can sign. Batches grow with the load
    instead, and the rate with them. Bars are 95% intervals.
    """
    found = summary(table).query("load > 0")
    loads = found["load"].unique()
    heading = "Certificates over tcpcrypt, with and without batch signing"
    figure, panels = plot.panels(heading, 1, len(_AXES))
    for axes, (column, label) in zip(panels, _AXES.items(), strict=True):
        plot.lines(axes, found, "load", column, "setup", _SIGNING)
        plot.label(axes, "Arrivals a second", label, log="x", ylim=(0, None))
        axes.set_xticks(loads, map(str, loads), rotation=45)
        axes.minorticks_off()
    plot.rule(panels[2], "The slides' batch signing, idle", y=PAPER["batch"])
    plot.failures(panels[0], table["failed"].sum())
    return plot.legend(figure)


def claims(table: DataFrame) -> list[Claim]:
    loads = sorted(set(table["load"]))
    if loads[0] or len(loads) < 3:
        return []
    table = table.astype({"connect_ms": float, "waiting_ms": float, "rate": float})

    def trials(setup: str, load: int) -> DataFrame:
        return table[(table["setup"] == setup) & (table["load"] == load)].set_index("trial")

    signed, plain = trials("batch", 0), trials("tcpcrypt", 0)
    longer = estimate((100 * (signed["connect_ms"] / plain["connect_ms"] - 1)).round(2))
    top = loads[-1]
    rates = [trials("batch", load)["rate"] for load in loads[1:]]
    unbatched = trials("signature", top)["rate"]
    size = estimate(_sizes(trials("batch", top)).round(1), more_is_better=True)
    waits = (each["waiting_ms"].round(2) for each in (signed, plain))
    measured = {
        "% longer to connect to an idle server": longer,
        "further ms for which the client is idle": difference(*waits),
        f"sessions a signature at {top:,} arrivals a second": size,
        "answered a second there": estimate(rates[-1].round(), more_is_better=True),
        "the same without batching": estimate(unbatched.round(), more_is_better=True),
    }
    steps = [*pairwise(rates), (unbatched, rates[-1])]
    grows = (at_least(difference(more, less, more_is_better=True), 1) for less, more in steps)
    holds = every(between(longer, -2, 2), at_least(size, 2), *grows, not table["failed"].any())
    paper = (
        "One signature serves many sessions, so the rate grows with load; and the whole connect "
        "time is within 2% of uncached tcpcrypt's"
    )
    note = "The client's decryption hides the signature only if it is no quicker than the server."
    cause = "The client then checks two signatures: the certificate's and the batch's."
    cause = cause if between(longer, -2, 2) is False else ""
    return [decide("tcpcrypt.batch-signing", "shape", paper, measured, holds, note, cause)]


QUICK = {"loads": "0,500,2000", "duration": "40ms", "trials": 1}
FIGURES = {"batch-signing": figure}
_CLAIM = ["tcpcrypt.batch-signing"]
_FREE_CHECKS = {"verify_speed": 10_000}
_SMALLER = {"loads": "0,500,2000", "duration": "30ms"}
VARIANTS = {
    "no-batches": Control(
        "a signature for each session, even if it is free to check",
        _CLAIM,
        {"batching": "off", **_FREE_CHECKS},
        _SMALLER,
    ),
    "free-checks": Variant("signatures that are free to check", _CLAIM, _FREE_CHECKS, _SMALLER),
}
EXPERIMENT = Experiment(
    BatchParameters, QUICK, points, measure, summary, FIGURES, claims, variants=VARIANTS
)
