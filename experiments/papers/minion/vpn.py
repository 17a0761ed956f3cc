"""Figure 13 (§8.3): a download through a VPN, against uploads in the same tunnel.

The download's ACKs share 0.5 Mbit/s with the uploads' data. Every flow starts at a random time in
the first second, and throughput is counted at the applications. The uploads' queue makes a round
trip last seconds, so the flows settle slowly: the table has every 10 s, the warm-up included.
"""

from typing import Annotated

from pandas import DataFrame, concat

from experiments import plotting as plot
from experiments.config.keys import Duration, Moment, Several, Trials
from experiments.config.readers import one_of, whole
from experiments.experiment import (
    Claim,
    Estimate,
    Experiment,
    Row,
    at_least,
    decide,
    estimate,
    every,
    today,
)
from experiments.experiment.groups import medians
from experiments.papers.minion.judging import (
    counting_buffers,
    dummynet_queue,
    greatest,
    least,
    rounded,
    without_utcp,
)
from experiments.papers.minion.testbed import TESTBED, MinionParameters, in_steps, tcp
from experiments.papers.minion.tunnel import QUEUE, tunnel
from experiments.workloads.flows import Counting, tcp_flow
from protocols.runtime import SECOND
from sim import Seeds

_TUNNELS = {
    "ucobs-priority": plot.Look.of("ucobs", "uCOBS tunnel, ACKs first"),
    "ucobs": plot.Look.of("ucobs", "uCOBS tunnel, no priority", ":"),
    "tcp": plot.Look.of("tcp", "TCP tunnel"),
}
_CLAIM = "minion.vpn"
_DOWNLOAD = "download Mbit/s"
_PORT = 8000
_STEP = 10  # seconds to a row


class VpnParameters(MinionParameters):
    tunnels: Several[Annotated[str, one_of(_TUNNELS)]] = ("ucobs-priority", "tcp")
    uploads: Several[Annotated[int, whole(0, 100)]] = (0, 1, 2, 3, 4, 5)
    warm_up: Annotated[Moment, in_steps(_STEP * SECOND)] = 30 * SECOND
    duration: Annotated[Duration, in_steps(_STEP * SECOND)] = 30 * SECOND
    """The paper gives no length."""
    tunnel_queue: Annotated[int, whole(1, 10_000)] = QUEUE
    """Packets, at each end."""
    trials: Trials = 10
    """For each number of uploads but none."""


def points(parameters: VpnParameters) -> list[Row]:
    return [
        {"tunnel": name, "uploads": uploads, "trial": trial}
        for name in parameters.tunnels
        for uploads in parameters.uploads
        for trial in range(parameters.trials if uploads else 1)
    ]


