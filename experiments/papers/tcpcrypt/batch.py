"""The slides' "Signing a batch of session IDs" and "Batch signing does not add additional latency".

New clients arrive at Poisson times, each with a CPU of its own. At a load of 0 there is one client.
"""

from collections.abc import Generator
from statistics import linear_regression
from typing import Annotated, Any

import simpy
from matplotlib.figure import Figure
from pandas import DataFrame
from pydantic import Field

from experiments.harness.claims import Claim, decide
from experiments.harness.experiment import Experiment, Parameters, ProfileName, Row, Several
from experiments.harness.stats import percentile
from experiments.harness.style import FAILURE, INK, PALETTE
from experiments.papers.tcpcrypt.connect import PAPER
from experiments.papers.tcpcrypt.load import PING, TIMEOUT, Bed
from experiments.papers.tcpcrypt.setups import SETUPS
from experiments.workloads.visits import Visit, visit_and_close
from protocols.runtime import MS, SECOND
from sim import Seeds

_SIGNING = {"batch": (PALETTE[3], "v"), "signature": (PALETTE[0], "s")}
_LEAST_CLIENTS = 30
_NO_WAIT = 0.1  # of a signature's time; checking the proof takes less than that


class BatchParameters(Parameters):
    loads: Several[Annotated[int, Field(ge=0, le=50_000)]] = (0, 30, 120, 500, 2000, 4000)
    """Arrivals a second."""
    milliseconds: int = Field(80, ge=1, le=1000)
    """For how long clients arrive. A light load goes on until 30 have."""
    trials: int = Field(10, ge=1, le=100)
    cpu: ProfileName = "tcpcrypt-2010"


def points(parameters: BatchParameters) -> list[Row]:
    return [
        {"setup": name, "load": load, "trial": trial}
        for load in sorted(parameters.loads)
        for name in (_SIGNING if load else ("tcpcrypt", *_SIGNING))
        for trial in range(parameters.trials)
    ]


def measure(parameters: BatchParameters, point: Row, seeds: Seeds) -> list[Row]:
    bed, load = Bed(SETUPS[point["setup"]], parameters.cpu, seeds), point["load"]
    bed.deployment.serve(PING)
    count = max(load * parameters.milliseconds // 1000, _LEAST_CLIENTS) if load else 1
    callers, clock, random = bed.add_clients(count), bed.clock, seeds.stream("arrivals")
    log: list[Visit] = []

    def arrive() -> Generator[simpy.Event, Any, None]:
        visits = []
        for caller in callers:
            visits.append(clock.process(visit_and_close(*caller, PING, TIMEOUT, log)))
            yield clock.timeout(round(random.expovariate(load) * SECOND) if load else 0)
        yield clock.all_of(visits)

    bed.network.settle()
    clock.run(clock.process(arrive()))
    ends = sorted(visit.start_s + visit.complete_s for visit in log if visit.complete_s)
    median = percentile((visit.first_send_s for visit in log), 50)
    signatures = bed.server.counters["tcpcrypt: signatures"]
    signing = bed.server.cpu.time_by_operation["rsa2048.sign"]
    return [
        {
            "clients": count,
            "failed": count - len(ends),
            # Answers come in bursts, so the rate is the slope of their count over time.
            "rate": linear_regression(ends, range(len(ends))).slope if len(set(ends)) > 1 else None,
            "signatures": signatures,
            "signature_ms": signing / signatures / MS if signatures else None,
            "connect_ms": median and median * 1000,
        }
    ]


def summary(table: DataFrame) -> DataFrame:
    groups = table.astype({"connect_ms": float, "rate": float}).groupby(
        ["load", "setup"], sort=False
    )
    sums = groups[["clients", "failed", "signatures"]].sum()
    columns = {
        "a second": groups["rate"].mean().round(),
        "batch size": (sums["clients"] / sums["signatures"].where(sums["signatures"] > 0)).round(1),
        "median connect ms": groups["connect_ms"].median().round(2),
        "failed": sums["failed"],
    }
    return DataFrame(columns).reset_index()


def figure(table: DataFrame) -> Figure:
    found, figure = summary(table), Figure(figsize=(9, 3.2))
    panels = figure.subplots(1, 3)
    labels = (
        "Connections answered a second",
        "Sessions for each signature",
        "Median connect time (ms)",
    )
    columns = ("a second", "batch size", "median connect ms")
    for axes, column, label in zip(panels, columns, labels, strict=True):
        axes.set(xlabel="Arrivals a second", ylabel=label)
        for name, (shade, mark) in _SIGNING.items():
            rows = found[(found["setup"] == name) & (found["load"] > 0)]
            axes.plot(
                rows["load"], rows[column], color=shade, marker=mark, label=SETUPS[name].title
            )
        if loads := [load for load in found["load"].unique() if load]:
            axes.set_xscale("log")
            axes.set_xticks(loads, map(str, loads), rotation=45)
            axes.minorticks_off()
        axes.set_ylim(bottom=0)
        axes.grid()
    panels[2].axhline(PAPER["batch"], color=INK, ls=":", label="The slides' batch signing, idle")
    if failed := found["failed"].sum():
        panels[0].set_title(f"{failed} failed", color=FAILURE)
    figure.legend(*panels[2].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.suptitle("Certificates over tcpcrypt, with and without batch signing")
    return figure


def claims(table: DataFrame) -> list[Claim]:
    found = summary(table)
    batch, single = (found[found["setup"] == name].set_index("load") for name in _SIGNING)
    if 0 not in batch.index or len(batch) < 3:
        return []
    bare = found[found["setup"] == "tcpcrypt"]["median connect ms"].iloc[0]
    wait, signature = batch["median connect ms"][0] - bare, table["signature_ms"].median()
    rates, sizes, top = batch["a second"].drop(0), batch["batch size"], batch.index.max()
    measured = {
        "added at an idle server, ms": round(wait, 2),
        "one signature, ms": signature,
        f"sessions a signature at {top:,} arrivals a second": sizes[top],
        "answered a second there": rates[top],
        "the same without batching": single["a second"][top],
    }
    holds = (
        wait < _NO_WAIT * signature
        and bool((rates.diff().dropna() > 0).all() and sizes.is_monotonic_increasing)
        and sizes[top] > 1
        and rates[top] > single["a second"][top]
        and not found["failed"].any()
    )
    paper = "One signature serves many sessions: the rate grows with load, and idle adds no wait"
    note = "What an idle server's client loses is its own time to check the certificate and proof."
    return [decide("tcpcrypt.batch-signing", "shape", paper, measured, holds, note)]


EXPERIMENT = Experiment(
    BatchParameters,
    {"loads": (0, 120, 500, 2000), "trials": 1},
    points,
    measure,
    summary,
    {"batch-signing": figure},
    claims,
)
