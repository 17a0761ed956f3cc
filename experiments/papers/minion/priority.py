"""Figure 2c: urgent messages among a flood of others, at 60 ms and 0.5% loss.

The link has §8.2's 3 Mbit/s, and the sender writes whenever its queue has room.
"""

from typing import Annotated

import numpy as np
from pandas import DataFrame

from experiments import plotting as plot
from experiments.config.keys import Trials
from experiments.config.readers import whole
from experiments.experiment import (
    Claim,
    Experiment,
    Row,
    at_most,
    between,
    decide,
    estimate,
    every,
    grid,
    percentile,
    today,
)
from experiments.experiment.groups import each_trial, medians
from experiments.papers.minion.judging import dummynet_queue, rounded, without_utcp
from experiments.papers.minion.testbed import (
    BROADBAND,
    LOOKS,
    MSS,
    MinionParameters,
    path,
    transfer,
)
from experiments.workloads import Messages
from experiments.workloads.messages import Count
from protocols.runtime import MS
from sim import Seeds

_CLAIM = "minion.priority"
_SAMPLE = 20
_KINDS = {False: "low priority", True: "high priority"}


class PriorityParameters(MinionParameters):
    messages: Count = 1000
    urgent_every: Annotated[int, whole(2, 100_000)] = 50
    trials: Trials = 10


def points(parameters: PriorityParameters) -> list[Row]:
    return grid(stack=LOOKS, trial=range(parameters.trials))


def measure(parameters: PriorityParameters, point: Row, seeds: Seeds) -> list[Row]:
    """A row for each urgent message, and for one in `_SAMPLE` of the others."""
    bed = parameters.testbed(path(60 * MS, 0.005, BROADBAND), seeds)
    flood = Messages(
        interval=0, size=MSS, count=parameters.messages, urgent_every=parameters.urgent_every
    )
    delays = transfer(bed, parameters.stack(bed, point["stack"]), flood).delays
    return [
        {"message": number, "urgent": flood.is_urgent(number)}
        | {"delay_ms": round(delay / MS) if delay < np.inf else None}
        for number, delay in enumerate(delays)
        if flood.is_urgent(number) or number % _SAMPLE == _SAMPLE // 2
    ]


def _median(trial: DataFrame) -> float | None:
    return percentile(trial["delay_ms"], 50)


def summary(table: DataFrame) -> DataFrame:
    groups = table.groupby(["stack", table["urgent"].map(_KINDS).rename("messages")])
    return medians(groups, "a trial's median delay ms", _median, 0).reset_index()


def _urgent_share(trial: DataFrame) -> float | None:
    low, high = (_median(trial[trial["urgent"] == urgent]) for urgent in _KINDS)
    return low and high and high / low


def claims(table: DataFrame) -> list[Claim]:
    groups = table.groupby(["stack", "urgent"])
    if groups.ngroups < len(LOOKS) * len(_KINDS):
        return []
    measured = {
        f"{LOOKS[str(name)].label}, {_KINDS[bool(urgent)]}, ms": estimate(each_trial(rows, _median))
        for (name, urgent), rows in groups
    }
    tcp, utcp = (estimate(each_trial(table[table["stack"] == n], _urgent_share)) for n in LOOKS)
    measured |= {"TCP, high over low": rounded(tcp, 2), "uTCP, high over low": rounded(utcp, 2)}
    holds = every(between(tcp, 0.9, 1.1), at_most(utcp, 0.5))
    paper = "High-priority messages skip the send queue on uTCP only"
    note = "A trial's median delays must agree within 10% on TCP, and differ twofold on uTCP."
    return [decide(_CLAIM, "shape", paper, measured, holds, note)]


def figure_2c(table: DataFrame) -> plot.Figure:
    """On TCP an urgent message waits in the same queue as the rest. On uTCP it passes them."""
    title = "Figure 2c: priorities on a full link, in the first trial"
    figure, panels = plot.panels(title, columns=2, sharey=True)
    first = table[table["trial"] == 0]
    for axes, (name, look) in zip(panels, LOOKS.items(), strict=True):
        for urgent, rows in first[first["stack"] == name].groupby("urgent"):
            dots = (16, plot.INK) if urgent else (8, look.colour)
            text = "High priority" if urgent else f"Low priority on {look.label}"
            axes.scatter(rows["message"], rows["delay_ms"], *dots, label=text)
        plot.label(axes, "Message number", title=look.label)
    panels[0].set(ylabel="Delay from write to read (ms)", ylim=0)
    return plot.legend(figure)


VARIANTS = {
    "ordered": without_utcp(_CLAIM),
    "today": today(_CLAIM),
    "queue-50": dummynet_queue(_CLAIM),
}
FIGURES = {"figure-2c": figure_2c}
EXPERIMENT = Experiment(
    PriorityParameters, {"trials": 6}, points, measure, summary, FIGURES, claims, variants=VARIANTS
)
