"""Head-of-line blocking: how many messages does one lost packet delay?

A client sends a message at fixed intervals, each on one of several streams drawn at random, over
a connection that is already open. A message's delay runs from the application's send, so it counts
any wait for the congestion window and every retransmission.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas import DataFrame
from pydantic import Field, model_validator

from experiments.contenders import Options
from experiments.harness import style
from experiments.harness.experiment import CpuProfile, Experiment, Parameters, Row, Several
from experiments.harness.stats import LEAST_TRIALS, percentile
from experiments.studies.carriers import MULTISTREAM, Carrier, join
from experiments.workloads.messages import Paced, Sink
from netmodels.loss import RandomLoss
from netmodels.path import Path
from protocols.runtime import MS, SECOND
from sim import Network, Profile, Seeds

_DRAIN = 60 * SECOND
_MOST_BYTES = 10**8
_TITLES = {
    "tcp": "TCP", "tls13": "TLS 1.3", "minimalt": "MinimaLT connections", "mstcp": "msTCP",
    "quic": "QUIC streams", "ucobs": "uCOBS", "utls": "uTLS",
}  # fmt: skip
_CASE = ["carrier", "loss_percent", "streams"]
Percent = Annotated[float, Field(ge=0, le=50)]
Streams = Annotated[int, Field(ge=1, le=100)]


class HeadOfLineParameters(Parameters):
    carriers: Several[Carrier] = get_args(Carrier)
    loss_percent: Percent = 2
    """Each way, of every packet."""
    streams: Streams = 8
    other_losses: Several[Percent] = (0.5, 1, 5)
    """Each is run with `streams`."""
    other_streams: Several[Streams] = (1, 2, 4, 32)
    """Each is run with `loss_percent`, on the carriers that have streams."""
    rtt_ms: int = Field(100, ge=1, le=2000)
    rate_mbit: float = Field(100, ge=0.1, le=100_000)
    message_bytes: int = Field(200, ge=4, le=16_000)
    interval_ms: int = Field(20, ge=1, le=10_000)
    messages: int = Field(4000, ge=1, le=1_000_000)
    trials: int = Field(2, ge=1, le=1000)
    cc: Literal["reno", "cubic"] = "cubic"
    cpu: CpuProfile = Profile.named("default")

    @model_validator(mode="after")
    def _is_feasible(self) -> Self:
        if self.messages * self.message_bytes > _MOST_BYTES:
            raise ValueError(f"messages × message_bytes must be at most {_MOST_BYTES:,}")
        return self


def points(parameters: HeadOfLineParameters) -> list[Row]:
    loss, streams = parameters.loss_percent, parameters.streams
    found = []
    for carrier in parameters.carriers:
        cases = {(other, streams) for other in (loss, *parameters.other_losses)}
        if carrier in MULTISTREAM:
            cases |= {(loss, other) for other in parameters.other_streams}
        found += [
            dict(zip(_CASE, (carrier, *case), strict=True)) | {"trial": trial}
            for case in sorted(cases)
            for trial in range(parameters.trials)
        ]
    return found


def measure(parameters: HeadOfLineParameters, point: Row, seeds: Seeds) -> list[Row]:
    """A row for each delay in whole milliseconds. One that never arrived has none.

    A message is `late` if it took half a round trip more than the path's delay. It `waited` if it
    was late only when its time at the sender is counted.
    """
    rtt, loss = parameters.rtt_ms * MS, (RandomLoss(point["loss_percent"] / 100),)
    path = Path.symmetric(rtt, round(parameters.rate_mbit * 10**6)).with_faults(loss, loss)
    network = Network(path, parameters.cpu, seeds, faults=False)
    client, server, clock = network.add_client(), network.add_server(), network.clock
    size, count, interval = parameters.message_bytes, parameters.messages, parameters.interval_ms
    done = clock.event()
    source, sink = Paced(client, size, count, interval * MS), Sink(server, count, done.succeed)
    options = Options(parameters.cc, resume=True)
    lanes = join(point["carrier"], (client, server), point["streams"], size, sink, options, seeds)
    network.run_until_quiet()
    network.start_faults()
    draw = seeds.stream("streams").choice  # the same for every carrier
    client.run(lambda: source.start(lambda message, on_send: draw(lanes)(message, on_send)))
    clock.run(done | clock.timeout(count * interval * MS + _DRAIN))

    fates: Counter[tuple[int | None, str]] = Counter()
    for number, written in enumerate(source.written):
        if (arrived := sink.arrived.get(number)) is None:
            fates[None, "undelivered"] += 1
        elif arrived - written < rtt:
            fates[(arrived - written) // MS, "prompt"] += 1
        else:
            cause = "waited" if arrived - source.left[number] < rtt else "late"
            fates[(arrived - written) // MS, cause] += 1
    is_main = (point["loss_percent"], point["streams"]) == (
        parameters.loss_percent,
        parameters.streams,
    )
    return [
        {"main": int(is_main), "delay_ms": delay, "fate": fate, "messages": messages}
        for (delay, fate), messages in fates.items()
    ]


def cases(table: DataFrame) -> DataFrame:
    """`late %` takes in the messages that waited at the sender, and those that never came."""
    found = []
    for case, rows in table.groupby(_CASE, sort=False):
        delays = np.repeat(rows["delay_ms"].to_numpy(float), rows["messages"]).tolist()
        fates = rows.groupby("fate")["messages"].sum()
        found.append(
            dict(zip(_CASE, case, strict=True))
            | {f"P{rank} ms": percentile(delays, rank) for rank in LEAST_TRIALS}
            | {
                "late %": 100 - 100 * fates.get("prompt", 0) / len(delays),
                "by waiting %": 100 * fates.get("waited", 0) / len(delays),
                "undelivered": fates.get("undelivered", 0),
            }
        )
    return DataFrame(found)


def summary(table: DataFrame) -> DataFrame:
    """Without the percentiles that a case has too few messages for."""
    messages = table.groupby(_CASE)["messages"].sum().min()
    unsure = [f"P{rank} ms" for rank, least in LEAST_TRIALS.items() if messages < least]
    found = cases(table).drop(columns=unsure)
    found = found.sort_values(["loss_percent", "streams"], kind="stable", ignore_index=True)
    return found.rename(columns={"loss_percent": "loss %"}).round({"late %": 1, "by waiting %": 1})


def _look(carrier: str) -> dict[str, Any]:
    """msTCP is no contender. It has Minion's colour and a marker of its own."""
    dashes = {"tls13": ":", "utls": ":", "minimalt": "-.", "mstcp": "--"}.get(carrier, "-")
    look = {"ls": dashes, "lw": 1.1, "ms": 4.5}
    if carrier == "mstcp":
        return look | {"color": style.colour("ucobs"), "marker": "D", "mfc": "white"}
    return look | {"color": style.colour(carrier), "marker": style.marker(carrier)}


