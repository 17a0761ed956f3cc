"""The server: it answers hellos on UDP, and hands each to the TCP connection that names it (§3).

A HelloRetryRequest is a flight like any other, and the second hello follows the join on TCP.

Early data runs at most once, whichever packets are lost, late or repeated:

    The client falls back after an answer: it names its id, and the server skips the repeated
    bytes and sends its flight again on TCP.
    The client falls back before one: plain TLS, during which UDP requests with that id are dropped.
    TCP is late: a handshake whose early data was taken is kept for `EARLY_LIFETIME`.
    The server refuses: the client writes its early data again only if a whole flight rejected it.
    The answer to a fallback comes after `EARLY_LIFETIME`: the request may have run, so it fails.
"""

from collections.abc import Callable

from protocols.ip import Udp
from protocols.streams import Layer, StreamProtocol
from protocols.tls import TlsStream
from protocols.tls.records import MAX_CONTENT
from protocols.turbotls import wire
from protocols.turbotls.handshake import Handshake
from protocols.turbotls.responder import Limits, Responder


class Server(Responder):
    """`secure` makes a TLS server with its application."""

    def __init__(
        self, udp: Udp, port: int, secure: Callable[[], TlsStream], limits: Limits = Limits()
    ) -> None:
        super().__init__(udp, port, limits)
        self._secure = secure

    def accept(self) -> StreamProtocol:
        return Sorter(self, self._secure)

    def _answer(self, handshake: Handshake) -> None:
        """An answer to early data is cut to the requests at hand, and the rest waits for TCP."""
        tls = self._secure()
        capacity = handshake.capacity

        def size_records(written: int) -> None:  # the client can read only those that come whole
            tls.record_size = handshake.room // 2 if written < capacity else MAX_CONTENT

        size_records(0)
        handshake.on_write = size_records
        handshake.start(tls)
        size_records(capacity)
        handshake.on_write = None
        handshake.took_early_data = tls.engine.early_data_accepted
        if handshake.took_early_data:  # to forget it would make the client send it again
            handshake.timer.start(self.runtime.now + wire.EARLY_LIFETIME)
        handshake.reply(capacity if handshake.took_early_data else None)


class Sorter(Layer):
    """Reads a TCP connection's first bytes, to learn which handshake it carries."""

    def __init__(self, server: Responder, plain: Callable[[], StreamProtocol]) -> None:
        super().__init__(StreamProtocol())  # which discards, until the connection is sorted
        self._server = server
        self._plain = plain
        self._start: bytes | None = b""  # None once it is sorted
        self._fallen_id = b""
        self._repeated = 0  # how many bytes are still to come that TLS has had by UDP

    def data_received(self, data: bytes) -> None:
        if self._start is not None:
            data = self._sort(self._start + data)
        skipped = min(self._repeated, len(data))
        self._repeated -= skipped
        data = data[skipped:]
        if data:
            super().data_received(data)

    def connection_lost(self, error: Exception | None) -> None:
        self._server.fallen_back.discard(self._fallen_id)
        super().connection_lost(error)

    def handshake_pending(self) -> bool:
        return self._start is not None or super().handshake_pending()

    def _sort(self, start: bytes) -> bytes:
        """Return the bytes that are for TLS."""
        self._start = None
        marker = start[:1]
        end = 1 + wire.ID_SIZE
        if marker not in (wire.JOIN, wire.FALL_BACK):
            if connection_id := self._server.repeated_in(start):
                self._tie(connection_id, fell_back=True)
            else:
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
        self.application = self._plain()
        self.application.connection_made(self.transport)
