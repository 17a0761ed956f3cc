"""The time until a client has Z, against RTT and against loss, on the appendix's path.

Beside it is the time to upload the same megabyte by TCP with BBR, and have a short answer. A lost
reply costs McTiny a whole query, where TCP's next ACK covers for a lost one.

So 20% each way leaves 36% of the queries unanswered. BBR probes at only 1.25 times its estimate of
the bandwidth: once over a fifth is lost, even a probe delivers less than the estimate, which then
sinks to a few packets a round trip.
"""

from pandas import DataFrame

from experiments import plotting as plot
from experiments.config.keys import Delay, Several, Share, Trials
from experiments.experiment import Experiment, Parameters, Row, grid
from experiments.experiment.groups import medians
from experiments.papers.mctiny.testbed import PATH, TESTBED, fetch, serve
from experiments.testbed import Testbed
from experiments.workloads import Request
from experiments.workloads.buffering import UPLOAD
from protocols.runtime import MS, SECOND
from sim import Seeds

_SERIES = {
    "mctiny": plot.Look.of("mctiny", "McTiny, key made ahead"),
    "mctiny-charged": plot.Look.of("mctiny", "McTiny, with key generation", ":"),
    "tcp": plot.Look.of("tcp", "TCP with BBR, uploading the key"),
}
_TIMEOUT = 300 * SECOND
_UPLOAD = Request(request=len(UPLOAD.request), response=len(UPLOAD.response), timeout=_TIMEOUT)


class LatencyParameters(Parameters):
    rtts: Several[Delay] = tuple(rtt * MS for rtt in (10, 30, 60, 117, 200, 300))
    losses: Several[Share] = (0.0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2)
    """Each way."""
    trials: Trials = 10
    """For each loss but none."""


def points(parameters: LatencyParameters) -> list[Row]:
    rtts = [rtt / MS for rtt in parameters.rtts]
    losses = [round(100 * loss, 9) for loss in parameters.losses]
    by_rtt = grid(sweep=["rtt"], series=_SERIES, rtt_ms=rtts, loss_percent=[0.0], trial=[0])
    series = ("mctiny", "tcp")
    by_loss = grid(sweep=["loss"], series=series, rtt_ms=[PATH.rtt / MS], loss_percent=losses)
    return by_rtt + [
        point | {"trial": trial}
        for point in by_loss
        for trial in range(parameters.trials if point["loss_percent"] else 1)
    ]


def measure(_: LatencyParameters, point: Row, seeds: Seeds) -> list[Row]:
    loss = point["loss_percent"] / 100
    conditions = TESTBED.at(rtt=round(point["rtt_ms"] * MS), loss_up=loss, loss_down=loss)
    if point["series"] == "tcp":
        return [{"time_s": Testbed(conditions.at(cc="bbr"), seeds).run("tcp", _UPLOAD).complete_s}]
    bed = serve(conditions, seeds, key_ahead=point["series"] == "mctiny")
    return [{"time_s": fetch(bed, _TIMEOUT).first_send_s}]


def summary(table: DataFrame) -> DataFrame:
    keys = ["sweep", "series", "rtt_ms", "loss_percent"]
    groups = table.groupby(keys)
    found = medians(groups, "median s", lambda rows: rows["time_s"].item(), 3)
    found["trials"] = groups.size()
    return found.assign(failed=groups.size() - groups["time_s"].count()).reset_index()


def latency(table: DataFrame) -> plot.Figure:
    """Without loss the time grows with the RTT, as TCP's upload of the same key does. Heavy loss
    costs McTiny far more than it costs TCP. Each is the median of the trials, with its 95%
    interval.
    """
    figure, (by_rtt, by_loss) = plot.panels("The time to agree a key, at 100 Mbit/s", 1, 2)
    found = summary(table)
    for axes, sweep, x in ((by_rtt, "rtt", "rtt_ms"), (by_loss, "loss", "loss_percent")):
        for line, (name, look) in enumerate(_SERIES.items()):
            rows = found[(found["sweep"] == sweep) & (found["series"] == name)]
            plot.lines(axes, rows, x, "median s", "series", {name: look})
            for place, failed in rows.loc[rows["failed"] > 0, [x, "failed"]].to_numpy():
                text = f"{failed:g} {name} failed"
                at = axes.get_xaxis_transform()
                axes.text(place, 0.93 - 0.05 * line, text, c=plot.FAILURE, ha="right", transform=at)
    plot.paper(by_rtt, [117], [1.268], "The paper's Figure 4")
    plot.label(by_rtt, "RTT (ms)", "Time (s)", title="No loss", ylim=(0, None))
    by_loss.update_datalim([(0, 1), (found["loss_percent"].max(), 1)])  # even where all failed
    by_loss.autoscale_view()
    title = "An RTT of 117 ms"
    plot.label(by_loss, "Loss each way (%)", "Time (s)", log="y", title=title)
    return plot.legend(figure, 2)


QUICK = {"rtts": "30ms,117ms", "losses": "2%,20%", "trials": 1}
EXPERIMENT = Experiment(LatencyParameters, QUICK, points, measure, summary, {"latency": latency})