def _by_carrier(table: DataFrame) -> Iterator[tuple[str, DataFrame]]:
    return ((str(carrier), rows) for carrier, rows in table.groupby("carrier", sort=False))


def _draw_tails(axes: Axes, main: DataFrame) -> None:
    """A curve that ends above zero has messages that never arrived."""
    for index, (carrier, rows) in enumerate(_by_carrier(main)):
        total, counts = rows["messages"].sum(), rows.groupby("delay_ms")["messages"].sum()
        missing = total - counts.sum()
        label = _TITLES[carrier] + (f" ({missing} undelivered)" if missing else "")
        above = 100 * (total - counts.cumsum()) / total
        axes.step(
            [0, *counts.index], [100, *above], where="post", label=label,
            markevery=(0.4 + 0.04 * index, 0.28), **_look(carrier),
        )  # fmt: skip
    axes.set(ylim=(0.1, 110), xlabel="Delay (ms)", ylabel="Messages with a longer delay (%)")
    ends = [p for p in cases(main)["P99 ms"].dropna() if p]
    axes.set_xlim(0, 1.4 * max(ends) if ends else None)
    style.log_scale(axes, "y")


def delays(table: DataFrame) -> Figure:
    figure, main, found = Figure(figsize=(8, 6.4)), table[table["main"] == 1], cases(table)
    loss, streams = main.iloc[0][["loss_percent", "streams"]]
    (tails, by_streams), (by_loss, waits) = figure.subplots(2, 2)
    _draw_tails(tails, main)
    for carrier, rows in _by_carrier(found):
        look, some = _look(carrier), rows[rows["streams"] == streams]
        by_loss.plot(some["loss_percent"], some["late %"], **look)
        waits.plot(some["loss_percent"], some["by waiting %"], **look)
        some = rows[rows["loss_percent"] == loss]
        if carrier in MULTISTREAM:
            by_streams.plot(some["streams"], some["late %"], **look)
        else:
            by_streams.axhline(some["late %"].iloc[0], **look | {"marker": ""})
    by_loss.axline((0, 0), slope=1, color=style.INK, lw=0.5, label="As many as are lost")
    style.log_scale(by_streams, "x")
    by_streams.set_xticks(sorted(set(found["streams"])))
    by_streams.minorticks_off()
    tails.set_title(f"(a) Delay at {loss:g}% loss, on {streams} streams")
    by_streams.set(title=f"(b) Late messages at {loss:g}% loss", xlabel="Streams")
    by_loss.set(title=f"(c) Late messages on {streams} streams", xlabel="Loss each way (%)")
    waits.set(title="(d) The part of (c) due to waiting at the sender", xlabel="Loss each way (%)")
    waits.sharex(by_loss)
    waits.sharey(by_loss)
    for axes in (by_streams, by_loss, waits):
        axes.set(ylabel="Late by half an RTT or more (%)")
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1] if axes is by_streams else None)
    for axes in figure.axes:
        axes.grid()
    figure.legend(loc="outside lower center", ncols=4)
    missing = found["undelivered"].sum()
    figure.suptitle(
        f"Head-of-line blocking: {table['messages'].sum():,} messages, {missing:,} undelivered"
    )
    return figure


QUICK = {"messages": 500, "trials": 1, "other_losses": (5,), "other_streams": (1,)}
EXPERIMENT = Experiment(
    HeadOfLineParameters, QUICK, points, measure, summary, {"head-of-line": delays}
)
