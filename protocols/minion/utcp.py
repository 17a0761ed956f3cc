"""uTCP (§4): other queues for the one TCP, and the interface to them. The wire does not change."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from heapq import heappop, heappush
from itertools import count

from protocols.streams import OnSend, SendQueue, StreamProtocol, Transport
from protocols.tcp import Connection, ReceiveQueue, Settings, State


def unordered(settings: Settings) -> Settings:
    """SO_UNORDERED and SO_UNORDEREDSEND. The application must be an `UnorderedProtocol`."""
    return replace(settings, receive_queue=UnorderedReceiveQueue, send_queue=PrioritySendQueue)


class UnorderedTransport:
    """A TCP connection whose writes have priorities, if its send queue is uTCP's (§3.3)."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    @property
    def segment_size(self) -> int:
        return self._connection.channel.segment_size

    def write(self, data: bytes, on_send: OnSend = None, priority: int = 0) -> None:
        connection, sender = self._connection, self._connection.sender
        if not isinstance(sender.queue, PrioritySendQueue):
            connection.write(data, on_send)
        elif not (sender.closing or connection.state is State.CLOSED):
            sender.queue.push(data, on_send, priority)
            connection.flush()

    def close(self) -> None:
        self._connection.close()

    def abort(self, error: Exception) -> None:
        self._connection.abort(error)


class UnorderedProtocol(StreamProtocol):
    """An application of uTCP. On plain TCP it runs too, and gets everything in order (§3.3)."""

    transport: UnorderedTransport
    position = 0
    """The offset of the first byte that has not come in order."""
    lost = False

    def connection_made(self, transport: Transport) -> None:
        assert isinstance(transport, Connection)
        super().connection_made(UnorderedTransport(transport))

    def segment_received(self, offset: int, data: bytes, in_order: bool) -> None:
        """`offset` counts from 0. What comes out of order comes again in order (§7)."""

    def data_received(self, data: bytes) -> None:
        self.position += len(data)
        self.segment_received(self.position - len(data), data, True)

    def connection_lost(self, error: Exception | None) -> None:
        self.lost = True
        super().connection_lost(error)


class UnorderedReceiveQueue(ReceiveQueue):
    """§4.1. A segment that is delivered early stays queued, so the window is exactly TCP's."""

    def __init__(self) -> None:
        super().__init__()
        self._arrivals: deque[int] = deque()

    def put(self, position: int, data: bytes) -> None:
        super().put(position, data)
        self._arrivals.append(position)

    def deliver(self, application: StreamProtocol) -> None:
        if not isinstance(application, UnorderedProtocol):
            raise TypeError("uTCP delivers only to an UnorderedProtocol")
        super().deliver(application)
        while self._arrivals and not application.lost:
            position = self._arrivals.popleft()
            if data := self.pieces.get(position):
                application.segment_received(position, data, False)


class PrioritySendQueue(SendQueue):
    """§4.2. A write takes its place in the stream only as its first byte leaves."""

    def __init__(self) -> None:
        super().__init__()
        self._waiting: list[tuple[int, int, bytes, OnSend]] = []
        self._waiting_size = 0
        self._order = count()

    def push(self, data: bytes, on_send: OnSend = None, priority: int = 0) -> None:
        """The higher priority leaves first, and equals keep their order."""
        if data:
            heappush(self._waiting, (-priority, next(self._order), data, on_send))
            self._waiting_size += len(data)
            self.size += len(data)

    def take(self, limit: int) -> tuple[bytes, list[Callable[[], None]]]:
        while self._waiting and self.size - self._waiting_size < limit:
            _, _, data, on_send = heappop(self._waiting)
            self._waiting_size -= len(data)
            self.writes.append((data, on_send))
        return super().take(limit)
