"""A TLS engine as a layer between an application and any stream."""

from protocols.codec import split
from protocols.runtime import Runtime
from protocols.streams import Layer, OnSend, StreamProtocol, Transport
from protocols.tls.alerts import Alert
from protocols.tls.engine import Engine
from protocols.tls.records import MAX_CONTENT

SESSION_BYTES = 20_000
"""The ledger's entry for a session: a buffer for the longest record, keys and handshake state."""


class TlsStream(Layer):
    """The application's connection is made as soon as the handshake lets it write."""

    def __init__(self, runtime: Runtime, engine: Engine, application: StreamProtocol) -> None:
        super().__init__(application)
        self.engine = engine
        self._runtime = runtime
        self._made = self._closed = self._told_eof = self._lost = False

    def connection_made(self, transport: Transport) -> None:
        self.transport = transport
        if not self._runtime.memory.has_room(SESSION_BYTES):
            self._fail(ConnectionError("tls: no memory for a session"))
            return
        self._runtime.memory.enter(self, SESSION_BYTES)
        self.engine.start()
        self._flush()

    def data_received(self, data: bytes) -> None:
        if self._lost:
            return
        try:
            for content in self.engine.receive(data):
                self._on_record(content)
                if self._lost:
                    return
        except Alert as alert:
            self._flush()
            self._fail(alert)
        else:
            self._flush()

    def eof_received(self) -> None:
        if not self._told_eof:
            self._fail(ConnectionError("TLS failed: the stream ended without close_notify"))

    def connection_lost(self, error: Exception | None) -> None:
        self._lost = True
        self.engine.erase()
        self._runtime.memory.release(self)
        super().connection_lost(error)

    def write(self, data: bytes, on_send: OnSend = None) -> None:
        # A record at a time, so that the first leaves while the rest are being sealed.
        for index, piece in enumerate(split(data, MAX_CONTENT)):
            if not (self._closed or self._lost):
                self.engine.send(piece)
                self._flush(None if index else on_send)

    def close(self) -> None:
        if not (self._closed or self._lost):
            self._closed = True
            self.engine.close()
            self._flush()
            self.transport.close()

    def _on_record(self, content: bytes) -> None:
        if self.engine.writable and not self._made:
            self._made = True
            self.application.connection_made(self)  # its first write shares our Finished's packet
        if content:
            self.application.data_received(content)
        elif self.engine.peer_closed and not self._told_eof:
            self._told_eof = True
            self.application.eof_received()

    def _flush(self, on_send: OnSend = None) -> None:
        if output := self.engine.take_output():
            self.transport.write(output, on_send)

    def _fail(self, error: Exception) -> None:
        self._runtime.counters["tls: failed"] += 1
        self.transport.abort(error)
