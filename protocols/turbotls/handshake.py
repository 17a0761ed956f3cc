"""One handshake at the server, from its first UDP request until a TCP connection takes it."""

from collections import deque

from protocols.codec import BadPacket
from protocols.ip import Endpoint
from protocols.runtime import Runtime, Timer
from protocols.streams import Backpressure, Layer, OnSend, StreamProtocol, Transport
from protocols.tls import TlsStream
from protocols.tls.records import MAX_CONTENT
from protocols.turbotls import wire
from protocols.turbotls.reassembly import Reassembly

MAX_REQUESTS = 128
ENTRY_BYTES = 128
"""The ledger's entry for a waiting handshake, beside its hello, its flight and TLS's own state."""


class Handshake(Layer):
    """The transport under a TLS server: first a buffer for its flight, then a TCP connection."""

    def __init__(self, runtime: Runtime, client: Endpoint, total: int, timer: Timer) -> None:
        super().__init__(StreamProtocol())
        self.client, self.timer = client, timer
        self.hello = Reassembly(total)
        self.answered = self.alive = self.took_early_data = False
        self._memory, self._backpressure = runtime.memory, Backpressure()
        self._requests: set[int] = set()
        self._replies: deque[wire.Fragment] = deque()
        self._released = self._by_udp = self._budget = 0
        self._flight: bytes | None = b""  # None once there is a TCP connection
        self._tls: TlsStream
        self._memory.enter(self, ENTRY_BYTES + total)

    def add(self, request: wire.Fragment) -> None:
        if request.offset in self._requests:
            raise BadPacket("turbotls: duplicate")
        if len(self._requests) >= MAX_REQUESTS:
            raise BadPacket("turbotls: too many requests")
        self.hello.add(request)
        self._requests.add(request.offset)

    def answer(self, tls: TlsStream, connection_id: bytes, room: int) -> None:
        """An answer to early data is cut to the requests at hand, and the rest waits for TCP."""
        self.application = self._tls = tls
        self.answered = self.alive = True
        self._budget = len(self._requests) * room
        tls.record_size = room // 2  # the client can read only the records that come whole
        tls.connection_made(self)
        if self.alive:
            tls.data_received(bytes(self.hello.buffer))
        tls.record_size = MAX_CONTENT
        self.took_early_data = tls.engine.early_data_accepted
        flight = (self._flight or b"")[: self._budget if self.took_early_data else None]
        self._by_udp = len(flight)
        self._replies += wire.fragment(connection_id, flight, room)

    def release(self) -> list[wire.Fragment]:
        count = min(len(self._requests) - self._released, len(self._replies))
        self._released += count
        return [self._replies.popleft() for _ in range(count)]

    def move_to(self, transport: Transport, fell_back: bool) -> None:
        """A client that fell back has used none of the replies, so it gets all again."""
        flight, self._flight, self.transport = self._flight or b"", None, transport
        if rest := flight[0 if fell_back else self._by_udp :]:
            transport.write(rest)
        self._backpressure.update(0, self._tls)

    def write(self, data: bytes, on_send: OnSend = None) -> None:
        if self._flight is None:
            super().write(data, on_send)
            return
        self._flight += data
        self._memory.enter(self, ENTRY_BYTES + len(self.hello.buffer) + len(self._flight))
        if len(self._flight) >= self._budget:
            self._tls.record_size = MAX_CONTENT
        self._backpressure.update(len(self._flight), self._tls)

    def abort(self, error: Exception) -> None:
        if self._flight is None:
            super().abort(error)
        elif self.alive:
            self.alive = False
            self.connection_lost(error)
