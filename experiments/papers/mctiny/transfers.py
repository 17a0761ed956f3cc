"""Figures 2 to 4 (appendix A): each packet of a megabyte's transfer, as its sender sees it.

TCP's server sends 1 MiB to a client that closes when it has all. McTiny's client sends its key.
Bytes include Ethernet's.

Our TCP's client acknowledges each segment. The paper's sent 430 ACKs to CUBIC, and 590 to BBR.
"""

from functools import partial
from typing import Annotated, Literal

from pandas import DataFrame

from experiments import plotting as plot
from experiments.config import Conditions
from experiments.config.keys import Cpu, InitialWindow, KernelName, Several
from experiments.config.readers import switch
from experiments.experiment import (
    Claim,
    Control,
    Experiment,
    Parameters,
    Row,
    Variant,
    between,
    decide,
    grid,
    judge,
    today,
)
from experiments.papers.mctiny.testbed import PATH, TESTBED, Recording, fetch, serve
from experiments.testbed import Testbed
from experiments.workloads import Program
from experiments.workloads.flows import BulkSource, Counting
from protocols.ip.wire import Packet
from protocols.runtime import SECOND
from protocols.tcp.wire import MASK, SYN, Segment
from sim import Seeds

Sender = Literal["cubic", "bbr", "mctiny"]
RTT_S = PATH.rtt / SECOND
PAPER = {"cubic": 9.1, "bbr": 8.5, "mctiny": 10.9}  # round trips
_TITLES = {
    "cubic": "A TCP server sends 1 MiB with CUBIC (McTiny, Figure 2)",
    "bbr": "A TCP server sends 1 MiB with BBR (McTiny, Figure 3)",
    "mctiny": "A McTiny client's key exchange (McTiny, Figure 4)",
}
_SERIES = {
    "sent": plot.Look("Sent", "#d62728", "+", ""),
    "acknowledged": plot.Look("Acknowledged", "#1f4fd6", "x", ""),
    "acknowledgments": plot.Look("The acknowledgments' own bytes", "#1a9641", "x", ""),
}
_PACKETS = 769  # that CUBIC's server sent
_MTU = 1368 + 52  # the paper's segments, and their headers with timestamps


class TransferParameters(Parameters):
    senders: Several[Sender] = ("cubic", "bbr", "mctiny")
    kernel: KernelName = TESTBED.options.kernel
    cpu: Cpu = TESTBED.machine.cpu
    initial_window: InitialWindow | None = None
    """By default the paper's: 10 for TCP, and 20 for McTiny."""
    marks: Annotated[bool, switch] = True
    """Off, each series is one row, which is all that the claims need."""


def points(parameters: TransferParameters) -> list[Row]:
    return grid(sender=parameters.senders)


def measure(parameters: TransferParameters, point: Row, seeds: Seeds) -> list[Row]:
    """A row for each mark, with the bytes that it adds to its series."""
    conditions = TESTBED.given(parameters)
    sender = point["sender"]
    if sender == "mctiny":
        rows = _mctiny(conditions, seeds)
    else:
        rows = _tcp(conditions.at(cc=sender), seeds)
    start = min(row["time_s"] for row in rows)
    rows = [row | {"time_s": round(row["time_s"] - start, 9)} for row in rows]
    if parameters.marks:
        return rows
    return [_total([row for row in rows if row["series"] == series]) for series in _SERIES]


def _total(marks: list[Row]) -> Row:
    return marks[-1] | {"bytes": sum(mark["bytes"] for mark in marks), "packets": len(marks)}


def _mark(series: str, time_s: float, *ip_sizes: int) -> Row:
    size = sum(size + PATH.up.overhead for size in ip_sizes)
    return {"series": series, "time_s": time_s, "bytes": size}


def _mctiny(conditions: Conditions, seeds: Seeds) -> list[Row]:
    bed = serve(conditions, seeds)
    recording = Recording(bed, at_client=True)
    fetch(bed)
    queries, replies = recording.key_exchange()
    sizes = {query.step: query.ip_bytes for query in queries}
    return [
        *(_mark("sent", query.time_s, query.ip_bytes) for query in queries),
        *(_mark("acknowledged", reply.time_s, sizes[reply.step]) for reply in replies),
        *(_mark("acknowledgments", reply.time_s, reply.ip_bytes) for reply in replies),
    ]


