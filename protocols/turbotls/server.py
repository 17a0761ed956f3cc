"""The server: it answers hellos on UDP, and hands each to the TCP connection that names it.

No request draws more than one reply (§3), and what waits for a TCP connection is bounded and
flushed (§5.2).
"""

from collections import OrderedDict, deque
from collections.abc import Callable

from protocols.codec import BadPacket
from protocols.ip import Endpoint, Udp
from protocols.runtime import SECOND
from protocols.streams import Layer, OnSend, StreamProtocol, Transport
from protocols.tcp import Settings, Tcp
from protocols.turbotls import wire
from protocols.turbotls.reassembly import Reassembly

LIFETIME = 2 * SECOND  # §5.2
MAX_HELLO = 1 << 14
MAX_REQUESTS = 128
ENTRY_BYTES = 128
"""The ledger's entry for a waiting handshake, beside its hello, its flight and TLS's own state."""


class Server:
    """`accept` makes a TLS server with its application. The TCP port serves plain TLS too."""

    def __init__(
        self,
        tcp: Tcp,
        udp: Udp,
        port: int,
        accept: Callable[[], StreamProtocol],
        settings: Settings = Settings(),
        max_waiting: int = 4096,
    ) -> None:
        self.runtime, self.accept = tcp.runtime, accept
        self._max_waiting, self._room = max_waiting, wire.room(udp.max_payload)
        self._waiting: OrderedDict[bytes, _Handshake] = OrderedDict()
        self._timer = self.runtime.timer(self._flush)
        self._socket = udp.bind(self, port)
        tcp.listen(port, lambda: _Sorter(self), settings)

    def datagram_received(self, data: bytes, sender: Endpoint) -> None:
        request = wire.Fragment.decode(data)
        handshake = self._waiting.get(request.connection_id) or self._admit(request, sender)
        if sender != handshake.client:
            raise BadPacket("turbotls: not our handshake")
        handshake.add(request)
        if not handshake.hello.missing and not handshake.answered:
            flight = handshake.answer(self.accept())
            handshake.replies += wire.fragment(request.connection_id, flight, self._room)
            self.runtime.memory.enter(handshake, ENTRY_BYTES + request.total + len(flight))
        for reply in handshake.release():
            self._socket.sendto(reply.encode(), sender)

    def claim(self, connection_id: bytes) -> "_Handshake | None":
        handshake = self._waiting.get(connection_id)
        return self._forget(connection_id) if handshake and handshake.alive else None

    def _admit(self, request: wire.Fragment, sender: Endpoint) -> "_Handshake":
        # A full server turns new clients away, which costs them only the wait. Evicting one
        # that it has answered would cost that client a new connection.
        size = ENTRY_BYTES + request.total
        if request.total > MAX_HELLO:
            raise BadPacket("turbotls: hello too long")
        if len(self._waiting) >= self._max_waiting or not self.runtime.memory.has_room(size):
            raise BadPacket("turbotls: buffer full")
        handshake = _Handshake(sender, request.total, self.runtime.now + LIFETIME)
        self._waiting[request.connection_id] = handshake
        self.runtime.memory.enter(handshake, size)
        if self._timer.deadline is None:
            self._timer.start(handshake.expiry)
        return handshake

    def _flush(self) -> None:
        while self._waiting:
            connection_id, oldest = next(iter(self._waiting.items()))
            if oldest.expiry > self.runtime.now:
                self._timer.start(oldest.expiry)
                return
            self._forget(connection_id).abort(TimeoutError("no TCP connection claimed it"))

    def _forget(self, connection_id: bytes) -> "_Handshake":
        handshake = self._waiting.pop(connection_id)
        self.runtime.memory.release(handshake)
        return handshake


class _Handshake(Layer):
    """The transport under a TLS server: first a buffer for its flight, then a TCP connection."""

    def __init__(self, client: Endpoint, total: int, expiry: int) -> None:
        super().__init__(StreamProtocol())
        self.client, self.expiry = client, expiry
        self.hello = Reassembly(total)
        self.replies: deque[wire.Fragment] = deque()
        self.answered = self.alive = False
        self._requests: set[int] = set()
        self._released = 0
        self._flight: bytes | None = b""  # None once there is a TCP connection

    def add(self, request: wire.Fragment) -> None:
        if request.offset in self._requests:
            raise BadPacket("turbotls: duplicate")
        if len(self._requests) >= MAX_REQUESTS:
            raise BadPacket("turbotls: too many requests")
        self.hello.add(request)
        self._requests.add(request.offset)

    def answer(self, tls: StreamProtocol) -> bytes:
        self.application, self.answered, self.alive = tls, True, True
        tls.connection_made(self)
        if self.alive:
            tls.data_received(bytes(self.hello.buffer))
        return self._flight or b""

    def release(self) -> list[wire.Fragment]:
        count = min(len(self._requests) - self._released, len(self.replies))
        self._released += count
        return [self.replies.popleft() for _ in range(count)]

    def connection_made(self, transport: Transport) -> None:
        self.transport, self._flight = transport, None

    def write(self, data: bytes, on_send: OnSend = None) -> None:
        if self._flight is None:
            super().write(data, on_send)
        else:
            self._flight += data

    def abort(self, error: Exception) -> None:
        if self._flight is None:
            super().abort(error)
        elif self.alive:
            self.alive = False
            self.connection_lost(error)


class _Sorter(Layer):
    """Reads a TCP connection's first bytes, to learn which handshake it carries."""

    def __init__(self, server: Server) -> None:
        super().__init__(StreamProtocol())  # which discards, until the connection is sorted
        self._server = server
        self._start: bytes | None = b""  # None once it is sorted

    def data_received(self, data: bytes) -> None:
        if self._start is not None:
            data = self._sort(self._start + data)
        if data:
            super().data_received(data)

    def _sort(self, start: bytes) -> bytes:
        """Return the bytes that are for TLS."""
        self._start, end = None, len(wire.JOIN) + wire.ID_SIZE
        if not start.startswith(wire.JOIN):
            self._hand_to(self._server.accept())
            return start
        if len(start) < end:
            self._start = start
            return b""
        if handshake := self._server.claim(start[len(wire.JOIN) : end]):
            self._hand_to(handshake)
        else:
            self._server.runtime.counters["turbotls: unknown id"] += 1
            self.write(wire.REFUSAL)
            self.close()
        return start[end:]

    def _hand_to(self, protocol: StreamProtocol) -> None:
        self.application = protocol
        protocol.connection_made(self.transport)
