"""Figure 8: the throughput of a bulk transfer at 60 ms, against the size of a write.

Counting buffers costs most where the congestion window limits the sender. The paper gives this
figure no loss and no rate, so by default the path has Figure 2c's loss, and a variant has none.
"""

from collections.abc import Callable
from typing import Annotated

from pandas import DataFrame

from experiments import plotting as plot
from experiments.config.keys import Several, Share, Size, Trials
from experiments.config.readers import quantity
from experiments.config.units import SIZE
from experiments.experiment import (
    Claim,
    Control,
    Estimate,
    Experiment,
    Row,
    Variant,
    at_most,
    between,
    decide,
    estimate,
    every,
    grid,
    today,
)
from experiments.experiment.groups import medians
from experiments.experiment.stats import LEAST_FOR_INTERVAL
from experiments.papers.minion.judging import rounded
from experiments.papers.minion.testbed import MSS, MinionParameters, Switch, path, transfer
from experiments.workloads import Messages
from protocols.runtime import MS
from sim import Seeds

_CLAIM = "minion.write-size"
_LOOKS = {
    "tcp": plot.Look.of("tcp"),
    "prototype": plot.Look.of("ucobs", "uTCP, counting buffers"),
    "utcp": plot.Look("uTCP, packing segments", plot.INK, "+", ""),
}
_SIZES = (724, 900, 1100, 1300, MSS, 1500, 1800, 2172, 2500, 2 * MSS)
_SHARE = "share of TCP's"
_SAME = 0.02


class WriteSizeParameters(MinionParameters):
    sizes: Several[Annotated[int, quantity(SIZE, "100B", "64KiB")]] = _SIZES
    """Of a write."""
    size: Size = 2_000_000
    """Of each trial. The paper has one transfer of 30 MB."""
    loss: Share = 0.005
    count_buffers: Switch = True
    trials: Trials = 24
    """With loss. Without it, chance does not enter."""


def points(parameters: WriteSizeParameters) -> list[Row]:
    return grid(
        loss_percent=[round(100 * parameters.loss, 10)],
        size=parameters.sizes,
        trial=range(parameters.trials if parameters.loss else 1),
        sender=["tcp", "prototype" if parameters.count_buffers else "utcp"],
    )


def measure(parameters: WriteSizeParameters, point: Row, seeds: Seeds) -> list[Row]:
    bed = parameters.testbed(path(60 * MS, parameters.loss), seeds)
    size = point["size"]
    writes = Messages(interval=0, size=size, count=max(round(parameters.size / size), 1))
    stack = parameters.stack(bed, "tcp" if point["sender"] == "tcp" else "utcp", size)
    time = transfer(bed, stack, writes).complete_s
    rate = time and round(8 * size * writes.count / time / 1e6, 3)
    return [{"mbit_s": rate, "packets": bed.server.packets}]


def summary(table: DataFrame) -> DataFrame:
    plain = table[table["sender"] == "tcp"].set_index(["size", "trial"])["mbit_s"].rename("tcp")
    groups = table.join(plain, ["size", "trial"]).groupby(["size", "sender"])

    def median(name: str, of_trial: Callable[[DataFrame], float]) -> DataFrame:
        return medians(groups, name, of_trial, 2, more_is_better=True)

    rates = median("Mbit/s", lambda trial: trial["mbit_s"].item())
    shares = median(_SHARE, lambda trial: (trial["mbit_s"] / trial["tcp"]).item())
    return rates.join(shares).reset_index()


def claims(table: DataFrame) -> list[Claim]:
    rates = table.pivot(index=["size", "trial"], columns="sender", values="mbit_s")
    ratios = rates["prototype" if "prototype" in rates else "utcp"] / rates["tcp"]
    if len({size % MSS == 0 for size in table["size"]}) < 2:
        return []
    is_certain = "loss_percent" in table and not table["loss_percent"].any()
    measured: dict[str, Estimate | float] = {}
    tests = []
    for size in table["size"].unique():
        found = rounded(estimate(ratios[size], more_is_better=True), 3)
        share = measured[f"{size} bytes"] = found.value if is_certain else found
        matches = size % MSS == 0
        tests.append(between(share, 1 - _SAME, 1 + _SAME) if matches else at_most(share, 1 - _SAME))
    paper = "uTCP matches TCP's throughput only at multiples of the MSS"
    note = (
        f"uTCP's share of TCP's throughput with the same seed. A match is within {_SAME:.0%}."
        " The paper gives no loss: by default we assume 0.5%."
    )
    return [decide(_CLAIM, "shape", paper, measured, every(*tests), note)]


def figure_8(table: DataFrame) -> plot.Figure:
    """The prototype counts buffers where TCP counts bytes, so it loses throughput except where a
    write is a multiple of the MSS. Points are medians of trials in which both meet the same losses.
    """
    figure, axes = plot.panel("Figure 8: a bulk transfer, at 60 ms")
    plot.lines(axes, summary(table), "size", _SHARE, "sender", _LOOKS)
    for count in (1, 2):
        plot.rule(axes, "Multiples of the MSS", x=count * MSS)
    plot.failures(axes, table["mbit_s"].isna().sum())
    plot.label(axes, "Size of a write (bytes)", "Throughput over TCP's", grid="y", xlim=0, ylim=0)
    return plot.legend(figure, 2)


_FEW = {"sizes": "724B,1300B,1448B,2500B", "trials": LEAST_FOR_INTERVAL}
VARIANTS = {
    "packed": Control(
        "a sender that packs its segments",
        [_CLAIM],
        {"count_buffers": "off"},
        _FEW | {"sizes": "724B,1448B"},
    ),
    "today": today(_CLAIM, **_FEW),
    "no-loss": Variant(
        "no loss, in one transfer of 30 MB", [_CLAIM], {"loss": "0%", "size": "30MB"}, _FEW
    ),
}
QUICK = {"sizes": "724B,1448B", "size": "500kB", "trials": 6}
FIGURES = {"figure-8": figure_8}
EXPERIMENT = Experiment(
    WriteSizeParameters, QUICK, points, measure, summary, FIGURES, claims, variants=VARIANTS
)
