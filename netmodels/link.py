"""One direction of a link: a queue, then serialisation, then the propagation delay."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import Protocol

from netmodels.element import Element, Sink, Site
from netmodels.queues import DropTail
from netmodels.trace import Trace
from protocols.runtime import SECOND


@dataclass(frozen=True)
class Link:
    rate: int | Trace
    """Bits a second, or a recording of when bytes may cross."""
    delay: int
    queue: DropTail = DropTail()
    overhead: int = 0
    """Link-layer bytes a packet. Without it, the rate counts IP bytes."""
    before: tuple[Element, ...] = ()
    """Elements that a packet meets ahead of the queue, such as loss."""
    after: tuple[Element, ...] = ()
    """Elements at the far end, such as jitter."""

    @property
    def mean_rate(self) -> int:
        return max(self.rate.mean_rate, 1) if isinstance(self.rate, Trace) else self.rate

    def attach(self, site: Site, out: Sink) -> Sink:
        return Wire(self, site, out).put

    def serialiser(self, origin: int) -> Callable[[int, int], int]:
        """From the time that so many bytes start to leave, to the time that they have left."""
        rate = self.rate
        if isinstance(rate, Trace):
            return rate.player(origin)
        return lambda start, size: start + size * 8 * SECOND // rate


class Probe(Protocol):
    """Is told what a wire does, with the times at which it would have happened."""

    def on_put(self, packet: bytes) -> None: ...

    def on_queue(self, time: int) -> None:
        """The queue's length may have changed."""

    def on_transmit(self, packet: bytes, start: int, end: int) -> None: ...

    def on_hasten(self, packet: bytes, end: int) -> None:
        """The last transmission ends sooner than was said."""

    def on_arrive(self, packet: bytes) -> None: ...


class Wire:
    """It spends one event on a packet: its arrival.

    The queue is served late, at the next arrival or departure, but with the times at which it
    would have been served. No packet can tell the difference.
    """

    def __init__(self, link: Link, site: Site, out: Sink) -> None:
        self._site = site
        self._clock = site.clock
        self._out = out
        self._link = link
        self._delay = link.delay
        self._overhead = link.overhead
        self._serialise = link.serialiser(site.clock.now)
        self._queue = link.queue.build(site)
        self._free_at = 0
        self._sending = b""
        self._sending_due = 0  # at the far end
        self._hastened: set[tuple[int, bytes]] = set()  # arrivals that are no longer due
        self._has_queued = False
        self.carried = self.waited = 0
        """Packets that it has sent, and the time that they spent in the queue, in all."""
        self.probe: Probe | None = None

    @property
    def queued(self) -> int:
        return len(self._queue.waiting)

    @property
    def served_until(self) -> int:
        """The time at which what the queue does now would have happened."""
        return min(self._clock.now, self._free_at)

    def put(self, packet: bytes) -> None:
        if len(packet) > self._site.mtu:
            self._site.drop(packet, "over the MTU")
            return
        now = self._clock.now
        if self._queue.waiting:
            self.catch_up(now)
        if self.probe:
            self.probe.on_put(packet)
        if self._free_at <= now:
            if self._has_queued:
                self._has_queued = False
                self._queue.on_idle()
            self._transmit(packet, now)
        else:
            self._has_queued = True
            self._queue.push(packet, now)
            if self.probe:
                self.probe.on_queue(now)

    def change(self, link: Link, out: Sink) -> None:
        """Become another link. What waits leaves at the new rate, and what has left arrives."""
        now = self._clock.now
        self.catch_up(now)
        if link.rate != self._link.rate:
            self._serialise = link.serialiser(now)
            if self._free_at > now:
                self._hasten(self._serialise(now, len(self._sending) + link.overhead), link.delay)
        if link.queue != self._link.queue:
            waiting = sorted(self._queue.waiting, key=itemgetter(0))
            self._queue = link.queue.build(self._site)
            for came, packet in waiting:
                self._queue.push(packet, came)
        self._out = out
        self._link = link
        self._delay = link.delay
        self._overhead = link.overhead
        if self._free_at > now:  # with less delay, the next arrival would serve the queue too late
            self._clock.call_at(self._free_at, self.catch_up, self._free_at)

    def catch_up(self, now: int) -> None:
        while self._free_at <= now and self._queue.waiting:
            self._transmit(self._queue.pop(self._free_at), self._free_at)
            self.waited += self._queue.sojourn

    def _hasten(self, end: int, delay: int) -> None:
        """The packet being sent starts again if that is quicker, as in a trace's dead spell."""
        if end < self._free_at:
            self._hastened.add((self._sending_due, self._sending))
            self._free_at = end
            self._sending_due = end + delay
            self._clock.call_at(self._sending_due, self._arrive, self._sending)
            if self.probe:
                self.probe.on_hasten(self._sending, end)

    def _transmit(self, packet: bytes, start: int) -> None:
        self.carried += 1
        self._sending = packet
        self._free_at = end = self._serialise(start, len(packet) + self._overhead)
        self._sending_due = due = end + self._delay
        self._clock.call_at(due, self._arrive, packet)
        if self.probe:
            self.probe.on_queue(start)
            self.probe.on_transmit(packet, start, end)

    def _arrive(self, packet: bytes) -> None:
        if self._hastened and (arrival := (self._clock.now, packet)) in self._hastened:
            self._hastened.remove(arrival)
            return
        if self._queue.waiting:
            self.catch_up(self._clock.now)
        if self.probe:
            self.probe.on_arrive(packet)
        self._out(packet)
