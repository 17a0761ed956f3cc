"""The client: it races the handshake on UDP against TCP's, and falls back if UDP loses (§3)."""

from collections.abc import Callable
from dataclasses import dataclass

from protocols.codec import BadPacket
from protocols.ip import Endpoint, Udp
from protocols.runtime import MS
from protocols.streams import Layer, OnSend, StreamProtocol, Transport
from protocols.tcp import Settings, Tcp
from protocols.tls import TlsStream
from protocols.tls.records import HEADER
from protocols.turbotls import wire
from protocols.turbotls.reassembly import Reassembly
from protocols.turbotls.retry import Refused, Retry

Secure = Callable[[StreamProtocol], StreamProtocol]
"""Puts a new client's `TlsStream` under an application."""


@dataclass(frozen=True)
class ClientOptions:
    expected_flight: int
    """An upper bound on the server's flight, in bytes. The client sends requests for this much."""
    wait: int = 2 * MS
    """For the flight, from the SYN-ACK or from the latest fragment."""
    tcp: Settings = Settings()
    on_fallback: Callable[[], None] = lambda: None


def connect(
    tcp: Tcp,
    udp: Udp,
    server: Endpoint,
    application: StreamProtocol,
    secure: Secure,
    options: ClientOptions,
) -> None:
    def reconnect(above: StreamProtocol) -> None:
        options.on_fallback()
        tcp.connect(server, secure(above), options.tcp)

    tls = secure(Retry(application, reconnect))
    assert isinstance(tls, TlsStream)
    _Race(tcp, udp, server, tls, options).start()


class _Race(Layer):
    """The transport under TLS. Its first writes are the ClientHello and any early data."""

    def __init__(
        self, tcp: Tcp, udp: Udp, server: Endpoint, tls: TlsStream, options: ClientOptions
    ) -> None:
        super().__init__(tls)
        self._tcp, self._server, self._options, self._engine = tcp, server, options, tls.engine
        self._runtime, self._socket = tcp.runtime, udp.bind(self)
        self._id = self._runtime.random(wire.ID_SIZE)
        self._room = wire.room(udp.max_payload)
        self._timer = self._runtime.timer(self._fall_back)
        self._hello = self._preface = b""
        self._callbacks: list[tuple[int, Callable[[], None]]] = []  # by offset in the hello
        self._for_tcp: list[tuple[bytes, OnSend]] = []
        self._flight: Reassembly | None = None
        self._requests = 0
        self._racing = True
        self._has_tcp = self._heard = self._fell_back = False
        self._forgotten_at = self._runtime.now + wire.EARLY_LIFETIME

    @property
    def _has_early_data(self) -> bool:
        return len(self._hello) > HEADER + int.from_bytes(self._hello[3:HEADER])

    def start(self) -> None:
        self.application.connection_made(self)
        if not self._racing:
            return
        fragments = wire.fragment(self._id, self._hello, self._room)
        # Request-based fragmentation: the server may answer each request with one packet.
        replies = -(-self._options.expected_flight // self._room)
        if self._has_early_data:  # room for as much of the response as TCP would send at first
            replies = max(replies, self._options.tcp.congestion.initial_window)
        total, count = len(self._hello), replies - len(fragments)
        pads = [wire.Fragment(self._id, total, total + 1 + pad) for pad in range(count)]
        # The server cuts its response to the requests that it has when the hello is whole.
        requests = pads + fragments if self._has_early_data else fragments + pads
        self._requests = len(requests)
        for request in requests:
            self._socket.sendto(request.encode(), self._server)
            for offset, on_send in self._callbacks:
                if 0 <= offset - request.offset < len(request.data):
                    on_send()
                    if not self._racing:  # the application gave up
                        return
        # The SYN goes last, so that on a slow link the flight is ahead of the SYN-ACK.
        self.transport = self._tcp.connect(self._server, self, self._options.tcp)
        self._has_tcp = True

    def write(self, data: bytes, on_send: OnSend = None) -> None:
        if not self._racing:
            data, self._preface = self._preface + data, b""
            self.transport.write(data, on_send)
            return
        if room := 0 if self._requests else wire.MAX_HELLO - len(self._hello):
            self._callbacks += [(len(self._hello), on_send)] if on_send else []
            self._hello, data, on_send = self._hello + data[:room], data[room:], None
        if data:
            self._for_tcp.append((data, on_send))

    def abort(self, error: Exception) -> None:
        if self._has_tcp:
            self.transport.abort(error)
        elif self._racing:
            self.connection_lost(error)

    def datagram_received(self, data: bytes, sender: Endpoint) -> None:
        fragment = wire.Fragment.decode(data)
        if sender != self._server or fragment.connection_id != self._id or fragment.is_pad:
            raise BadPacket("turbotls: not our handshake")
        if fragment.total > self._requests * wire.room(wire.MAX_DATAGRAM):
            self._fall_back()  # it can never all arrive
            return
        flight = self._flight = self._flight or Reassembly(fragment.total)
        flight.add(fragment)
        if not flight.missing:
            self._join(bytes(flight.buffer))
        elif self._timer.deadline is not None:
            self._timer.start(self._runtime.now + self._options.wait)

    def connection_made(self, transport: Transport) -> None:
        if self._racing:
            self._timer.start(self._runtime.now + self._options.wait)

    def data_received(self, data: bytes) -> None:
        first, self._heard = not self._heard, True
        refused = first and not self._fell_back and data[:1] == wire.REFUSAL
        is_late = self._runtime.now >= self._forgotten_at
        if refused and self._has_early_data and self._engine.early_data_accepted:
            self.transport.abort(ConnectionError("the server took the early data, then forgot it"))
        elif first and self._fell_back and self._has_early_data and is_late:
            self.transport.abort(TimeoutError("too late to learn whether the early data was taken"))
        elif refused:
            self.transport.abort(Refused("the server had forgotten the UDP handshake"))
        else:
            super().data_received(data)

    def connection_lost(self, error: Exception | None) -> None:
        self._end_race()
        super().connection_lost(error)

    def _join(self, flight: bytes) -> None:
        self._end_race()
        self._preface = wire.JOIN + self._id
        self._write_the_rest()
        self.application.data_received(flight)
        if self._preface:  # the flight goes on over TCP, so TLS has nothing to say yet
            self.write(b"")

    def _fall_back(self) -> None:
        """TLS has seen nothing from the server, so its hello serves again on TCP."""
        self._end_race()
        self._fell_back = True
        self._options.on_fallback()
        # The server may have run the early data already, and can tell only by the id.
        self._preface = wire.FALL_BACK + self._id if self._has_early_data else b""
        self.write(self._hello)
        self._write_the_rest()

    def _write_the_rest(self) -> None:
        while self._for_tcp:
            self.write(*self._for_tcp.pop(0))

    def _end_race(self) -> None:
        self._racing = False
        self._timer.stop()
        self._socket.close()
