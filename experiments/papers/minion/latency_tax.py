"""Figure 2b: the latency of 1,448-byte records, sent every 20 ms, at 100 ms and 2% loss.

The first sender is the paper's. The second has no congestion window, on either stack, which leaves
only the wait at the receiver.
"""

from collections import Counter
from dataclasses import replace
from typing import Annotated

import numpy as np
from pandas import DataFrame

from experiments import plotting as plot
from experiments.config.keys import Several, Share, Trials
from experiments.config.readers import one_of
from experiments.experiment import (
    Claim,
    Control,
    Experiment,
    Row,
    Variant,
    at_least,
    at_most,
    decide,
    difference,
    estimate,
    every,
    grid,
    today,
)
from experiments.experiment.groups import each_trial, medians
from experiments.papers.minion.judging import rounded
from experiments.papers.minion.testbed import LOOKS, MSS, MinionParameters, path, transfer
from experiments.workloads import Messages
from experiments.workloads.messages import Count
from protocols.minion import unordered
from protocols.runtime import MS
from sim import Seeds

_CLAIM = "minion.latency-tax"
_RTT_MS = 100
_LATE_MS = _RTT_MS // 2 + _RTT_MS
_DRAWN_MS = 500
_SENDERS = {
    "usual": "With congestion control",
    "uncontrolled": "Congestion control off",
}
_PAPER = {"tcp": 0.10, "utcp": 0.03}


class LatencyTaxParameters(MinionParameters):
    senders: Several[Annotated[str, one_of(_SENDERS)]] = tuple(_SENDERS)
    records: Count = 1000
    loss: Share = 0.02
    trials: Trials = 30


def points(parameters: LatencyTaxParameters) -> list[Row]:
    return grid(sender=parameters.senders, stack=LOOKS, trial=range(parameters.trials))


def measure(parameters: LatencyTaxParameters, point: Row, seeds: Seeds) -> list[Row]:
    """A row for each 10 ms of latency, rounded down. The last has all that came later."""
    bed = parameters.testbed(path(_RTT_MS * MS, parameters.loss), seeds)
    used = parameters.stack(bed, point["stack"])
    if point["sender"] == "uncontrolled":
        policy = unordered(used.tcp_settings, congestion_control=False).congestion
        used.tcp_settings = replace(used.tcp_settings, congestion=policy)
    records = Messages(size=MSS, count=parameters.records, interval=20 * MS)
    delays = transfer(bed, used, records).delays
    counts = Counter(
        min(delay // (10 * MS) * 10, _DRAWN_MS) if delay < np.inf else None for delay in delays
    )
    return [{"latency_ms": latency, "records": count} for latency, count in counts.items()]


def _share_late(rows: DataFrame) -> float:
    """Those that came an RTT or more after the path's delay, or never."""
    return float(1 - rows["records"][rows["latency_ms"] < _LATE_MS].sum() / rows["records"].sum())


def summary(table: DataFrame) -> DataFrame:
    groups = table.replace({"sender": _SENDERS}).groupby(["sender", "stack"], sort=False)
    return medians(groups, "an RTT late, %", lambda rows: 100 * _share_late(rows)).reset_index()


def claims(table: DataFrame) -> list[Claim]:
    if (usual := table[table["sender"] == "usual"]).empty:
        return []
    trials = {name: each_trial(usual[usual["stack"] == name], _share_late) for name in LOOKS}
    late = {name: estimate(shares) for name, shares in trials.items()}
    measured = {f"{LOOKS[name].label}, share late": rounded(late[name], 3) for name in LOOKS}
    measured["share that uTCP saves"] = rounded(difference(trials["tcp"], trials["utcp"]), 3)
    holds = every(at_least(late["tcp"], _PAPER["tcp"]), at_most(late["utcp"], _PAPER["utcp"]))
    paper = "Over 10% of records are an RTT late on TCP, and under 3% on uTCP"
    note = f"Late is {_LATE_MS} ms or more from the write: the path's delay and an RTT."
    return [decide(_CLAIM, "shape", paper, measured, holds, note)]


def figure_2b(table: DataFrame) -> plot.Figure:
    """A curve that rises sooner has fewer late records. uTCP helps only with those that have left
    the sender, so its gain depends on how the sender reacts to loss. All trials are pooled.
    """
    title = "Figure 2b: 1,448 bytes every 20 ms, on a path of 100 ms"
    senders = table["sender"].unique()
    figure, panels = plot.panels(title, columns=len(senders), sharey=True)
    for axes, sender in zip(panels, senders, strict=True):
        heading = _SENDERS.get(sender, sender)
        for (name, look), arrow in zip(LOOKS.items(), "v^", strict=True):
            rows = table[(table["sender"] == sender) & (table["stack"] == name)]
            share = rows.groupby("latency_ms")["records"].sum().cumsum() / rows["records"].sum()
            axes.step(
                [0, *share.index, 10**6], [0, *share, share.max()], where="post", **look.style
            )
            bound = f"The paper's {look.label} is {'below' if arrow == 'v' else 'above'}"
            axes.plot(_LATE_MS, 1 - _PAPER[name], arrow, mfc="white", mec=plot.INK, label=bound)
        plot.label(axes, "Latency (ms)", xlim=(0, _DRAWN_MS - 1), ylim=(0, 1.02), title=heading)
    panels[0].set_ylabel("Share of records (CDF)")
    return plot.legend(figure)


_USUAL: dict[str, object] = {"senders": "usual"}
VARIANTS = {
    "ordered": Control(
        "plain TCP in place of uTCP, even with its congestion control off",
        [_CLAIM],
        {"utcp": "off", "congestion_control": "off"},
        _USUAL | {"trials": 10},
    ),
    "today": today(_CLAIM, **_USUAL),
    "uncontrolled": Variant(
        "uTCP's congestion control off (§4.3)",
        [_CLAIM],
        {"congestion_control": "off"},
        _USUAL,
        if_holds="So the cause is the wait at the sender: losses take the window below the stream's"
        " five segments a round trip. The paper does not say that it used that switch, and TCP"
        " keeps its window here: the summary has both without one.",
    ),
}
QUICK = {"records": 500, "trials": 2}
FIGURES = {"figure-2b": figure_2b}
EXPERIMENT = Experiment(
    LatencyTaxParameters, QUICK, points, measure, summary, FIGURES, claims, variants=VARIANTS
)
