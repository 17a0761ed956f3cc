"""The client: its hello goes by UDP, and TCP takes over where the server's flight ends (§3)."""

from collections.abc import Callable
from contextlib import suppress

from protocols.codec import BadPacket, Reader
from protocols.ip import Datagrams, Endpoint
from protocols.streams import Backpressure, OnSend, SendQueue, StreamProtocol
from protocols.tls import TlsStream
from protocols.tls.records import HEADER, record_end
from protocols.tls.wire import ClientHello, Ext
from protocols.turbotls import wire
from protocols.turbotls.race import ClientOptions, Connector, Race
from protocols.turbotls.retry import Refused, Retry

Secure = Callable[[StreamProtocol], StreamProtocol]
"""Puts a new client's `TlsStream` under an application."""
_REFUSED = "the server had forgotten the UDP handshake"
_FORGOTTEN = "the server took the early data, then forgot it"


def connect(
    tcp: Connector,
    udp: Datagrams,
    server: Endpoint,
    application: StreamProtocol,
    secure: Secure,
    options: ClientOptions,
) -> None:
    def reconnect(above: StreamProtocol) -> None:
        options.on_fallback(_REFUSED)
        tcp.connect(server, secure(above), options.tcp)

    tls = secure(Retry(application, reconnect))
    assert isinstance(tls, TlsStream)
    Carrier(tcp, udp, server, tls, options, lambda: tls.engine.early_data_accepted).start()


class Carrier(Race):
    """The transport under TLS. Its first writes are the ClientHello and any early data."""

    def __init__(
        self,
        tcp: Connector,
        udp: Datagrams,
        server: Endpoint,
        tls: StreamProtocol,
        options: ClientOptions,
        early_data_accepted: Callable[[], bool] = lambda: False,
    ) -> None:
        super().__init__(tcp, udp, server, tls, options)
        self._early_data_accepted = early_data_accepted
        self._hello = self._preface = b""
        self._heard = b""  # the first two bytes on TCP
        self._callbacks: list[tuple[int, Callable[[], None]]] = []  # by offset in the hello
        self._for_tcp = SendQueue()
        self._backpressure = Backpressure()
        self._has_tcp = self._is_cut = self._fell_back = self._closed = False
        self._forgotten_at = self._runtime.now + wire.EARLY_LIFETIME

    @property
    def _has_early_data(self) -> bool:
        return len(self._hello) > record_end(self._hello)

    def start(self) -> None:
        self.application.connection_made(self)
        if not self._racing:
            return
        for request in self._plan(self._hello, self._has_early_data):
            self._send(request)
            for offset, on_send in self._callbacks:
                if 0 <= offset - request.offset < len(request.data):
                    on_send()
                    if not self._racing:  # the application gave up
                        return
        self._open_tcp()
        self._has_tcp = True

    def write(self, data: bytes, on_send: OnSend = None) -> None:
        if not self._racing:
            data = self._preface + data
            self._preface = b""
            self.transport.write(data, on_send)
            return
        if room := 0 if self._requests else wire.MAX_HELLO - len(self._hello):
            self._callbacks += [(len(self._hello), on_send)] if on_send else []
            self._hello = self._hello + data[:room]
            data = data[room:]
            on_send = None
        if data:
            self._for_tcp.push(data, on_send)
            self._backpressure.update(self._for_tcp.size, self.application)

    def close(self) -> None:
        self._closed = True
        if not self._racing:
            super().close()

    def abort(self, error: Exception) -> None:
        if self._has_tcp:
            self.transport.abort(error)
        elif self._racing:
            self.connection_lost(error)

    def data_received(self, data: bytes) -> None:
        first = not self._heard
        self._heard = (self._heard + data[:2])[:2]
        refused = first and not (self._fell_back or self._is_cut) and data == wire.REFUSAL
        is_late = self._runtime.now >= self._forgotten_at
        if refused and self._has_early_data and self._early_data_accepted():
            self.transport.abort(ConnectionError(_FORGOTTEN))
        elif first and self._fell_back and self._has_early_data and is_late:
            self.transport.abort(TimeoutError("too late to learn whether the early data was taken"))
        elif refused:
            self.transport.abort(Refused(_REFUSED))
        else:
            super().data_received(data)

    def eof_received(self) -> None:
        """The rest of a cut record may be any byte, so there only the end shows a refusal."""
        if self._is_cut and self._heard == wire.REFUSAL:
            self.transport.abort(ConnectionError(_FORGOTTEN))
        else:
            super().eof_received()

    def _join(self, flight: bytes) -> None:
        self._preface = wire.JOIN + self._id
        self._is_cut = _ends_inside_a_record(flight)
        self._write_the_rest()
        self.application.data_received(flight)
        if self._preface:  # TLS has nothing to say yet: its flight goes on, or it is behind a proxy
            self.write(b"")

    def _fall_back(self) -> None:
        """TLS has seen nothing from the server, so its hello serves again on TCP."""
        self._fell_back = True
        # The server may have spent the ticket and run the early data, and can tell only by the id.
        is_named = self._has_early_data or _offers_ticket(self._hello)
        self._preface = wire.FALL_BACK + self._id if is_named else b""
        self.write(self._hello)
        self._write_the_rest()

    def _write_the_rest(self) -> None:
        while self._for_tcp.writes:
            self.write(*self._for_tcp.writes.popleft())
        self._backpressure.update(0, self.application)
        if self._closed:
            self.write(b"")  # the preface, if it has not left
            self.close()


def _ends_inside_a_record(flight: bytes) -> bool:
    end = 0
    while end < len(flight):
        end = record_end(flight, end)
    return end > len(flight)


def _offers_ticket(hello: bytes) -> bool:
    with suppress(BadPacket):  # a proxy is given whatever a program writes
        body = Reader(hello[HEADER + 1 :], "turbotls").vector(3)
        return Ext.PRE_SHARED_KEY in ClientHello.decode(body).extensions
    return False
