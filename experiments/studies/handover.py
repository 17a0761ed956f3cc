"""Handover: how long does a move to another network stall a call, or a download?

At a moment drawn for each trial the path changes, and after an outage, if there is one, the client
has a new address. It learns of that at once. Where the address stays, only the path changes: that
is the control.

A download on TLS also waits for a whole record. The stall leaves out what follows it: MinimaLT has
no SACK, and is slow to repair what the move lost.
"""

from typing import Annotated, Any

from pandas import DataFrame

from experiments import plotting as plot
from experiments.config import Conditions, Machine, Options, Path
from experiments.config.events import Event
from experiments.config.keys import Delay, Several, Share, Trials
from experiments.config.readers import one_of
from experiments.contenders import ProtocolName, title
from experiments.experiment import Experiment, Parameters, Row, grid
from experiments.experiment.groups import medians
from experiments.testbed import Testbed
from experiments.workloads import Bulk, Voice, Workload
from experiments.workloads.voice import DIALLING
from netmodels.presets import PATHS
from protocols.runtime import MS, SECOND
from sim import Seeds

_Preset = Annotated[str, one_of(PATHS, "path")]
_WORKLOADS = {"voice": "A call", "bulk": "A download"}
_EARLIEST = 1200 * MS
_SPREAD = 300 * MS
_AFTER = 1500 * MS
_CASE = ["workload", "address", "outage_ms", "protocol"]


class HandoverParameters(Parameters, Machine, Options):
    protocols: Several[ProtocolName] = ("tls12", "tls13", "turbotls", "utls", "quic", "minimalt")
    workloads: Several[Annotated[str, one_of(_WORKLOADS, "workload")]] = tuple(_WORKLOADS)
    before: _Preset = "wifi"
    after: _Preset = "lte"
    outages: Several[Delay] = (0, 500 * MS)
    loss: Share = 0
    trials: Trials = 6


def points(parameters: HandoverParameters) -> list[Row]:
    cases = [("kept", 0), *(("new", outage / MS) for outage in parameters.outages)]
    return [
        {"workload": workload, "address": address, "outage_ms": outage} | point
        for workload in parameters.workloads
        for address, outage in cases
        for point in grid(protocol=parameters.protocols, trial=range(parameters.trials))
    ]


def measure(parameters: HandoverParameters, point: Row, seeds: Seeds) -> list[Row]:
    moment = _EARLIEST + seeds.stream("move").randrange(_SPREAD)
    outage = round(point["outage_ms"] * MS)
    after = Path(preset=parameters.after, loss=parameters.loss)
    move = Event(moment, after, outage, new_address=point["address"] == "new")
    conditions = Conditions.of(preset=parameters.before, events=(move,)).given(parameters)
    bed = Testbed(conditions, seeds)
    end = _EARLIEST + _SPREAD + outage + _AFTER + 10 * after.build().rtt
    workload: Workload[Any, Any] = Bulk(duration=end)
    if point["workload"] == "voice":
        workload = Voice(duration=end - DIALLING)
    outcome = bed.run(point["protocol"], workload)
    stall = outcome.stall_s if outcome.status == "ok" else None
    row = {"status": outcome.status, "reason": outcome.reason, "move_s": moment / SECOND}
    return [row | {"stall_ms": stall and 1000 * stall, "timeouts": outcome.timeouts}]


def summary(table: DataFrame) -> DataFrame:
    groups = table.groupby(_CASE, sort=False)
    found = medians(groups, "stall ms", lambda trial: trial["stall_ms"].iloc[0], 0)
    ok = groups["status"].agg(lambda statuses: f"{(statuses == 'ok').sum()}/{len(statuses)}")
    return found.assign(ok=ok).reset_index().rename(columns={"outage_ms": "outage ms"})


def stalls(table: DataFrame) -> plot.Figure:
    """The stall is the round trips that a protocol needs before data flows to the new address, to
    shake hands again or to prove it. Each is the median of the trials, with its 95% interval.
    """
    found = summary(table)
    outage = found["outage ms"][found["address"] == "new"].min()
    protocols = list(found["protocol"].unique())
    workloads = found["workload"].unique()
    words = f", after an outage of {outage:g} ms" * bool(outage)
    figure, panels = plot.panels(
        f"The longest stall when the client gets a new address{words}",
        columns=len(workloads),
        bars=len(protocols) + 1,
        sharey=True,
    )
    places = range(len(protocols))
    for axes, workload in zip(panels, workloads, strict=True):
        rows = found[found["workload"] == workload]
        moved = rows[(rows["address"] == "new") & (rows["outage ms"] == outage)]
        axes.barh(places, moved["stall ms"], 0.7, color=[*map(plot.colour, protocols)], alpha=0.6)
        plot.intervals(axes, places, moved["stall ms low"], moved["stall ms high"], along="x")
        kept = rows["stall ms"][rows["address"] == "kept"]
        axes.plot(kept, places, "o", mfc="white", mec=plot.INK, label="If only the path changes")
        plot.label(axes, "Longest stall (ms)", grid="x", title=_WORKLOADS[workload], xlim=(0, None))
    panels[0].set_yticks(places, [*map(title, protocols)])
    panels[0].invert_yaxis()
    return plot.legend(figure)


QUICK = {"protocols": "tls13,quic,minimalt", "workloads": "voice", "outages": "0ms", "trials": 3}
EXPERIMENT = Experiment(HandoverParameters, QUICK, points, measure, summary, {"handover": stalls})
