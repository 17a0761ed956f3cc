"""Figures 10 and 11 (§8.2): a call against four downloads, its latency and its bursts of loss.

The table holds counts: of frames by latency, and of bursts by length for each jitter buffer. The
setup `preset` is judged. The others sweep the queue, which the paper does not give, on two kernels.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, takewhile
from math import inf, nan
from typing import Annotated

from pandas import DataFrame, Series

from experiments import plotting as plot
from experiments.config.keys import Controller, Delay, Duration, Moment, Queue, Several, Trials
from experiments.config.readers import whole
from experiments.experiment import (
    Claim,
    Control,
    Estimate,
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
    today,
)
from experiments.experiment.groups import each_trial
from experiments.experiment.stats import LEAST_FOR_INTERVAL
from experiments.papers.minion.calls import (
    CARRIERS,
    JITTER_BUFFERS_MS,
    VOICE,
    Carrier,
    call,
    choose,
    look,
)
from experiments.papers.minion.judging import counting_buffers, dummynet_queue, rounded
from experiments.papers.minion.testbed import MinionParameters
from experiments.workloads.messages import Arrivals
from experiments.workloads.voice import FRAME_TIME, bursts
from protocols.runtime import MS, SECOND
from sim import Seeds

_COMPETITORS = 4
_KERNELS = {"2.6.34": "Linux 2.6.34", "today": "Today's Linux"}
_LATENCY = "latency ms"
_BURST = "burst at 200"
_DRAWN_MS = 600
_BEYOND = 99_999  # the top of the bin for all that is past the others
_SOON = "% within 150 ms"
_IN_TIME = "% within 200 ms"
_LOST = "% never came"
_SHORT = "% of bursts 3 or fewer"
_LONG = "% of bursts over 10"
_SHARES = {
    _SOON: (_LATENCY, 0, 150),
    _IN_TIME: (_LATENCY, 0, 200),
    _LOST: (_LATENCY, inf, inf),
    _SHORT: (_BURST, 1, 3),
    _LONG: (_BURST, 11, inf),
}
_LEAD = "uCOBS's lead over TCP, points"
_LEAST_LEAD = 8
_LATENCY_CLAIM, _BURSTS_CLAIM = _CLAIMS = "minion.voice-latency", "minion.voice-bursts"
# For each claim: the carrier, the summary's column, the paper's value and the tolerance in points.
_PAPER = {
    _LATENCY_CLAIM: (("ucobs", _IN_TIME, 95, 10), ("tcp", _IN_TIME, 80, 10), ("udp", _LOST, 4, 3)),
    _BURSTS_CLAIM: (("ucobs", _SHORT, 80, 15), ("tcp", _LONG, 40, 15)),
}
_CAUSES = {
    _BURSTS_CLAIM: "The cause is unknown. A burst on TCP lasts until the loss is repaired, so it"
    " grows with the queue, which the paper does not give: the summary has each that was tried."
}


class VoiceParameters(MinionParameters):
    carriers: Several[Carrier] = tuple(CARRIERS)
    warm_up: Moment = 0
    """The paper has none. The windows of the call and the downloads take some 20 s to even out."""
    duration: Duration = 60 * SECOND
    """The paper gives no length."""
    cc: Controller = "cubic"
    jitter: Delay | None = None
    trials: Trials = 30
    queues: Several[Queue] = (10, 20, 30, 40, 50)
    """Of the sweep."""
    sweep_trials: Annotated[int, whole(0, 1000)] = 10


def points(parameters: VoiceParameters) -> list[Row]:
    judged = grid(setup=["preset"], carrier=parameters.carriers, trial=range(parameters.trials))
    swept = range(parameters.sweep_trials if "ucobs" in parameters.carriers else 0)
    return judged + grid(setup=["sweep"], kernel=_KERNELS, queue=parameters.queues, trial=swept)


def measure(parameters: VoiceParameters, point: Row, seeds: Seeds) -> list[Row]:
    """A value is the top of its bin."""
    if point["setup"] == "sweep":
        return _sweep(parameters.at(kernel=point["kernel"], queue=point["queue"]), seeds)
    delays = _counted(parameters, _call(parameters, point["carrier"], seeds))
    rows = _bins(_LATENCY, delays, range(10, _DRAWN_MS + 1, 10))
    for size in JITTER_BUFFERS_MS:
        rows += _bins(f"burst at {size}", bursts([delay <= size for delay in delays]), range(1, 51))
    return rows


def _sweep(parameters: VoiceParameters, seeds: Seeds) -> list[Row]:
    """One call serves for both carriers, in only the bins that the summary tells apart."""
    frames = _call(parameters, "ucobs", seeds)
    rows = []
    for carrier, arrivals in {"ucobs": frames, "tcp": in_order(frames)}.items():
        delays = _counted(parameters, arrivals)
        counts = _bins(_LATENCY, delays, JITTER_BUFFERS_MS)
        counts += _bins(_BURST, bursts([delay <= 200 for delay in delays]), (3, 10))
        rows += [{"carrier": carrier} | row for row in counts]
    return rows


def in_order(frames: Arrivals) -> Arrivals:
    """As TCP delivers the same packets: each frame once all before it have come."""
    whole = takewhile(frames.arrived.__contains__, range(frames.count))
    return replace(
        frames, arrived=dict(enumerate(accumulate((frames.arrived[n] for n in whole), max)))
    )


def _call(parameters: VoiceParameters, carrier: str, seeds: Seeds) -> Arrivals:
    bed = parameters.testbed(VOICE, seeds)
    duration = parameters.warm_up + parameters.duration
    return call(bed, choose(parameters, bed, carrier), duration, [0] * _COMPETITORS)


def _counted(parameters: VoiceParameters, frames: Arrivals) -> list[float]:
    """The latencies after the warm-up, in ms."""
    return [delay / MS for delay in frames.delays[parameters.warm_up // FRAME_TIME :]]


def _bins(name: str, values: Iterable[float], tops: Sequence[int]) -> list[Row]:
    ends = [*tops, _BEYOND, inf]
    counts = Counter(ends[bisect_left(ends, value)] for value in values)
    return [{"measure": name, "value": top, "count": counts[top]} for top in sorted(counts)]


def _counts(rows: DataFrame, name: str) -> "Series[int]":
    return rows[rows["measure"] == name].groupby("value")["count"].sum()


def _percent(column: str, trial: DataFrame) -> float:
    name, least, most = _SHARES[column]
    counts = _counts(trial, name)
    return float(100 * counts.loc[least:most].sum() / counts.sum()) if len(counts) else nan


def _trials(rows: DataFrame, carrier: str, column: str) -> list[float | None]:
    return each_trial(rows[rows["carrier"] == carrier], partial(_percent, column))


def _lead(rows: DataFrame, column: str) -> Estimate:
    return difference(_trials(rows, "ucobs", column), _trials(rows, "tcp", column))


def summary(table: DataFrame) -> DataFrame:
    """Medians of the trials. Bursts are those of the 200 ms jitter buffer."""
    keys = [key for key in ("setup", "kernel", "queue") if key in table]
    found = []
    for setup, rows in table.groupby(keys, sort=False, dropna=False):
        for carrier in (carriers := rows["carrier"].unique()):
            row: Row = dict(zip(keys, setup, strict=True), carrier=carrier)
            for column in _SHARES:
                row |= estimate(_trials(rows, carrier, column)).columns(column, 1)
            if carrier == "ucobs" and "tcp" in carriers:
                row |= _lead(rows, _IN_TIME).columns(_LEAD, 1)
            found.append(row)
    return DataFrame(found)


def _draw_cdfs(axes: plot.Axes, table: DataFrame, name: str, most: int) -> None:
    for carrier, rows in table[table["setup"] == "preset"].groupby("carrier", sort=False):
        if len(counts := _counts(rows, name)):
            shares = (counts.cumsum() / counts.sum()).loc[:most]
            steps = [0, *shares.index, most], [0, *shares, max(shares, default=0)]
            axes.step(*steps, where="post", **look(str(carrier)).style)
    axes.set(xlim=(0, most), ylim=(0, 1.02))


def _mark_paper(axes: plot.Axes, **marks: tuple[float, float]) -> None:
    for carrier, place in marks.items():
        name, colour, *_ = look(carrier)
        axes.plot(*place, "o", mfc=colour, mec=plot.INK, label=f"The paper's {name}")


def latency(table: DataFrame) -> plot.Figure:
    """A curve further left has more frames in time. UDP never waits, while TCP holds frames
    back behind each loss. All trials are pooled, and circles are the paper's values.
    """
    figure, axes = plot.panel("A call against four downloads: 3 Mbit/s, 60 ms (Minion, Figure 10)")
    _draw_cdfs(axes, table, _LATENCY, _DRAWN_MS)
    _mark_paper(axes, ucobs=(200, 0.95), tcp=(200, 0.8), udp=(590, 0.96))
    plot.label(axes, "One-way latency (ms)", "Fraction of frames spoken (CDF)")
    return plot.legend(figure, 3)


def burst_lengths(table: DataFrame) -> plot.Figure:
    """A curve further left has shorter gaps in the speech. TCP turns one lost packet into a run of
    missed frames. All trials are pooled, and circles are the paper's values.
    """
    title = "Bursts of loss, as the codec sees them (Minion, Figure 11)"
    figure, panels = plot.panels(title, columns=2, sharey=True)
    for axes, size in zip(panels, JITTER_BUFFERS_MS, strict=True):
        _draw_cdfs(axes, table, f"burst at {size}", 50)
        plot.label(axes, "Length of a burst of missed frames", title=f"{size} ms jitter buffer")
    panels[0].set_ylabel("Fraction of bursts (CDF)")
    _mark_paper(panels[-1], ucobs=(3, 0.8), tcp=(10, 0.6))
    return plot.legend(figure, 5)


def queues(table: DataFrame) -> plot.Figure | None:
    """uCOBS gains the space between its curve and TCP's. That closes where a full queue alone makes
    a frame late. Points are medians of the trials.
    """
    if "queue" not in table:
        return None
    found = summary(table[table["setup"] == "sweep"])
    title = "The call on two kernels, over the sizes of queue that the paper leaves open"
    figure, panels = plot.panels(title, 2, 2, sharex=True, sharey=True)
    looks = {carrier: look(carrier)._replace(marker=".") for carrier in found["carrier"].unique()}
    for line, column in zip(panels, (_IN_TIME, _SOON), strict=True):
        for axes, (kernel, name) in zip(line, _KERNELS.items(), strict=True):
            plot.lines(axes, found[found["kernel"] == kernel], "queue", column, "carrier", looks)
            plot.label(axes, "Queue (packets)", f"Frames, {column}", title=name, ylim=(0, 102))
            axes.label_outer()
    return plot.legend(figure, 3)


def claims(table: DataFrame) -> list[Claim]:
    rows = table[table["setup"] == "preset"]
    judged = []
    for name, values in _PAPER.items():
        if not {carrier for carrier, *_ in values} <= set(rows["carrier"]):
            continue
        paper = {}
        ours = {}
        gaps = []
        tests = []
        for carrier, column, value, tolerance in values:
            label = f"{CARRIERS[carrier]}, {column}"
            share = estimate(_trials(rows, carrier, column))
            paper[label] = float(value)
            ours[label] = rounded(share, 1)
            gaps.append(f"{CARRIERS[carrier]} {share.value - value:+.1f} (tolerance {tolerance})")
            tests.append(between(share, value - tolerance, value + tolerance))
        note = f"Medians of the calls. Points from the paper's: {', '.join(gaps)}."
        if name == _LATENCY_CLAIM:
            ours[_LEAD] = rounded(lead := _lead(rows, _IN_TIME), 1)
            tests.append(at_least(lead, _LEAST_LEAD))
            note += (
                f" uCOBS must also lead TCP by {_LEAST_LEAD}. The call's length, the queue and the"
                " sender are our choices."
            )
        judged.append(
            decide(name, "predicted", paper, ours, every(*tests), note, _CAUSES.get(name, ""))
        )
    return judged


_SMALLER = {"trials": 10, "sweep_trials": 0}
_LEAST = _SMALLER | {"trials": LEAST_FOR_INTERVAL}
_SETTLED = {"warm_up": "30s", "duration": "30s"}
VARIANTS = {
    "ordered": Control(
        "plain TCP in place of uTCP, even in the second half minute",
        _CLAIMS,
        {"utcp": "off"},
        _LEAST | _SETTLED,
    ),
    "today": today(*_CLAIMS, **_SMALLER),
    "queue-50": dummynet_queue(*_CLAIMS, **_LEAST),
    "prototype": counting_buffers(_LATENCY_CLAIM, **_LEAST),
    "warm-up": Variant(
        "only the second half minute counted",
        [_LATENCY_CLAIM],
        _SETTLED,
        _SMALLER | {"trials": 20},
        "So the cause is the start, when frames wait for the call's window to grow.",
    ),
}
QUICK = {"warm_up": "0s", "duration": "5s", "trials": 1, "sweep_trials": 0}
FIGURES = {"figure-10": latency, "figure-11": burst_lengths, "queues": queues}
EXPERIMENT = Experiment(
    VoiceParameters, QUICK, points, measure, summary, FIGURES, claims, variants=VARIANTS
)
