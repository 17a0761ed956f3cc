"""Faults that deliver a packet late, out of order, twice or damaged."""

from dataclasses import dataclass

from netmodels.element import Sink, Site


@dataclass(frozen=True)
class Jitter:
    """Delays each packet by a uniform amount up to `most`."""

    most: int
    keep_order: bool = True
    """If so, a packet also waits for those ahead of it."""

    def attach(self, site: Site, out: Sink) -> Sink:
        last = 0

        def put(packet: bytes) -> None:
            nonlocal last
            due = site.clock.now + site.random.randint(0, self.most)
            last = max(last, due) if self.keep_order else due
            site.clock.call_at(last, out, packet)

        return put


@dataclass(frozen=True)
class Reordering:
    """Holds some packets back, so that those behind overtake them."""

    probability: float
    delay: int

    def attach(self, site: Site, out: Sink) -> Sink:
        def put(packet: bytes) -> None:
            if site.random.random() < self.probability:
                site.counters["held back"] += 1
                site.clock.call_at(site.clock.now + self.delay, out, packet)
            else:
                out(packet)

        return put


@dataclass(frozen=True)
class Duplication:
    probability: float

    def attach(self, site: Site, out: Sink) -> Sink:
        def put(packet: bytes) -> None:
            out(packet)
            if site.random.random() < self.probability:
                site.counters["duplicated"] += 1
                out(packet)

        return put


@dataclass(frozen=True)
class Corruption:
    """Flips one bit of some packets, and leaves their checksums as they were."""

    probability: float

    def attach(self, site: Site, out: Sink) -> Sink:
        def put(packet: bytes) -> None:
            if site.random.random() < self.probability:
                site.counters["corrupted"] += 1
                packet = flip_bit(site, packet)
            out(packet)

        return put


def flip_bit(site: Site, data: bytes) -> bytes:
    damaged = bytearray(data)
    damaged[site.random.randrange(len(data))] ^= 1 << site.random.randrange(8)
    return bytes(damaged)
