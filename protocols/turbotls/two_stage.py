"""The variant of §5.3: a UDP first stage, then a PSK handshake on TCP.

The handshake on UDP ends at the server's Finished, and each end exports a key from it. TCP then
carries nothing but standard TLS, which names that key by the connection id. The request is its
early data, so it leaves as soon as in plain TurboTLS. The key serves once and is erased, so this
early data is forward secret and cannot be replayed.

The connection id is also the exporter's context. If the flight is lost, fails its checks or is a
HelloRetryRequest, or if TCP connects too late, plain TLS follows with a new hello. A key that the
server has flushed costs two more round trips. What exceeds 16 KiB of a request waits one.
"""

from collections.abc import Callable
from contextlib import suppress

from protocols import tls
from protocols.ip import Endpoint, Udp
from protocols.streams import StreamProtocol
from protocols.tcp import Tcp
from protocols.tls import Alert, ExternalPsk, TlsStream
from protocols.tls.psk import FindPsk
from protocols.turbotls.handshake import Handshake
from protocols.turbotls.race import ClientOptions, Race
from protocols.turbotls.responder import Limits, Responder

LABEL = b"EXPORTER-TurboTLS-PSK"


def _export(engine: tls.Client | tls.Server, connection_id: bytes) -> ExternalPsk:
    key = engine.export(LABEL, connection_id)
    return ExternalPsk(connection_id, engine.machine.keys.put("turbotls: exported key", key))


class TwoStageClient(Race):
    """`first` needs a config with `exports`. `second` is given the key, or None in a fallback."""

    def __init__(
        self,
        tcp: Tcp,
        udp: Udp,
        server: Endpoint,
        application: StreamProtocol,
        first: tls.Client,
        second: Callable[[ExternalPsk | None], tls.Engine],
        options: ClientOptions,
    ) -> None:
        super().__init__(tcp, udp, server, application, options)
        self._first, self._second = first, second

    def start(self) -> None:
        self._runtime.memory.enter(self, self._runtime.memory.sizes["tls.handshake"])
        self._first.start()
        for request in self._plan(self._first.take_output()):
            self._send(request)
        self._open_tcp()

    def data_received(self, data: bytes) -> None:
        if self._racing:  # there is no TLS between it and the application yet
            self.abort(ConnectionError("the server spoke first on TCP"))
        else:
            super().data_received(data)

    def eof_received(self) -> None:
        if self._racing:
            self.abort(ConnectionError("the server closed before the handshake"))
        else:
            super().eof_received()

    def connection_lost(self, error: Exception | None) -> None:
        self._end_first_stage()
        super().connection_lost(error)

    def _join(self, flight: bytes) -> None:
        with suppress(Alert):
            list(self._first.receive(flight))
        if not self._first.connected:  # TCP's handshake then has to authenticate the server
            self._give_up("the first stage did not authenticate the server")
            return
        psk = _export(self._first, self._id)
        self._start_second_stage(psk)
        psk.key.erase()

    def _fall_back(self) -> None:
        self._start_second_stage(None)

    def _start_second_stage(self, psk: ExternalPsk | None) -> None:
        self._end_first_stage()
        self.application = TlsStream(self._runtime, self._second(psk), self.application)
        self.application.connection_made(self)

    def _end_first_stage(self) -> None:
        self._first.erase()
        self._runtime.memory.release(self)


class TwoStageServer(Responder):
    """`first` needs a config with `exports`. `second` makes a TLS server with its application.

    One that has forgotten the id needs no refusal: TLS asks for a key share, and goes on.
    """

    def __init__(
        self,
        udp: Udp,
        port: int,
        first: Callable[[], tls.Server],
        second: Callable[[FindPsk], TlsStream],
        limits: Limits = Limits(),
    ) -> None:
        super().__init__(udp, port, limits)
        self._first, self._second = first, second

    def accept(self) -> StreamProtocol:
        return self._second(self._find_psk)

    def _answer(self, handshake: Handshake) -> None:
        handshake.start(TlsStream(self.runtime, self._first(), StreamProtocol()))
        handshake.reply()

    def _find_psk(self, identity: bytes) -> ExternalPsk | None:
        handshake = self.claim(identity)
        psk = None
        if not (handshake and handshake.alive):
            return None
        stream = handshake.application
        assert isinstance(stream, TlsStream) and isinstance(stream.engine, tls.Server)
        if stream.engine.reader:  # so its flight was no HelloRetryRequest
            psk = _export(stream.engine, identity)
            self.runtime.timer(psk.key.erase).start(self.runtime.now)  # once this hello is read
        handshake.abort(ConnectionAbortedError("the first stage is over"))
        return psk
