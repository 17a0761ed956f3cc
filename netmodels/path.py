"""A path between clients and a server."""

from dataclasses import dataclass, replace
from typing import Protocol

from netmodels.element import Element, Sink, Site
from netmodels.link import Link
from netmodels.queues import DropTail
from protocols.runtime import MS


class Middlebox(Protocol):
    """An element that sees both directions."""

    def attach(self, site: Site, up: Sink, down: Sink) -> tuple[Sink, Sink]:
        """Return its inputs, given its outputs: toward the server, and toward the clients."""


@dataclass(frozen=True)
class Path:
    up: Link
    """From the clients to the server."""
    down: Link
    mtu: int = 1500
    ipv6: bool = False
    middleboxes: tuple[Middlebox, ...] = ()
    """In the clients' access network, the one nearest to them first."""

    @classmethod
    def symmetric(cls, rtt: int = 100 * MS, rate: int = 100_000_000, queue: int = 1000) -> "Path":
        return cls(
            Link(rate, rtt // 2, DropTail(queue)), Link(rate, rtt - rtt // 2, DropTail(queue))
        )

    @property
    def rtt(self) -> int:
        return self.up.delay + self.down.delay

    def with_faults(self, up: tuple[Element, ...] = (), down: tuple[Element, ...] = ()) -> "Path":
        """This path, with more elements ahead of each queue."""
        return replace(
            self,
            up=replace(self.up, before=self.up.before + up),
            down=replace(self.down, before=self.down.before + down),
        )
