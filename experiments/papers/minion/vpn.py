"""Figure 13 (§8.3): a download through a VPN, against uploads in the same tunnel.

The download's ACKs share 0.5 Mbit/s with the uploads' data. Every flow starts at a random time in
the first second, and throughput is counted at the applications, after a warm-up.
"""

from typing import Annotated, Literal

from matplotlib.figure import Figure
from pandas import DataFrame
from pydantic import Field

from experiments.harness.claims import Claim, decide
from experiments.harness.experiment import Experiment, Parameters, Row, Several
from experiments.harness.style import INK, marker
from experiments.papers.minion.voice_testbed import COLOURS, SETTINGS, network
from experiments.workloads.bulk import Counting, tcp_flow
from experiments.workloads.voice import Carrier
from experiments.workloads.vpn import QUEUE, tunnel
from netmodels.presets import PATHS
from protocols.runtime import SECOND
from sim import Seeds

Tunnel = Literal["ucobs-priority", "ucobs", "tcp"]
_TUNNELS: dict[str, tuple[Carrier, bool, str]] = {
    "ucobs-priority": ("ucobs", True, "uCOBS tunnel, ACKs first"),
    "ucobs": ("ucobs", False, "uCOBS tunnel, no priority"),
    "tcp": ("tcp", False, "TCP tunnel"),
}
_PORT = 8000


class VpnParameters(Parameters):
    tunnels: Several[Tunnel] = ("ucobs-priority", "tcp")
    uploads: Several[Annotated[int, Field(ge=0, le=100)]] = (0, 1, 2, 3, 4, 5)
    warm_up_seconds: int = Field(10, ge=1, le=600)
    seconds: int = Field(15, ge=1, le=3600)
    """The paper gives no length."""
    queue: int = Field(QUEUE, ge=1, le=10_000)
    """Packets, at each end of the tunnel."""
    trials: int = Field(10, ge=1, le=1000)
    """For each number of uploads but none."""


def points(parameters: VpnParameters) -> list[Row]:
    return [
        {"tunnel": name, "uploads": uploads, "trial": trial}
        for name in parameters.tunnels
        for uploads in parameters.uploads
        for trial in range(parameters.trials if uploads else 1)
    ]


def measure(parameters: VpnParameters, point: Row, seeds: Seeds) -> list[Row]:
    net, (carrier, ack_priority, _) = (
        network(PATHS["minion-vpn"][0], seeds),
        _TUNNELS[point["tunnel"]],
    )
    client, server = (
        end.inner for end in tunnel(net, carrier, ack_priority, SETTINGS, parameters.queue)
    )
    sinks: dict[int, Counting] = {}

    def start(flow: int) -> None:
        sender, receiver = (client, server) if flow else (server, client)
        sinks[flow] = tcp_flow(sender, receiver, _PORT + flow, SETTINGS)

    def run(seconds: int) -> list[int]:
        net.clock.run(net.clock.now + seconds * SECOND)
        return [sinks[flow].received for flow in sorted(sinks)]

    run(1)  # the tunnel opens
    random = seeds.stream("flows")
    for flow in range(1 + point["uploads"]):
        net.clock.call_at(net.clock.now + random.randrange(SECOND), start, flow)
    before, after = run(parameters.warm_up_seconds), run(parameters.seconds)
    down, *ups = ((b - a) * 8e-6 / parameters.seconds for a, b in zip(before, after, strict=True))
    return [{"download_mbit": round(down, 4), "uploads_mbit": round(sum(ups), 4)}]


def summary(table: DataFrame) -> DataFrame:
    columns = {
        "trials": ("trial", "size"),
        "download Mbit/s": ("download_mbit", "mean"),
        "least": ("download_mbit", "min"),
        "most": ("download_mbit", "max"),
        "all uploads Mbit/s": ("uploads_mbit", "mean"),
    }
    return table.groupby(["uploads", "tunnel"]).agg(**columns).round(2).reset_index()


def throughput(table: DataFrame) -> Figure:
    figure = Figure(figsize=(6, 3.8))
    axes = figure.subplots()
    for name, rows in summary(table).groupby("tunnel", sort=False):
        carrier, ack_priority, label = _TUNNELS[str(name)]
        shade, x, mean = COLOURS[carrier], rows["uploads"], rows["download Mbit/s"]
        line = ":" if carrier == "ucobs" and not ack_priority else "-"
        axes.plot(x, mean, line + marker(carrier), c=shade, ms=5, label=label)
        axes.fill_between(x, rows["least"], rows["most"], color=shade, alpha=0.15, lw=0)
        if carrier == "tcp":
            label = "Twice the TCP tunnel: the paper's best gain"
            axes.plot(x[x > 0], 2 * mean[x > 0], "--", c=INK, lw=0.8, label=label)
    axes.set(xlabel="Uploads in the tunnel", xticks=table["uploads"].unique(), ylim=(0, 3))
    axes.set(ylabel="Download (Mbit/s): mean and range")
    axes.grid()
    figure.legend(loc="outside lower center", ncols=2)
    figure.suptitle("A download through a VPN: 3 Mbit/s down, 0.5 up (Minion, Figure 13)")
    return figure


def claims(table: DataFrame) -> list[Claim]:
    busy = table[table["uploads"] > 0]
    if not {"ucobs-priority", "tcp"} <= set(busy["tunnel"]):
        return []
    means = busy.pivot_table("download_mbit", "uploads", "tunnel")
    gains = means["ucobs-priority"] / means["tcp"]
    measured = {f"gain with {count} uploading": round(gain, 2) for count, gain in gains.items()}
    holds = gains.min(skipna=False) > 1 and gains.max() >= 2
    note = (
        f"The gain is from {gains.min():.2f} to {gains.max():.2f}. It holds if uCOBS is ahead at"
        " every number of uploads, and at best twice as fast."
    )
    paper = "uCOBS with priority for ACKs up to doubles a download"
    return [decide("minion.vpn", "shape", paper, measured, holds, note)]


QUICK = {"uploads": (5,), "trials": 1}
EXPERIMENT = Experiment(
    VpnParameters, QUICK, points, measure, summary, {"figure-13": throughput}, claims
)
