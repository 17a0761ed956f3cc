"""Firewalls that refuse what they do not expect."""

from collections import Counter
from dataclasses import dataclass

from netmodels.element import Site
from netmodels.middleboxes.inspector import Filter, Flow, Handler, Inspector, Transit
from protocols.codec import BadPacket
from protocols.ip.wire import UDP, Datagram
from protocols.tcp import wire
from protocols.tcp.wire import Segment

_KNOWN_OPTIONS = {wire.MSS, wire.WINDOW_SCALE, wire.SACK_PERMITTED, wire.SACK}  # and timestamps


@dataclass(frozen=True)
class BlockUdp(Filter):
    def inspect(self, inner: Segment | Datagram) -> None:
        if isinstance(inner, Datagram):
            raise BadPacket("block-udp: dropped")


@dataclass(frozen=True)
class StripOptions(Filter):
    def inspect(self, inner: Segment | Datagram) -> None:
        if isinstance(inner, Segment):
            inner.options = tuple(option for option in inner.options if option[0] in _KNOWN_OPTIONS)


@dataclass(frozen=True)
class DropUnknownOptions(Filter):
    def inspect(self, inner: Segment | Datagram) -> None:
        if isinstance(inner, Segment) and not _KNOWN_OPTIONS.issuperset(dict(inner.options)):
            raise BadPacket("drop-unknown-options: dropped")


@dataclass(frozen=True)
class DropSynData(Filter):
    def inspect(self, inner: Segment | Datagram) -> None:
        if isinstance(inner, Segment) and inner.flags & wire.SYN and inner.payload:
            raise BadPacket("drop-syn-data: dropped")


@dataclass(frozen=True)
class UdpOneReply(Inspector):
    """A firewall that expects UDP to be questions and answers (TurboTLS §3)."""

    def handler(self, site: Site, forward: Handler) -> Handler:
        unanswered: Counter[Flow] = Counter()

        def handle(packet: Transit) -> None:
            if packet.protocol == UDP:
                if not packet.up and not unanswered[packet.flow]:
                    raise BadPacket("udp-one-reply: dropped")
                unanswered[packet.flow] += 1 if packet.up else -1
            forward(packet)

        return handle
