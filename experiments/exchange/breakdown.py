"""Where a trial's time went: its critical path, followed back from the last byte.

The simulator says what each step of the path waited for. Here, each crossing of the path's
propagation delay is put down to the reason that it was needed.

Where a page's connections wait behind one another on a link, the path passes from one to the next.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from protocols.runtime import SECOND
from sim.causes import Packet, Step, Turn, Wait
from sim.log import CLIENT, EventLog

PARTS = {
    "lookup": "round trips to look the name up",
    "handshake": "round trips of the handshake",
    "propagation": "the request and the response crossing the path",
    "window": "round trips waiting for the window",
    "recovery": "round trips to notice a loss",
    "timer": "waiting for a timer",
    "pacing": "waiting for the pacer",
    "serialisation": "a link sending this trial's packets",
    "queueing": "a link sending others' packets",
    "jitter": "jitter and reordering",
    "cpu": "a host working for this trial",
    "cpu_queueing": "the server working for others",
    "application": "the application had nothing to send",
    "outage": "waiting for a new address",
}
_HOLDING_BACK = ("window", "recovery", "pacing")
"""These cost only the time that they leave the link idle. The rest is serialisation."""


@dataclass
class _Crossing:
    packet: Packet
    start: int
    end: int
    part: str = "propagation"


class _Busy:
    """The time that one link spent on the trial's packets."""

    def __init__(self, transmissions: list[tuple[int, int]]) -> None:
        self._transmissions = transmissions
        self._totals = [0, *accumulate(end - start for start, end in transmissions)]

    def until(self, time: int) -> int:
        begun = bisect_left(self._transmissions, (time,))
        return begun and self._totals[begun] - max(self._transmissions[begun - 1][1] - time, 0)


def break_down(log: EventLog, first_send_s: float | None, complete_s: float) -> dict[str, float]:
    """Seconds for each of `PARTS`."""
    origin = log.origin.time
    path = list(_last_step(log, origin + round(complete_s * SECOND)).path())[::-1]
    waits = [(before.time, step) for before, step in pairwise(path) if step.time > before.time]
    crossings: dict[Packet | None, _Crossing] = {}
    for start, step in waits:
        if step.wait is Wait.PROPAGATION and step.packet:  # twice, for a server that is farther off
            crossings.setdefault(step.packet, _Crossing(step.packet, start, 0)).end = step.time
    _explain([*crossings.values()], path, origin, origin + round((first_send_s or 0) * SECOND))
    links = list(map(_Busy, log.transmissions))
    times = dict.fromkeys(PARTS, 0)
    for start, step in waits:
        is_crossing = step.wait is Wait.PROPAGATION and step.packet
        part = crossings[step.packet].part if is_crossing else step.wait
        busy = max(link.until(step.time) - link.until(start) for link in links)
        overlap = busy if part in _HOLDING_BACK else 0
        times["serialisation"] += overlap
        times[part] += step.time - start - overlap
    return {part: time / SECOND for part, time in times.items()}


def _last_step(log: EventLog, end: int) -> Step:
    """In the turn that took the last byte; or, for a run that ends by the clock, after the last."""
    begun = [turn for turn in log.turns if turn.time <= end]

    def rank(turn: Turn) -> tuple[int, bool, bool]:
        return min(turn.end or end, end), turn.packet is not None, turn.host == CLIENT

    last = max(reversed(begun), key=rank, default=log.origin)
    return last.then(end, Wait.APPLICATION)


def _explain(crossings: list[_Crossing], path: list[Step], origin: int, first_send: int) -> None:
    """A later reason overrides an earlier one."""
    early = [crossing for crossing in crossings if crossing.end <= first_send]
    if early and early[-1].packet.up:  # it is the request, where the server sends the first data
        early.pop()
    for crossing in early:
        crossing.part = "handshake"
    starts = [crossing.start for crossing in crossings]
    for part, is_again in (("window", False), ("recovery", True)):
        for since, until in _waits(path, origin, is_again).items():
            for crossing in _between(crossings, bisect_left(starts, since), until):
                crossing.part = part
    for crossing in crossings:
        ends = crossing.packet.sender or "", crossing.packet.receiver or ""
        if any(end.startswith("resolver") for end in ends):
            crossing.part = "lookup"
    # A later connection's handshake, or a first that early data did not shorten after all.
    awaited = {step.packet for step in path if isinstance(step, Turn) and step.advances_handshake}
    for there, back in pairwise(each for each in crossings[:-1] if each.part == "propagation"):
        last = back if back.packet.receiver else there  # a proxy's handshake is not in the log
        if there.packet.up and not back.packet.up and last.packet in awaited:
            there.part = back.part = "handshake"


def _waits(path: list[Step], origin: int, is_again: bool) -> dict[int, int]:
    """From when to when data on the path waited: to leave at all, or to leave again."""
    waits: dict[int, int] = {}
    for packet in dict.fromkeys(step.packet for step in path if step.packet):
        for data in packet.contents:
            if data.fields["waited_ns"] and data.fields["retransmission"] == is_again:
                sent = origin + data.time
                since = sent - data.fields["waited_ns"]
                waits[since] = max(waits.get(since, 0), sent)
    return waits


def _between(crossings: Sequence[_Crossing], first: int, until: int) -> Iterator[_Crossing]:
    for index in range(first, len(crossings)):
        if crossings[index].end > until:
            break
        yield crossings[index]
