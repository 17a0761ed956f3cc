"""Figure 2a: the bytes that the application has, over time, at 60 ms, 3 Mbit/s and 3% loss.

Each trial meets the same losses on TCP and on uTCP, so it also shows whether their packets differ.
"""

from hashlib import sha256

import numpy as np
from pandas import DataFrame, Series

from experiments import plotting as plot
from experiments.config.keys import Share, Trials
from experiments.experiment import (
    Claim,
    Estimate,
    Experiment,
    Row,
    at_most,
    decide,
    estimate,
    every,
    grid,
    today,
)
from experiments.experiment.groups import each_trial, medians
from experiments.papers.minion.judging import rounded, without_utcp
from experiments.papers.minion.testbed import (
    BROADBAND,
    LOOKS,
    MSS,
    MinionParameters,
    path,
    transfer,
)
from experiments.workloads import Messages
from experiments.workloads.messages import Count, number_of
from protocols.ip.wire import Packet
from protocols.runtime import MS
from protocols.tcp.wire import Segment
from sim import Seeds
from sim.capture import Capture

_RTT_MS = 60
_CLAIM = "minion.progress"


class ProgressParameters(MinionParameters):
    segments: Count = 200
    loss: Share = 0.03
    trials: Trials = 30


def points(parameters: ProgressParameters) -> list[Row]:
    return grid(trial=range(parameters.trials), stack=LOOKS)


def measure(parameters: ProgressParameters, point: Row, seeds: Seeds) -> list[Row]:
    bed = parameters.testbed(path(_RTT_MS * MS, parameters.loss, BROADBAND), seeds)
    capture = bed.capture()
    messages = Messages(interval=0, size=MSS, count=parameters.segments)
    arrived = transfer(bed, parameters.stack(bed, point["stack"]), messages).arrived
    wire = sha256(repr(capture.packets).encode()).hexdigest()[:12]  # times and bytes, both ways
    passed = _passed(capture)
    times = {number: round(time / MS, 1) for number, time in arrived.items()}
    first, *others = (
        {"segment": number, "time_ms": times.get(number), "lost": number in passed}
        for number in range(messages.count)
    )
    return [first | {"packets": len(capture.packets), "wire": f"sha256:{wire}"}, *others]


def _passed(capture: Capture) -> set[int]:
    """The segments that first reached the receiver after a later one. Only loss reorders here."""
    passed = set()
    seen = set()
    highest = 0
    for packet in capture.packets:
        if not packet.up and (data := Segment.decode(Packet.decode(packet.data).payload).payload):
            number = number_of(data)
            if number < highest and number not in seen:
                passed.add(number)
            seen.add(number)
            highest = max(highest, number)
    return passed


def _stalls(table: DataFrame) -> DataFrame:
    """The flat parts of TCP's curve that losses begin, and what uTCP's curve does meanwhile."""
    rows = []
    for number, trial in table.dropna(subset="time_ms").groupby("trial"):
        tcp, utcp = (trial[trial["stack"] == name].set_index("segment") for name in LOOKS)
        times = tcp["time_ms"]
        lost = tcp["lost"]
        for segment in tcp.index[lost & (tcp.index > 0)]:
            start, end = times[segment - 1], times[segment]
            if lost[segment - 1] or start == times.get(segment - 2):
                continue  # TCP was already stalled: the segment before did not come in its turn
            during = utcp["time_ms"][utcp["time_ms"].between(start, end, "neither")]
            pause = Series([start, *sorted(during), end]).diff().max()
            rows.append((number, end - start, pause, len(during)))
    return DataFrame(rows, columns=["trial", "stall_ms", "pause_ms", "delivered"])


def summary(table: DataFrame) -> DataFrame:
    groups = table.groupby("stack")
    found = groups["time_ms"].agg(delivered="count", segments="size")
    times = medians(groups, "a trial's mean delivery ms", lambda rows: rows["time_ms"].mean())
    return DataFrame(found).join(times).reset_index()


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
    if (stalls := _stalls(table)).empty:
        return [identical]

    def median(column: str) -> Estimate:
        return estimate(each_trial(stalls, lambda trial: trial[column].median()))

    shortest = float(stalls["stall_ms"].min())
    pause = median("pause_ms")
    measured = {
        "losses": table.loc[table["stack"] == "tcp", "lost"].sum(),
        "stalls": len(stalls),
        "TCP's shortest stall, ms": round(shortest, 1),
        "TCP's stall, ms": rounded(median("stall_ms"), 1),
        "uTCP's longest pause in a stall, ms": rounded(pause, 1),
        "segments that uTCP delivers in a stall": median("delivered"),
    }
    paper = "TCP stalls for an RTT or more after each loss; uTCP goes on"
    note = (
        "A stall is a flat part of TCP's curve that a loss begins. Each must last an RTT, and "
        "uTCP's longest pause in it must be shorter than an RTT, at a trial's median. A loss during"
        " a stall begins none, nor does one of the first segment or the last."
    )
    holds = every(shortest >= _RTT_MS, at_most(pause, _RTT_MS))
    return [identical, decide(_CLAIM, "shape", paper, measured, holds, note)]


def figure_2a(table: DataFrame) -> plot.Figure:
    """Each flat stretch is a loss, during which TCP delivers nothing. uTCP goes on delivering what
    has arrived.
    """
    figure, axes = plot.panel("Figure 2a: a bulk transfer, in the first trial")
    first = table[table["trial"] == 0]
    for (name, look), width in zip(reversed(LOOKS.items()), (2.2, 1), strict=True):
        times = first.loc[first["stack"] == name, "time_ms"].dropna().sort_values()
        delivered = np.arange(1, len(times) + 1) * MSS / 1000
        axes.step(times / 1000, delivered, where="post", lw=width, **look.style)
    plot.label(axes, "Time (s)", "Delivered to the application (kB)", xlim=0, ylim=0)
    return plot.legend(figure)


VARIANTS = {
    "ordered": without_utcp(_CLAIM, segments=100, trials=10),
    "today": today(_CLAIM, trials=10),
}
QUICK = {"trials": 10}
FIGURES = {"figure-2a": figure_2a}
EXPERIMENT = Experiment(
    ProgressParameters, QUICK, points, measure, summary, FIGURES, claims, variants=VARIANTS
)
