"""Figures 7 and 9: the work of a bulk transfer at 60 ms, and the CPU time that it is priced at.

In a trial every stack but the raw ones sends the same records, of mixed sizes. The verdict is on
counted work alone. The bytes that each framing adds are counted too.
"""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from random import Random
from typing import Annotated

import numpy as np
from pandas import DataFrame, Series, concat

from experiments import plotting as plot
from experiments.config.keys import Cpu, Several, Share, Size, Trials
from experiments.config.readers import quantity
from experiments.config.units import SIZE
from experiments.contenders.minion import Utls
from experiments.experiment import (
    Claim,
    Control,
    Estimate,
    Experiment,
    Row,
    Variant,
    at_most,
    decide,
    estimate,
    every,
    grid,
    today,
)
from experiments.experiment.groups import medians
from experiments.papers.minion import overhead
from experiments.papers.minion.judging import greatest, rounded
from experiments.papers.minion.testbed import (
    LOOKS,
    MSS,
    PATIENCE,
    Bare,
    MinionParameters,
    Switch,
    path,
)
from experiments.workloads import Program
from experiments.workloads.framing import Framed, Unordered
from protocols.minion import DatagramProtocol, DatagramTransport
from protocols.runtime import MS, SECOND
from sim import Host, Profile, Seeds

_CLAIM = "minion.cpu"
_LOOKS = LOOKS | {
    "cobs": plot.Look.of("tcp", "COBS"),
    "ucobs": plot.Look.of("ucobs", "uCOBS"),
    "tls": plot.Look.of("tls13", "TLS"),
    "utls": plot.Look.of("utls", "uTLS"),
}
_KERNEL = ("packet.send", "packet.receive", "tcp.open")
_WORK = ["bytes_read", "bytes_scanned", "bytes_coded", "macs"]
_ENDS = ("sender", "receiver")
_MOST_PASSES = 5
_MOST_MACS = 1.07


class CpuParameters(MinionParameters):
    losses: Several[Share] = (0, 0.01, 0.02, 0.03, 0.04, 0.05)
    size: Size = 1_000_000
    """Of each trial. The paper has one transfer of 30 MB."""
    record_sizes: Several[Annotated[int, quantity(SIZE, "1B", "16kB")]] = (100, 500, MSS, 4000)
    """Each is as likely. Their mean is near the one size that the paper uses."""
    predict: Switch = True
    """Whether uTLS predicts the numbers of records (§6.1)."""
    trials: Trials = 10
    cpu: Cpu = Profile.named("default")


def points(parameters: CpuParameters) -> list[Row]:
    losses = [round(100 * loss, 10) for loss in parameters.losses]
    trials = range(parameters.trials)
    return grid(part=["cpu"], stack=_LOOKS, loss_percent=losses, trial=trials) + overhead.POINTS


def _count_work(host: Host) -> Counter[str]:
    work: Counter[str] = Counter()
    charge = host.charge

    def count(operation: str, size: int = 0) -> None:
        if operation == "aes128-gcm":
            work["macs"] += 1
        elif operation in ("scan", "cobs"):
            work["bytes_scanned" if operation == "scan" else "bytes_coded"] += size
        charge(operation, size)

    host.charge = count
    return work


def _records(rng: Random, sizes: tuple[int, ...], total: int) -> Iterator[bytes]:
    while total:
        total -= (size := min(rng.choice(sizes), total))
        yield rng.randbytes(size)


class _Source(DatagramProtocol):
    """Sends its records as fast as the transport takes them."""

    def __init__(self, records: Iterator[bytes]) -> None:
        self._records = records
        self._paused = False

    def connection_made(self, transport: DatagramTransport) -> None:
        super().connection_made(transport)
        self.resume_writing()

    def pause_writing(self) -> None:
        self._paused = True

    def resume_writing(self) -> None:
        self._paused = False
        while not self._paused and (record := next(self._records, None)):
            self.transport.send(record)


class _Sink(DatagramProtocol):
    received = 0

    def datagram_received(self, data: bytes) -> None:
        self.received += len(data)


def measure(parameters: CpuParameters, point: Row, seeds: Seeds) -> list[Row]:
    if point["part"] == "overhead":
        return overhead.measure(parameters, point, seeds)
    bed = parameters.testbed(path(60 * MS, point["loss_percent"] / 100), seeds)
    used = parameters.stack(bed, name := point["stack"])
    if isinstance(used, Utls):
        used.predict = parameters.predict
    works = {host: _count_work(host) for host in (bed.server, bed.client)}
    total = max(round(parameters.size / MSS), 1) * MSS
    sizes = (MSS,) if name in LOOKS else parameters.record_sizes
    source, sink = _Source(_records(seeds.stream("records"), sizes, total)), _Sink()
    frame = Framed if name == "tls" else Unordered
    bed.serve(used, Program(lambda: frame(source)))
    bed.client.run(partial(bed.prepare(), frame(sink)))
    while sink.received < total and bed.clock.now < PATIENCE:
        bed.wait(SECOND)
    if isinstance(used, Bare) and used.raw:
        works[bed.client]["bytes_read"] = used.raw[bed.client].bytes_read
    rows = []
    for end, (host, work) in zip(_ENDS, works.items(), strict=True):
        times = host.cpu.time_by_operation
        costs = {"kernel_ms": sum(map(times.__getitem__, _KERNEL)), "total_ms": times.total()}
        row = {
            k: round(time / MS, 2) if sink.received == total else None for k, time in costs.items()
        }
        rows.append({"end": end} | row | {column: work[column] for column in _WORK})
    return rows


