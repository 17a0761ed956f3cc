"""Fairness: what does each protocol take of a link from a TCP download with CUBIC?

The rival starts first, and TCP joins it. Both are measured from then on. A second TCP is the
control, and shows how far from a half chance alone leaves the shares.
"""

from typing import Annotated

from pandas import DataFrame

from experiments import plotting as plot
from experiments.config import Conditions, Flow, InputError, choose, keys
from experiments.config.readers import Reader, one_of
from experiments.contenders import choose_protocol, title
from experiments.experiment import Experiment, PathParameters, Row, grid
from experiments.experiment.groups import medians
from experiments.experiment.terms import Terms
from experiments.testbed import Testbed
from experiments.workloads import Bulk
from protocols.congestion import CONTROLLERS
from protocols.runtime import MS, SECOND
from sim import Seeds

_QUEUES = {"drop-tail": "Drop-tail", "codel": "CoDel", "fq-codel": "FQ-CoDel"}
_HEAD_START = 4 * SECOND  # McTiny sends its key first
_SHARE = "rival's share %"


def _read_rival(_: str, text: str) -> str:
    """A protocol, or `PROTOCOL+CONTROLLER`."""
    protocol, plus, cc = str(text).partition("+")
    if (protocol := choose_protocol(protocol)) == "udp":
        raise InputError("rivals: udp has no controller, and takes whatever rate it is given")
    return protocol + (plus and plus + choose("controller", cc, CONTROLLERS))


class FairnessParameters(PathParameters, Terms):
    """The terms are those of both flows, but for a rival that names its controller."""

    rivals: keys.Several[Annotated[str, Reader("NAME", _read_rival)]] = (
        *("tcp", "quic", "minimalt", "tcpcrypt"),
        *("tcp+bbr", "quic+bbr", "minimalt+bbr", "mctiny"),
    )
    aqms: keys.Several[Annotated[str, one_of(_QUEUES, "aqm")]] = tuple(_QUEUES)
    rtt: keys.Delay | None = 40 * MS
    rate: keys.Rate | None = 5_000_000
    queue: keys.Queue | None = 50
    """Three times what the path holds."""
    extra_rtt: keys.Delay = 0
    """The rival's."""
    duration: keys.Duration = 20 * SECOND
    trials: keys.Trials = 6


def points(parameters: FairnessParameters) -> list[Row]:
    aqms = [parameters.aqm] if parameters.aqm else parameters.aqms
    return grid(aqm=aqms, rival=parameters.rivals, trial=range(parameters.trials))


def measure(parameters: FairnessParameters, point: Row, seeds: Seeds) -> list[Row]:
    protocol, _, cc = point["rival"].partition("+")
    conditions = Conditions().given(parameters).at(aqm=point["aqm"])
    options = conditions.options.at(cc=cc or parameters.cc, own=parameters.own)
    rival = Flow(protocol=protocol, rtt=parameters.extra_rtt, options=options)
    conditions = conditions.at(flows=(rival,))
    joining = _HEAD_START + seeds.stream("join").randrange(SECOND)
    row = (
        Testbed(conditions, seeds).run("tcp", Bulk(duration=parameters.duration, start=joining)).row
    )
    ours = row.get("goodput_bps") or 0
    (theirs,) = row.get("flow_goodput_bps", [0])
    return [
        {name: row.get(name) for name in ("status", "reason", "fairness", "queue_delay_s")}
        | {"tcp_bps": ours, "rival_bps": theirs, "share": theirs / (ours + theirs or 1)}
        | ({"cc": parameters.cc} if parameters.cc else {})
    ]


def summary(table: DataFrame) -> DataFrame:
    groups = table.groupby(["aqm", "rival"], sort=False)
    others = [
        medians(groups, "fairness", lambda trial: trial["fairness"].mean(), 2),
        medians(groups, "queue ms", lambda trial: 1000 * trial["queue_delay_s"].mean()),
        medians(groups, "both Mbit/s", lambda t: (t["tcp_bps"] + t["rival_bps"]).mean() / 1e6, 2),
    ]
    share = medians(groups, _SHARE, lambda trial: 100 * trial["share"].mean(), 0)
    return share.join([*others]).reset_index()


def shares(table: DataFrame) -> plot.Figure:
    """The controller and the queue mostly decide a flow's share, and FQ-CoDel evens the shares out.
    MinimaLT has no SACK, and cannot repair BBR's losses in time to use its own. Each is the median
    of the trials, with its 95% interval.
    """
    found = summary(table)
    rivals = list(found["rival"].unique())
    places = range(len(rivals))
    cc = table["cc"].iloc[0] if "cc" in table else ""
    figure, panels = plot.panels(
        f"A flow's share of the goodput, against one TCP download with {cc.upper() or 'CUBIC'}",
        columns=found["aqm"].nunique(),
        bars=len(rivals) + 1,
        sharey=True,
    )
    colours = [plot.colour(rival.partition("+")[0]) for rival in rivals]
    for axes, (aqm, rows) in zip(panels, found.groupby("aqm", sort=False), strict=True):
        axes.barh(places, rows[_SHARE], 0.7, color=colours, alpha=0.6)
        plot.intervals(axes, places, rows[f"{_SHARE} low"], rows[f"{_SHARE} high"], along="x")
        plot.rule(axes, "An equal share", x=50)
        plot.label(axes, "Share (%)", grid="x", title=_QUEUES[str(aqm)], xlim=(0, 100))
    panels[0].set_yticks(places, [_label(rival, cc) for rival in rivals])
    panels[0].invert_yaxis()
    return plot.legend(figure)


def _label(rival: str, common: str) -> str:
    protocol, _, cc = rival.partition("+")
    cc = cc or common or "bbr" * (protocol == "mctiny")
    return title(protocol) + f", {cc.upper()}" * bool(cc)


QUICK = {"rivals": "quic,tcp+bbr", "duration": "3s", "rate": "2Mbit", "trials": 2}
EXPERIMENT = Experiment(FairnessParameters, QUICK, points, measure, summary, {"fairness": shares})
