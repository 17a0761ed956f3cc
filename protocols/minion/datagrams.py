"""Minion's one interface (§3.2), in the shape of asyncio's: reliable datagrams, in any order."""

from abc import ABC, abstractmethod
from typing import Protocol

from protocols.minion.utcp import UnorderedProtocol
from protocols.runtime import Runtime
from protocols.streams import BaseProtocol, BaseTransport, OnSend, Relay


class DatagramTransport(BaseTransport, Protocol):
    """What an application sends to."""

    max_size: int

    @property
    def segment_room(self) -> int:
        """The largest datagram that, framed, is sure to be no longer than a TCP segment."""

    def send(self, data: bytes, on_send: OnSend = None, priority: int = 0) -> None:
        """Send 1 to `max_size` bytes, ahead of waiting datagrams of lower priority if possible."""


class DatagramProtocol(BaseProtocol[DatagramTransport]):
    def datagram_received(self, data: bytes) -> None:
        """Called exactly once for each datagram."""


def check_size(datagram: bytes, max_size: int) -> None:
    if not 1 <= len(datagram) <= max_size:
        raise ValueError(f"a datagram has 1 to {max_size} bytes, not {len(datagram)}")


class Framing(Relay[DatagramProtocol], ABC):
    """A protocol to the stream below, and a `DatagramTransport` to the application above."""

    max_size: int

    @property
    @abstractmethod
    def segment_room(self) -> int: ...

    @abstractmethod
    def _write(self, datagram: bytes, on_send: OnSend, priority: int) -> None: ...

    def send(self, data: bytes, on_send: OnSend = None, priority: int = 0) -> None:
        check_size(data, self.max_size)
        self._write(data, on_send, priority)


class TcpFraming(UnorderedProtocol, Framing):
    """Goes directly on a TCP connection. Its ledger entry is the datagrams that are not whole."""

    def __init__(self, runtime: Runtime, application: DatagramProtocol) -> None:
        super().__init__(application)
        self._runtime = runtime

    def connection_lost(self, error: Exception | None) -> None:
        self._runtime.memory.release(self)
        super().connection_lost(error)

    def _fail(self, reason: str) -> None:
        """To drop a datagram and go on would break the promise that each one arrives."""
        self._runtime.counters[reason] += 1
        self.abort(ConnectionError(reason))
