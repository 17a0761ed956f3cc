"""Table 3: a server sends without end on one connection.

The paper's runs last 30 s. Ours are short, so they leave out the start, which would weigh too much:
CUBIC first overflows the queue at about 0.25 s, and MinimaLT, with no SACK, loses 60 ms to that.
"""

from functools import partial
from typing import Annotated

from pandas import DataFrame

from experiments import plotting as plot
from experiments.config.keys import Duration, Size
from experiments.config.readers import usable
from experiments.config.units import DURATION, SIZE
from experiments.experiment import Claim, Control, Experiment, Row, Variant, grid, judge, today
from experiments.papers.minimalt.testbed import (
    ADAPTERS,
    TestbedParameters,
    add_client,
    serve,
    system,
)
from experiments.workloads.flows import BulkSource, Counting
from protocols.runtime import MS, SECOND
from sim import Seeds

PAPER = {"tcp": 117_817_528, "minimalt": 113_945_258, "tls12": 111_448_656}
_TOLERANCE = 0.05
_WHY = "the transfer must be under way, and each packet of a gigabit is simulated"


class ThroughputParameters(TestbedParameters):
    warm_up: Annotated[Duration, usable(DURATION, "1ms", "30s", _WHY)] = 500 * MS
    duration: Annotated[Duration, usable(DURATION, "10ms", "30s", _WHY)] = 300 * MS
    record_size: Annotated[Size, usable(SIZE, "100B", "16KiB", "TLS allows no more")] = 16_384
    """What the TLS server writes at a time. The paper does not give it."""


def points(_: ThroughputParameters) -> list[Row]:
    return grid(protocol=PAPER)


def measure(parameters: ThroughputParameters, point: Row, seeds: Seeds) -> list[Row]:
    protocol = point["protocol"]
    source = partial(BulkSource)
    if protocol == "tls12":
        source = partial(BulkSource, block=bytes(parameters.record_size))
    bed = serve(protocol, system(protocol).given(parameters), seeds, source)
    client, connect = add_client(bed)
    sink = Counting()
    client.run(lambda: connect(sink))
    bed.wait(parameters.warm_up)
    sink.received = 0
    bed.reset_counters()
    bed.wait(parameters.duration)
    row = {"seconds": parameters.duration / SECOND, "bytes": sink.received}
    for side, host in (("server", bed.server), ("client", client)):
        row[f"{side}_cpu_s"] = host.cpu.time_by_operation.total() / SECOND
    return [row]


def summary(table: DataFrame) -> DataFrame:
    found = table[["protocol"]].copy()
    found["bytes a second"] = (table["bytes"] / table["seconds"]).round().astype(int)
    found["paper"] = table["protocol"].map(PAPER)
    for side in ("server", "client"):
        found[f"{side} busy"] = (table[f"{side}_cpu_s"] / table["seconds"]).round(2)
    return found


def table_3(table: DataFrame) -> plot.Figure:
    """All three come close to the line's rate, so encryption costs a bulk transfer little. Diamonds
    are the paper's.
    """
    found = summary(table)
    heading = "Throughput on Gigabit Ethernet (MinimaLT, Table 3)"
    labels = [ADAPTERS[protocol].title for protocol in found["protocol"]]
    columns = found["protocol"], found["bytes a second"] / 1e6, found["paper"] / 1e6
    return plot.bar_chart(heading, "MB a second; the line carries 125", labels, *columns)


def claims(table: DataFrame) -> list[Claim]:
    found = summary(table).set_index("protocol")
    ours = found["bytes a second"]
    busy = found["server busy"]["tls12"]
    cause = (
        f"The line limits our TLS, whose server is {busy:.0%} busy. The paper's is 5.4% slower "
        "than its own TCP, and the cause is unknown: it gives neither record size nor CPU load."
    )
    cause = cause if ours["tls12"] > PAPER["tls12"] * (1 + _TOLERANCE) else ""
    return [judge("minimalt.throughput", "predicted", PAPER, ours, _TOLERANCE, cause=cause)]


QUICK = {"warm_up": "30ms", "duration": "40ms"}
FIGURES = {"table-3": table_3}
_CLAIM = ["minimalt.throughput"]
VARIANTS = {
    "slow-cpu": Control(
        "a CPU of a quarter the speed, whose cryptography cannot fill the line",
        _CLAIM,
        {"cpu_speed": 0.25},
        QUICK,
    ),
    "small-records": Variant(
        "TLS records of 1 KiB",
        _CLAIM,
        {"record_size": "1KiB"},
        if_holds="So small records could be the cause, but so could anything else that slows TLS.",
    ),
    "today": today(*_CLAIM),
}
EXPERIMENT = Experiment(
    ThroughputParameters, QUICK, points, measure, summary, FIGURES, claims, variants=VARIANTS
)