def measure(parameters: VpnParameters, point: Row, seeds: Seeds) -> list[Row]:
    carrier, _, priority = point["tunnel"].partition("-")
    bed = parameters.testbed(TESTBED.at(preset="minion-vpn"), seeds)
    ends = tunnel(bed, parameters.protocol(bed, carrier), bool(priority), parameters.tunnel_queue)
    client, server = (end.inner for end in ends)
    sinks = [Counting() for _ in range(1 + point["uploads"])]  # the download's comes first

    def start(flow: int) -> None:
        sender, receiver = (client, server) if flow else (server, client)
        sinks[flow] = tcp_flow(sender, receiver, _PORT + flow, tcp(bed))

    bed.wait(SECOND)  # the tunnel opens
    rng = seeds.stream("flows")
    for flow in range(len(sinks)):
        bed.clock.call_at(bed.clock.now + rng.randrange(SECOND), start, flow)
    rows = []
    for time in range(0, (parameters.warm_up + parameters.duration) // SECOND, _STEP):
        before = [sink.received for sink in sinks]
        bed.wait(_STEP * SECOND)
        down, *ups = ((s.received - b) * 8e-6 / _STEP for s, b in zip(sinks, before, strict=True))
        rates = {"download_mbit": round(down, 4), "uploads_mbit": round(sum(ups), 4)}
        rows.append({"time_s": time, "counted": time * SECOND >= parameters.warm_up} | rates)
    return rows


def _trials(table: DataFrame) -> DataFrame:
    """Each trial's mean rates after the warm-up."""
    trials = table[table["counted"]].groupby(["uploads", "tunnel", "trial"], as_index=False)
    return trials[["download_mbit", "uploads_mbit"]].mean()


def _gain(trials: DataFrame) -> Estimate:
    """Of the download, over the TCP tunnel's with the same seed."""
    rates = trials.groupby(["trial", "tunnel"])["download_mbit"].mean().unstack()
    return estimate(rates["ucobs-priority"] / rates["tcp"], more_is_better=True)


def summary(table: DataFrame) -> DataFrame:
    """Medians of the trials."""
    groups = _trials(table).groupby(["uploads", "tunnel"])
    found = [
        medians(groups, _DOWNLOAD, lambda rows: rows["download_mbit"].item(), 2),
        medians(groups, "all uploads Mbit/s", lambda rows: rows["uploads_mbit"].item(), 2),
    ]
    return concat([groups.size().rename("trials"), *found], axis=1).reset_index()


def throughput(table: DataFrame) -> plot.Figure:
    """Uploads delay the download's ACKs in the tunnel, and priority for ACKs wins some of the loss
    back. The dashed line is the paper's best gain. Points are medians of the trials.
    """
    title = "A download through a VPN: 3 Mbit/s down, 0.5 up (Minion, Figure 13)"
    figure, axes = plot.panel(title)
    found = summary(table)
    plot.lines(axes, found, "uploads", _DOWNLOAD, "tunnel", _TUNNELS)
    if len(plain := found.query("tunnel == 'tcp' and uploads > 0")):
        twice = plot.Look("Twice the TCP tunnel: the paper's best gain", plot.INK, line="--")
        axes.plot(plain["uploads"], 2 * plain[_DOWNLOAD], lw=0.8, **twice.style)
    plot.label(axes, "Uploads in the tunnel", "Download (Mbit/s)", ylim=(0, 3))
    axes.set_xticks(table["uploads"].unique())
    return plot.legend(figure, 2)


def settling(table: DataFrame) -> plot.Figure:
    """The TCP tunnel's download is slow to gather speed, so a short one would gain more."""
    figure, axes = plot.panel("How the download settles, over all the trials with uploads")
    busy = table[table["uploads"] >= min(table["uploads"].max(), 1)]
    rates = busy.groupby(["tunnel", busy["time_s"] + _STEP / 2])["download_mbit"].mean()
    plot.lines(axes, rates.reset_index(), "time_s", "download_mbit", "tunnel", _TUNNELS)
    axes.axvspan(0, table[table["counted"]]["time_s"].min(), fc=plot.FAINT, label="Warm-up")
    plot.label(axes, "Time (s)", f"Download (Mbit/s): mean of {_STEP} s", ylim=(0, 3))
    return plot.legend(figure, 2)


def claims(table: DataFrame) -> list[Claim]:
    """Up to double means ahead at every number of uploads, and twice as fast at one of them."""
    busy = _trials(table[table["uploads"] > 0])
    if not {"ucobs-priority", "tcp"} <= set(busy["tunnel"]):
        return []
    gains = {f"gain with {count} uploading": _gain(rows) for count, rows in busy.groupby("uploads")}
    holds = every(at_least(least(gains.values()), 1), at_least(greatest(gains.values()), 2))
    gains["gain over all"] = _gain(busy)
    note = (
        "Medians of the trials, after the warm-up. It holds if uCOBS is ahead at every number of"
        " uploads, and at best twice as fast. By default the variants have three uploads only."
    )
    paper = "uCOBS with priority for ACKs up to doubles a download"
    measured = {label: rounded(gain, 2) for label, gain in gains.items()}
    return [decide(_CLAIM, "shape", paper, measured, holds, note)]


VARIANTS = {
    "ordered": without_utcp(_CLAIM, uploads=3),
    "today": today(_CLAIM, uploads=3),
    "queue-50": dummynet_queue(_CLAIM, uploads=3),
    "prototype": counting_buffers(_CLAIM, uploads=3),
}
QUICK = {"uploads": "3", "warm_up": "10s", "duration": "10s", "trials": 1}
FIGURES = {"figure-13": throughput, "settling": settling}
EXPERIMENT = Experiment(
    VpnParameters, QUICK, points, measure, summary, FIGURES, claims, variants=VARIANTS
)
