"""Our TCP against the timings of Linux's in linux_tcp.csv.

They were recorded on Linux 7.3 (HZ=250), between two network namespaces joined by a user-space
link. A time is the median of 3 runs, from connect() to the last byte of the response to a request
of 100 bytes. A goodput is the median of 6 seeds, over 20 s with random loss of the server's data.
"""

from math import ceil
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from experiments import plotting as plot
from experiments.config import Conditions
from experiments.config.keys import InitialWindow, Several, Trials
from experiments.experiment import Experiment, Parameters, Row
from experiments.experiment.groups import medians
from experiments.testbed import Testbed
from experiments.workloads import Request
from experiments.workloads.flows import tcp_flow
from netmodels.loss import RandomLoss
from protocols.runtime import MS, SECOND
from sim import Seeds

_CASES = Path(__file__).with_suffix(".csv")
_SEGMENT = 1448
_INPUTS = ["suite", "cc", "rtt_ms", "rate_mbit", "queue_packets", "size_bytes", "loss", "drops"]
_LOOKS = {
    "reno": plot.Look("Reno", plot.PALETTE[0], "o", ""),
    "cubic": plot.Look("CUBIC", plot.PALETTE[1], "s", ""),
    "bbr": plot.Look("BBR", plot.PALETTE[2], "^", ""),
}
_TOLERANCE = "Tolerance (40 ms more for a SYN or tail drop)"


class LinuxParameters(Parameters):
    suites: Several[Literal["grid", "scripted", "random"]] = ("grid", "scripted", "random")
    trials: Trials = 21
    """For each case with random loss. The others need one."""
    initial_window: InitialWindow = 10


def points(parameters: LinuxParameters) -> list[Row]:
    found = []
    for number, case in enumerate(pd.read_csv(_CASES, keep_default_na=False).to_dict("records"), 1):
        if case["suite"] in parameters.suites:
            point = {"case": number} | {name: case[name] for name in [*_INPUTS, "duration_s"]}
            point["linux"] = float(case["median_s"] or case["goodput_median_mbit"])
            trials = parameters.trials if case["loss"] else 1
            found += [point | {"trial": trial} for trial in range(trials)]
    return found


def measure(parameters: LinuxParameters, point: Row, seeds: Seeds) -> list[Row]:
    """`ours` is in seconds or, under random loss, in Mbit/s, as `linux` is."""
    conditions = Conditions.of(
        rtt=round(point["rtt_ms"] * MS),
        rate=round(point["rate_mbit"] * 10**6),
        queue=point["queue_packets"],
        drop=_drop(point),
        faults_down=(RandomLoss(point["loss"], data_only=True),) if point["loss"] else (),
        cc=point["cc"],
        cpu="free",
    )
    bed = Testbed(conditions.given(parameters), seeds)
    if point["loss"]:
        sink = tcp_flow(bed.server, bed.client, 5001, bed.adapter("tcp").tcp_settings)
        bed.wait(point["duration_s"] * SECOND)
        ours = sink.received * 8 / point["duration_s"] / 10**6
    else:
        ours = bed.run("tcp", Request(response=point["size_bytes"])).complete_s
    resent = bed.server.counters["retransmissions"]
    dropped = bed.network.counters["queue full"]
    return [{"ours": ours, "retransmits": resent, "queue_drops": dropped}]


def _drop(point: Row) -> str:
    """The case's scripted drops, as the key has them."""
    if not (drops := point["drops"]):
        return "none"
    numbers = drops.replace("last", str(ceil(point["size_bytes"] / _SEGMENT))).split()
    return "up:1" if drops == "syn" else f"down-data:{','.join(numbers)}"


def cases(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each case, with its tolerance: 5% + 2 ms, or 20% of a goodput."""
    found = table.drop_duplicates("case").set_index("case")
    found["ours"] = table.groupby("case")["ours"].median(skipna=False)
    ends = medians(table.groupby("case"), "ours", lambda rows: rows["ours"].item(), 6)
    found = found.join(ends.drop(columns="ours"))
    linux = found["linux"]
    coarse = found["drops"].isin(["syn", "last"])  # these wait on the kernel's coarse timers
    allowed = (0.05 * linux + 0.002 + 0.04 * coarse).mask(found["loss"] > 0, 0.2 * linux)
    found["error %"] = 100 * (found["ours"] / linux - 1)
    found["within"] = (found["ours"] - linux).abs() <= allowed
    return found


def summary(table: pd.DataFrame) -> pd.DataFrame:
    found = cases(table)
    found["error %"] = found["error %"].abs()
    columns = {
        "cases": ("within", "size"),
        "within tolerance": ("within", "sum"),
        "median error %": ("error %", "median"),
        "largest error %": ("error %", "max"),
    }
    with_total = pd.concat([found, found.assign(suite="all", cc="all")])
    return with_total.groupby(["suite", "cc"], sort=False).agg(**columns).round(1).reset_index()


def agreement(table: pd.DataFrame) -> plot.Figure:
    """Each mark is a case that Linux ran too. Marks on the diagonal, and inside the grey band,
    agree with it. Bars are the 95% intervals of our medians under random loss.
    """
    found = cases(table)
    heading = f"TCP against Linux: {found['within'].sum()} of {len(found)} cases within tolerance"
    figure, (time, error, goodput) = plot.panels(heading, columns=3)
    timed, lossy = found[found["loss"] == 0], found[found["loss"] > 0]
    plot.lines(time, timed, "linux", "ours", "cc", _LOOKS, mfc="none")
    plot.lines(error, timed, "linux", "error %", "cc", _LOOKS, mfc="none")
    plot.lines(goodput, lossy, "linux", "ours", "cc", _LOOKS, mfc="none")
    miss = plot.Look("A miss", plot.FAILURE, "x", "")
    plot.lines(error, timed, "linux", "error %", "within", {False: miss})
    times = np.geomspace(0.03, 8.5)
    band = 5 + 0.2 / times
    error.fill_between(times, -band, band, color=plot.FAINT, lw=0, zorder=0, label=_TOLERANCE)
    goodput.fill_between([0, 4], [0, 3.2], [0, 4.8], color=plot.FAINT, lw=0, zorder=0)
    for axes, ends in ((time, (0.03, 8)), (goodput, (0, 4))):
        axes.plot(ends, ends, color=plot.INK, lw=0.5, zorder=1)
    plot.label(time, "Linux (s)", "firstflight (s)", log="xy", title="Time to the last byte")
    plot.label(error, "Linux (s)", "firstflight less Linux (%)", log="x", title="Its error")
    plot.label(goodput, "Linux (Mbit/s)", "firstflight (Mbit/s)", title="Goodput under random loss")
    return plot.legend(figure, 5)


EXPERIMENT = Experiment(
    LinuxParameters, {"trials": 3}, points, measure, summary, {"linux-tcp": agreement}
)
