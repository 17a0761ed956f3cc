"""One byte stream as numbered datagrams, so that a stream's application can run on Minion.

This is not in the paper. It stands where msTCP does (§8.4), and uses only the datagram interface.
"""

from collections import deque

from protocols.codec import split
from protocols.minion.datagrams import DatagramProtocol, DatagramTransport
from protocols.runtime import Runtime
from protocols.streams import OnSend, StreamProtocol

HEADER = 4
MAX_HELD = 64 << 20
"""TCP's window bounds what waits here for an honest peer, but not for one that skips a number."""


class OrderedStream(DatagramProtocol):
    """The `Transport` of `application`. Its ledger entry is the datagrams that wait their turn."""

    def __init__(self, runtime: Runtime, application: StreamProtocol) -> None:
        self._runtime, self._application = runtime, application
        self._outgoing: deque[tuple[bytes, OnSend]] = deque()
        self._held: dict[int, bytes] = {}
        self._numbered = self._expected = self._held_size = 0

    def connection_made(self, transport: DatagramTransport) -> None:
        self.transport = transport
        self._application.connection_made(self)

    def datagram_received(self, data: bytes) -> None:
        number, memory = int.from_bytes(data[:HEADER]), self._runtime.memory
        if len(data) <= HEADER or number < self._expected or number in self._held:
            self._fail("minion: bad stream datagram")
        elif number == self._expected:
            self._deliver(data)
        elif self._held_size + len(data) > MAX_HELD or not memory.has_room(len(data)):
            self._fail("minion: no memory to reorder")
        else:
            self._held[number] = data
            self._held_size += len(data)
            memory.enter(self, self._held_size)

    def eof_received(self) -> None:
        if self._held:
            self._fail("minion: the stream ended with a gap")
        else:
            self._application.eof_received()

    def pause_writing(self) -> None:
        self._application.pause_writing()

    def resume_writing(self) -> None:
        self._application.resume_writing()

    def connection_lost(self, error: Exception | None) -> None:
        self._runtime.memory.release(self)
        self._application.connection_lost(error)

    def write(self, data: bytes, on_send: OnSend = None) -> None:
        for piece in split(data, self.transport.segment_room - HEADER):
            self._outgoing.append((self._numbered.to_bytes(HEADER) + piece, on_send))
            self._numbered += 1
            on_send = None
        self._flush()

    def close(self) -> None:
        self._flush()
        self.transport.close()

    def abort(self, error: Exception) -> None:
        self.transport.abort(error)

    def _flush(self) -> None:
        """Sending may call the application, whose next write or close must come after this one."""
        while self._outgoing:
            self.transport.send(*self._outgoing.popleft())

    def _deliver(self, first: bytes) -> None:
        ready = [first]
        while datagram := self._held.pop(self._expected + len(ready), None):
            self._held_size -= len(datagram)
            ready.append(datagram)
        self._expected += len(ready)
        self._runtime.memory.enter(self, self._held_size)
        self._application.data_received(b"".join(datagram[HEADER:] for datagram in ready))

    def _fail(self, reason: str) -> None:
        self._runtime.counters[reason] += 1
        self.abort(ConnectionError(reason))
