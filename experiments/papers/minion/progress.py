"""Figure 2a: the bytes that the application has, over time, at 60 ms, 3 Mbit/s and 3% loss.

Each trial meets the same losses on TCP and on uTCP, so it also shows whether their packets differ.
"""

from hashlib import sha256

from matplotlib.figure import Figure
from pandas import DataFrame
from pydantic import Field

from experiments.harness.claims import Claim, decide
from experiments.harness.experiment import Experiment, Parameters, Row
from experiments.papers.minion.testbed import BROADBAND, LOOKS, MSS, SETTINGS, Source, Testbed, path
from protocols.runtime import MS
from sim import Seeds
from sim.capture import Capture

_RTT_MS = 60


class ProgressParameters(Parameters):
    segments: int = Field(200, ge=1, le=100_000)
    loss_percent: float = Field(3, ge=0, le=20)
    trials: int = Field(10, ge=1, le=1000)


def points(parameters: ProgressParameters) -> list[Row]:
    return [{"trial": n, "stack": stack} for n in range(parameters.trials) for stack in LOOKS]


def measure(parameters: ProgressParameters, point: Row, seeds: Seeds) -> list[Row]:
    testbed, capture = Testbed(seeds, path(_RTT_MS, parameters.loss_percent, BROADBAND)), Capture()
    capture.attach(testbed.network)
    source = Source(testbed.server, MSS, parameters.segments)
    arrived = testbed.transfer(point["stack"], source, SETTINGS[point["stack"]])
    wire = sha256(repr(capture.packets).encode()).hexdigest()[:12]  # times and bytes, both ways
    return [
        {"segment": number, "time_ms": arrived[number] / MS if number in arrived else None}
        | {"packets": len(capture.packets), "wire": f"sha256:{wire}"}
        for number in range(source.count)
    ]


def _holes(table: DataFrame) -> DataFrame:
    """For each segment that later ones passed: how long it held them on TCP, and how many."""
    rows = []
    for _, trial in table.groupby("trial"):
        times = trial.pivot(index="segment", columns="stack", values="time_ms")
        lost = times["utcp"][::-1].cummin()[::-1] < times["utcp"]
        last_before = times["utcp"].mask(lost).ffill()
        for segment in times.index[lost & last_before.notna()]:
            passed = (times.loc[times.index > segment] < times["tcp"][segment]).sum()
            stall = times["tcp"][segment] - last_before[segment]
            rows.append((stall, passed["tcp"], passed["utcp"]))
    return DataFrame(rows, columns=["stall_ms", "tcp", "utcp"])


def summary(table: DataFrame) -> DataFrame:
    found = table.groupby("stack")["time_ms"].agg(["count", "size", "mean"]).reset_index()
    names = {"count": "delivered", "size": "segments", "mean": "mean time of delivery ms"}
    return found.rename(columns=names).round(1)


def claims(table: DataFrame) -> list[Claim]:
    runs = table.groupby(["trial", "stack"])[["wire", "packets"]].first()
    differing = (runs.groupby("trial")["wire"].nunique() > 1).sum()
    identical = decide(
        "minion.wire-identical",
        "exact",
        {"trials whose packets differ": 0},
        {"trials whose packets differ": differing, "packets compared": runs["packets"].sum() / 2},
        not differing,
        "Every byte and time of every packet at the receiver, both ways, through loss.",
    )
    if (holes := _holes(table)).empty:
        return [identical]
    measured = {
        "losses": len(holes),
        "TCP's shortest stall, ms": round(holes["stall_ms"].min(), 1),
        "TCP's median stall, ms": round(holes["stall_ms"].median(), 1),
        "later segments delivered in a stall, TCP, at most": holes["tcp"].max(),
        "later segments delivered in a stall, uTCP, median": holes["utcp"].median(),
    }
    paper = "TCP stalls for an RTT or more after each loss; uTCP goes on"
    note = (
        "A stall runs from the last arrival before a hole until TCP delivers the lost segment. "
        "Stalls may overlap. Losses at the very start and end of a transfer are not counted."
    )
    holds = holes["stall_ms"].min() >= _RTT_MS and holes["tcp"].max() == 0 < holes["utcp"].median()
    return [identical, decide("minion.progress", "shape", paper, measured, holds, note)]


def figure_2a(table: DataFrame) -> Figure:
    figure, first = Figure(figsize=(6, 3.8)), table[table["trial"] == 0]
    axes = figure.subplots()
    for (stack, (label, shade)), width in zip(reversed(LOOKS.items()), (2.2, 1), strict=True):
        times = first.loc[first["stack"] == stack, "time_ms"].dropna().sort_values()
        delivered = [count * MSS / 1000 for count in range(1, len(times) + 1)]
        axes.step(times / 1000, delivered, where="post", c=shade, lw=width, label=label)
    axes.set(xlabel="Time (s)", ylabel="Delivered to the application (kB)")
    axes.set(xlim=(0, None), ylim=(0, None), title="Figure 2a: a bulk transfer, in the first trial")
    axes.legend(loc="upper left")
    axes.grid()
    return figure


EXPERIMENT = Experiment(
    ProgressParameters, {"trials": 3}, points, measure, summary, {"figure-2a": figure_2a}, claims
)
