"""The client: it races the handshake on UDP against TCP's, and falls back if UDP loses (§3)."""

from collections.abc import Callable
from dataclasses import dataclass

from protocols.codec import BadPacket
from protocols.ip import Endpoint, Udp
from protocols.runtime import MS
from protocols.streams import Layer, OnSend, StreamProtocol, Transport
from protocols.tcp import Settings, Tcp
from protocols.turbotls import wire
from protocols.turbotls.reassembly import Reassembly
from protocols.turbotls.retry import Refused, Retry

Secure = Callable[[StreamProtocol], StreamProtocol]
"""Puts a new TLS client under an application."""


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

    _Race(tcp, udp, server, secure(Retry(application, reconnect)), options).start()


class _Race(Layer):
    """The transport under TLS. Its first write is the ClientHello."""

    def __init__(
        self, tcp: Tcp, udp: Udp, server: Endpoint, tls: StreamProtocol, options: ClientOptions
    ) -> None:
        super().__init__(tls)
        self._tcp, self._server, self._options = tcp, server, options
        self._runtime, self._socket = tcp.runtime, udp.bind(self)
        self._id = self._runtime.random(wire.ID_SIZE)
        self._room = wire.room(udp.max_payload)
        self._timer = self._runtime.timer(self._fall_back)
        self._hello = self._preface = b""
        self._flight: Reassembly | None = None
        self._requests = 0
        self._racing = self._may_be_refused = True

    def start(self) -> None:
        self.application.connection_made(self)
        if not self._racing:
            return
        requests = wire.fragment(self._id, self._hello, self._room)
        # Request-based fragmentation: the server may answer each request with one packet.
        pads = -(-self._options.expected_flight // self._room) - len(requests)
        total = len(self._hello)
        requests += [wire.Fragment(self._id, total, total + 1 + pad) for pad in range(pads)]
        self._requests = len(requests)
        for request in requests:
            self._socket.sendto(request.encode(), self._server)
        # The SYN goes last, so that on a slow link the flight is ahead of the SYN-ACK.
        self.transport = self._tcp.connect(self._server, self, self._options.tcp)

    def write(self, data: bytes, on_send: OnSend = None) -> None:
        if self._racing:
            self._hello += data
        else:
            data, self._preface = self._preface + data, b""
            self.transport.write(data, on_send)

    def abort(self, error: Exception) -> None:
        if self._requests:
            self.transport.abort(error)
        else:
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
            self._end_race()
            self._preface = wire.JOIN + self._id
            self.application.data_received(bytes(flight.buffer))
        elif self._timer.deadline is not None:
            self._timer.start(self._runtime.now + self._options.wait)

    def connection_made(self, transport: Transport) -> None:
        if self._racing:
            self._timer.start(self._runtime.now + self._options.wait)

    def data_received(self, data: bytes) -> None:
        refused, self._may_be_refused = self._may_be_refused and data[:1] == wire.REFUSAL, False
        if refused:
            self.transport.abort(Refused("the server had forgotten the UDP handshake"))
        else:
            super().data_received(data)

    def connection_lost(self, error: Exception | None) -> None:
        self._end_race()
        super().connection_lost(error)

    def _fall_back(self) -> None:
        """TLS has seen nothing from the server, so its hello serves again on TCP."""
        self._end_race()
        self._may_be_refused = False
        self._options.on_fallback()
        self.transport.write(self._hello)

    def _end_race(self) -> None:
        self._racing = False
        self._timer.stop()
        self._socket.close()
