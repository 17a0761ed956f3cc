"""Table 4: round trips before the client sends data, on a path where nothing else takes time."""

from matplotlib.figure import Figure
from pandas import DataFrame

from experiments.contenders import contender
from experiments.harness.claims import Claim, judge
from experiments.harness.drawing import bars
from experiments.harness.exchange import STATES, Exchange, Scenario
from experiments.harness.experiment import Experiment, Parameters, Row
from netmodels.path import Path
from protocols.runtime import SECOND
from sim import Seeds

PAPER = {
    "tcp": (2, 1, 1),
    "tfo": (2, 1, 0),
    "tls12": (4, 3, 2),
    "tls12-false-start": (3, 2, 2),
    "tcpcrypt": (3, 2, 1),
    "minimalt": (1, 0, 0),
}
_PATH = Path.symmetric(rate=10**10)


def points(_: Parameters) -> list[Row]:
    return [{"protocol": protocol, "state": state} for protocol in PAPER for state in STATES]


def measure(_: Parameters, point: Row, seeds: Seeds) -> list[Row]:
    scenario = Scenario(_PATH, "free", response=58, state=point["state"])
    outcome = Exchange(point["protocol"], scenario, seeds).run()
    rtt = _PATH.rtt / SECOND
    return [{"status": outcome.status, "first_send_s": outcome.first_send_s, "rtt_s": rtt}]


def summary(table: DataFrame) -> DataFrame:
    found = table[["protocol", "state", "status"]].copy()
    found["round trips"] = (table["first_send_s"] / table["rtt_s"]).round(2)
    cases = zip(table["protocol"], table["state"], strict=True)
    found["paper"] = [PAPER[protocol][STATES.index(state)] for protocol, state in cases]
    return found


def table_4(table: DataFrame) -> Figure:
    found = summary(table).to_dict("list")
    cases = zip(found["protocol"], found["state"], strict=True)
    return bars(
        "Round trips before the client sends data (MinimaLT, Table 4)", "Round trips",
        [f"{contender(protocol).title}, {state}" for protocol, state in cases],
        found["protocol"], found["round trips"], found["paper"],
    )  # fmt: skip


def claims(table: DataFrame) -> list[Claim]:
    found = summary(table)
    labels = found["protocol"] + ", " + found["state"]
    paper, ours = (dict(zip(labels, found[of], strict=True)) for of in ("paper", "round trips"))
    note = "SST, IPsec and Snap Start are not modelled."
    return [judge("minimalt.round-trips", "exact", paper, ours, note=note)]


EXPERIMENT = Experiment(Parameters, {}, points, measure, summary, {"table-4": table_4}, claims)