def _means(table: DataFrame) -> DataFrame:
    groups = table[table["part"] == "cpu"].groupby(["stack", "end", "loss_percent"])
    return groups[["kernel_ms", "total_ms"]].mean()


def summary(table: DataFrame) -> DataFrame:
    """The receiver's, at the least loss and the most: medians of the trials."""
    extremes = table["loss_percent"].isin(table["loss_percent"].agg(["min", "max"]))
    groups = table[extremes & (table["end"] == "receiver")].groupby(["loss_percent", "stack"])

    def median(column: str) -> DataFrame:
        return medians(groups, column, lambda trial: trial[column].item(), int(column not in _WORK))

    return concat(map(median, ["total_ms", *_WORK]), axis=1).reset_index()


def _worst(ratios: "Series[float]") -> Estimate:
    """The median of the trials, at the loss where that is greatest."""
    return rounded(greatest(estimate(each) for _, each in ratios.groupby("loss_percent")), 3)


def claims(table: DataFrame) -> list[Claim]:
    if table.loc[table["part"] == "cpu", "total_ms"].isna().any():
        return [overhead.claim(table)]
    # A sender has nothing out of order to deal with, so a receiver does the most work.
    rows = table[table["end"] == "receiver"].set_index(["stack", "loss_percent", "trial"])
    read, scanned, coded, macs = (rows[column] for column in _WORK)
    passes = _worst((read["utcp"] + scanned["ucobs"] + coded["ucobs"]) / read["tcp"])
    tries = _worst(macs["utls"] / macs["tls"])
    measured = {
        "uCOBS's passes over a byte": passes,
        "uTLS's MACs tried, over TLS's": tries,
        "uTLS's share of bytes scanned": _worst(scanned["utls"] / read["tcp"]),
        "uTCP's bytes read, over TCP's": _worst(read["utcp"] / read["tcp"]),
    }
    holds = every(at_most(passes, _MOST_PASSES), at_most(tries, _MOST_MACS))
    paper = "uTCP costs about what TCP does, COBS up to 5 times as much, uTLS within 7% of TLS"
    note = (
        "Counted at the receiver, at the worst loss. Raw TCP passes over a byte once, to read it, "
        f"and uCOBS may do so {_MOST_PASSES} times; uTLS may try {_MOST_MACS - 1:.0%} more MACs, "
        "which is stricter than the paper's bound on all of its time. "
        "uTCP is not judged: it handles TCP's very packets, and no count weighs its reads "
        "against those."
    )
    return [decide(_CLAIM, "shape", paper, measured, holds, note), overhead.claim(table)]


def _bars(
    axes: plot.Axes, table: DataFrame, end: str, stacks: tuple[str, str], base: str = ""
) -> None:
    """Kernel time is dark and user time light, over the time of `base` if there is one."""
    means = _means(table).xs(end, level="end")
    unit = means["total_ms"].loc[base] if base else 1
    for index, name in enumerate(stacks):
        kernel, total = (means[column].loc[name] / unit for column in ("kernel_ms", "total_ms"))
        places = np.arange(len(total)) + (index - 0.5) * 0.4
        axes.bar(places, total, 0.4, color=_LOOKS[name].colour, alpha=0.4)
        axes.bar(places, kernel, 0.4, color=_LOOKS[name].colour, label=_LOOKS[name].label)
    plot.failures(axes, means["total_ms"].loc[[*stacks]].isna().sum())
    axes.set_xticks(range(len(total)), [f"{loss:g}" for loss in total.index])
    measured = f"CPU time over {_LOOKS[base].label}'s" if base else "CPU time (ms)"
    plot.label(axes, "Loss (%)", measured, grid="y", title=end.capitalize())


def figure_7(table: DataFrame) -> plot.Figure:
    """The bars of a pair are level because the model prices packets, and uTCP's are TCP's. That is
    no evidence for the paper's result.
    """
    title = "Figure 7: the modelled cost of a raw transfer, equal by construction"
    figure, panels = plot.panels(title, columns=2, sharey=True)
    for axes, end in zip(panels, _ENDS, strict=True):
        _bars(axes, table, end, ("tcp", "utcp"))
    return plot.legend(figure)


def figure_9(table: DataFrame) -> plot.Figure:
    """Compare each unordered stack with the ordered one beside it, and uTLS with the paper's bound.
    Dark is the kernel's time, and light the application's.
    """
    title = "Figure 9: modelled costs. Kernel time is dark, and user time light"
    figure, panels = plot.panels(title, 2, 2, sharey="row")
    for cobs, tls, end in zip(*panels, _ENDS, strict=True):
        _bars(cobs, table, end, ("cobs", "ucobs"), "tcp")
        _bars(tls, table, end, ("tls", "utls"), "tls")
        cobs.axhline(1, c=plot.INK, lw=0.8, label="Raw TCP")
        plot.rule(tls, "The paper's bound", y=1.07)
    return plot.legend(figure, 6)


_WORST = {"losses": "5%"}
VARIANTS = {
    "no-prediction": Control(
        "no prediction of record numbers, even on records of one size",
        [_CLAIM],
        {"predict": "off", "record_sizes": "1448B"},
        _WORST,
    ),
    "today": today(_CLAIM, **_WORST),
    "one-size": Variant(
        "the paper's records, all of 1,448 bytes",
        [_CLAIM],
        {"record_sizes": "1448B"},
        _WORST,
        if_holds="So the cause is the mix of sizes, which hides how many records a hole has.",
    ),
}
QUICK = {"losses": "0%,5%", "size": "300kB", "trials": 1}
FIGURES = {"figure-7": figure_7, "figure-9": figure_9}
EXPERIMENT = Experiment(
    CpuParameters, QUICK, points, measure, summary, FIGURES, claims, variants=VARIANTS
)