def _tcp(conditions: Conditions, seeds: Seeds) -> list[Row]:
    bed = Testbed(conditions.at(mtu=_MTU), seeds)
    clock = bed.clock
    rows: list[Row] = []
    waiting: dict[int, int] = {}  # each packet's size, by the number that acknowledges it

    def on_send(packet: bytes) -> None:
        segment = Segment.decode(Packet.decode(packet).payload)
        rows.append(_mark("sent", clock.now / SECOND, len(packet)))
        if segment.length:
            waiting[segment.seq + segment.length] = len(packet)

    def on_receive(packet: bytes) -> None:
        segment = Segment.decode(Packet.decode(packet).payload)
        now = clock.now / SECOND
        covered = [end for end in waiting if (segment.ack - end) & MASK < MASK // 2]
        if covered or segment.flags & SYN:
            rows.append(_mark("acknowledged", now, *map(waiting.pop, covered)))
        rows.append(_mark("acknowledgments", now, len(packet)))

    def on_goal() -> None:
        sink.transport.close()
        clock.call_at(clock.now + PATH.rtt, ended.succeed, None)  # the server has answered by then

    bed.network.servers.on_send.append(on_send)
    bed.network.servers.on_receive.append(on_receive)
    ended = clock.event()
    sink = Counting(2**20, on_goal)
    bed.serve("tcp", Program(partial(BulkSource, 2**20)))
    bed.client.run(partial(bed.prepare(), sink))
    clock.run(ended)
    return rows


def summary(table: DataFrame) -> DataFrame:
    rows = []
    table = table.assign(packets=table.get("packets", 1))
    for sender, marks in table.groupby("sender", sort=False):
        end = marks.loc[marks["series"] == "acknowledged", "time_s"].max()
        sent, acks = (marks[marks["series"] == name] for name in ("sent", "acknowledgments"))
        counts = [each[unit].sum() for each in (sent, acks) for unit in ("packets", "bytes")]
        rows.append((sender, round(end, 3), round(end / RTT_S, 2), PAPER[str(sender)], *counts))
    columns = ["sender", "seconds", "round trips", "paper", "packets sent", "bytes sent"]
    return DataFrame(rows, columns=[*columns, "packets received", "bytes received"])


def timing(sender: str, table: DataFrame) -> plot.Figure:
    """Time runs upward, so a flat stretch is a burst and a slope is pacing. Compare the last
    acknowledgment with the dashed line, where the paper's transfer ends.
    """
    figure, axes = plot.panel(_TITLES[sender])
    marks = table[table["sender"] == sender]
    marks = marks.assign(total=marks.groupby("series")["bytes"].cumsum() / 1000)
    plot.lines(axes, marks, "total", "time_s", "series", _SERIES, ms=3, mew=0.5)
    plot.rule(axes, f"The paper's end: {PAPER[sender]} round trips", y=PAPER[sender] * RTT_S)
    trips = [trip * RTT_S for trip in range(13)]
    y = "Time (s), with a line each round trip"
    plot.label(axes, "Bytes so far (kB)", y, grid="y", yticks=trips)
    axes.set(xlim=(-20, 1300), ylim=(-0.02, max(trips[-1], table["time_s"].max()) + 0.02))
    keys = [plot.key(text, mark, color=ink) for text, ink, mark, _ in _SERIES.values()]
    return plot.legend(figure, 2, [*keys, axes.lines[-1]])


_SLOW_CUBIC = (
    "The cause is unknown. The paper's CUBIC sent less than its BBR in the seventh round trip, and "
    "it does not say what held it back. Ours doubles its window to the end."
)


def claims(table: DataFrame) -> list[Claim]:
    found = summary(table).set_index("sender")
    trips = found["round trips"]

    def timed(name: str, sender: str, *columns: str, cause: str = "") -> Claim:
        theirs = {"round trips": PAPER[sender], "seconds": 1.268}
        paper = {column: theirs[column] for column in ("round trips", *columns)}
        ours = {column: found[column][sender] for column in paper}
        return judge(f"mctiny.{name}", "predicted", paper, ours, 0.10, cause=cause)

    judged = []
    if "cubic" in trips:
        judged.append(_with_packets(timed("tcp-cubic", "cubic", cause=_SLOW_CUBIC), found))
    if "bbr" in trips:
        judged.append(timed("tcp-bbr", "bbr"))
    if "mctiny" in trips:
        judged.append(timed("latency", "mctiny", "seconds"))
    if len(trips) == len(PAPER):
        judged.append(_ordering({str(sender): each for sender, each in trips.items()}))
    return judged


def _with_packets(time: Claim, found: DataFrame) -> Claim:
    """They have a tolerance of their own."""
    sent = found["packets sent"]["cubic"]
    paper = {"round trips": PAPER["cubic"], "packets sent": _PACKETS}
    holds = time.verdict == "holds" and between(sent / _PACKETS, 0.98, 1.02)
    note = f"{time.note} Packets are {sent / _PACKETS - 1:+.1%} against a tolerance of 2%."
    return decide(time.id, time.kind, paper, {**time.measured, "packets sent": sent}, holds, note)


def _ordering(trips: dict[str, float]) -> Claim:
    behind = round(trips["mctiny"] - trips["bbr"], 2)
    ours = {f"{sender}, round trips": each for sender, each in trips.items()}
    paper = "BBR is fastest, then CUBIC, then McTiny, which is 2.4 round trips behind BBR, within 1"
    tests = {
        "CUBIC is not behind BBR": trips["bbr"] < trips["cubic"],
        "McTiny is not behind CUBIC": trips["cubic"] < trips["mctiny"],
        f"McTiny is {behind:g} behind BBR": abs(behind - 2.4) <= 1,
    }
    misses = [miss for miss, passes in tests.items() if not passes]
    cause = f"{', and '.join(misses)}. The cause is unknown."
    ours["McTiny behind BBR"] = behind
    return decide("mctiny.ordering", "shape", paper, ours, not misses, cause=cause)


FIGURES = {f"figure-{number}": partial(timing, sender) for number, sender in enumerate(PAPER, 2)}
_TCP = ["mctiny.tcp-cubic", "mctiny.tcp-bbr"]
_MCTINY = ["mctiny.latency", "mctiny.ordering"]
_TOTALS = {"marks": "off"}
VARIANTS = {
    "no-slow-start": Control(
        "an initial window of 500, and so hardly a slow start",
        _TCP + _MCTINY,
        {"initial_window": 500},
        _TOTALS,
    ),
    "today": today(*_TCP, "mctiny.ordering", **_TOTALS),
    "free-cpu": Variant(
        "a free CPU", _TCP + _MCTINY, {"cpu": "free"}, _TOTALS, "So it tests only round trips."
    ),
    "window-of-10": Variant(
        "McTiny's first window at TCP's 10, not its authors' 20",
        _MCTINY,
        {"initial_window": 10},
        _TOTALS,
    ),
}
EXPERIMENT = Experiment(
    TransferParameters, {}, points, measure, summary, FIGURES, claims, variants=VARIANTS
)
