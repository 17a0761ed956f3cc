"""The server: it answers hellos on UDP, and hands each to the TCP connection that names it.

No request draws more than one reply (§3), and what waits for a TCP connection is bounded and
flushed (§5.2).
"""

from collections.abc import Callable
from functools import partial

from protocols.codec import BadPacket
from protocols.ip import Endpoint, Udp
from protocols.runtime import SECOND
from protocols.streams import Layer, StreamProtocol
from protocols.tcp import Settings, Tcp
from protocols.tls import TlsStream
from protocols.turbotls import wire
from protocols.turbotls.handshake import ENTRY_BYTES, Handshake

LIFETIME = 2 * SECOND  # §5.2


class Server:
    """`accept` makes a TLS server with its application. The TCP port serves plain TLS too."""

    def __init__(
        self,
        tcp: Tcp,
        udp: Udp,
        port: int,
        accept: Callable[[], TlsStream],
        settings: Settings = Settings(),
        max_waiting: int = 4096,
    ) -> None:
        self.runtime, self.accept = tcp.runtime, accept
        self._max_waiting, self._room = max_waiting, wire.room(udp.max_payload)
        self._waiting: dict[bytes, Handshake] = {}
        self.fallen_back: set[bytes] = set()
        """Ids whose early data is on TCP now, and so must not be taken from UDP as well."""
        self._socket = udp.bind(self, port)
        tcp.listen(port, lambda: _Sorter(self), settings)

    def datagram_received(self, data: bytes, sender: Endpoint) -> None:
        request = wire.Fragment.decode(data)
        handshake = self._waiting.get(request.connection_id) or self._admit(request, sender)
        if sender != handshake.client:
            raise BadPacket("turbotls: not our handshake")
        handshake.add(request)
        if not handshake.hello.missing and not handshake.answered:
            handshake.answer(self.accept(), request.connection_id, self._room)
            if handshake.took_early_data:  # to forget it would make the client send it again
                handshake.timer.start(self.runtime.now + wire.EARLY_LIFETIME)
        for reply in handshake.release():
            self._socket.sendto(reply.encode(), sender)

    def claim(self, connection_id: bytes) -> Handshake | None:
        if handshake := self._waiting.pop(connection_id, None):
            handshake.timer.stop()
            self.runtime.memory.release(handshake)
        return handshake

    def _admit(self, request: wire.Fragment, sender: Endpoint) -> Handshake:
        # A full server turns new clients away, which costs them only the wait. Evicting one
        # that it has answered would cost that client a new connection.
        size = ENTRY_BYTES + request.total
        if request.connection_id in self.fallen_back:
            raise BadPacket("turbotls: the client fell back")
        if request.total > wire.MAX_HELLO:
            raise BadPacket("turbotls: hello too long")
        if len(self._waiting) >= self._max_waiting or not self.runtime.memory.has_room(size):
            raise BadPacket("turbotls: buffer full")
        timer = self.runtime.timer(partial(self._flush, request.connection_id))
        timer.start(self.runtime.now + LIFETIME)
        handshake = Handshake(self.runtime, sender, request.total, timer)
        self._waiting[request.connection_id] = handshake
        return handshake

    def _flush(self, connection_id: bytes) -> None:
        if handshake := self.claim(connection_id):
            handshake.abort(TimeoutError("no TCP connection claimed it"))


class _Sorter(Layer):
    """Reads a TCP connection's first bytes, to learn which handshake it carries."""

    def __init__(self, server: Server) -> None:
        super().__init__(StreamProtocol())  # which discards, until the connection is sorted
        self._server = server
        self._start: bytes | None = b""  # None once it is sorted
        self._fallen_id = b""
        self._repeated = 0  # how many bytes are still to come that TLS has had by UDP

    def data_received(self, data: bytes) -> None:
        if self._start is not None:
            data = self._sort(self._start + data)
        data, self._repeated = data[self._repeated :], max(self._repeated - len(data), 0)
        if data:
            super().data_received(data)

    def connection_lost(self, error: Exception | None) -> None:
        self._server.fallen_back.discard(self._fallen_id)
        super().connection_lost(error)

    def _sort(self, start: bytes) -> bytes:
        """Return the bytes that are for TLS."""
        self._start, marker, end = None, start[:1], 1 + wire.ID_SIZE
        if marker not in (wire.JOIN, wire.FALL_BACK):
            self._serve_plain_tls()
            return start
        if len(start) < end:
            self._start = start
            return b""
        self._tie(start[1:end], fell_back=marker == wire.FALL_BACK)
        return start[end:]

    def _tie(self, connection_id: bytes, fell_back: bool) -> None:
        handshake = self._server.claim(connection_id)
        if handshake and handshake.alive:
            self.application = handshake
            self._repeated = len(handshake.hello.buffer) if fell_back else 0
            handshake.move_to(self.transport, fell_back)
        elif handshake and handshake.took_early_data:  # a new start would run it again
            self.abort(ConnectionError("the connection failed after its early data"))
        elif fell_back:
            self._fallen_id = connection_id
            self._server.fallen_back.add(connection_id)
            self._serve_plain_tls()
        else:
            self._server.runtime.counters["turbotls: unknown id"] += 1
            self.write(wire.REFUSAL)
            self.close()

    def _serve_plain_tls(self) -> None:
        self.application = self._server.accept()
        self.application.connection_made(self.transport)
