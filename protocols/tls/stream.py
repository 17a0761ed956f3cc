"""A TLS engine as a layer between an application and any stream."""

from collections import deque

from protocols.runtime import Runtime
from protocols.streams import Layer, OnSend, StreamProtocol, Transport
from protocols.tls.alerts import Alert
from protocols.tls.engine import Engine
from protocols.tls.records import MAX_CONTENT


class TlsStream(Layer):
    """The application's connection is made as soon as the handshake lets it write.

    As in nginx, it holds no memory until the peer's first byte, and most during the handshake.
    """

    def __init__(self, runtime: Runtime, engine: Engine, application: StreamProtocol) -> None:
        super().__init__(application)
        self.engine = engine
        self.record_size = MAX_CONTENT
        """A carrier may lower it, so that what it delivers first holds whole records."""
        self._runtime = runtime
        self._held: deque[tuple[bytes, OnSend]] = deque()  # what early data has no room for
        self._pauses = 0
        self._is_paused = False  # as the application was last told
        self._stage = ""  # the name of its size in the ledger
        self._made = self._closing = self._closed = self._told_eof = self._lost = False

    def connection_made(self, transport: Transport) -> None:
        self.transport = transport
        self.engine.start()
        self._follow_handshake()
        self._flush()

    def data_received(self, data: bytes) -> None:
        if self._lost:
            return
        if not self._stage:
            if not self._runtime.connections.make_room(self._runtime.memory.sizes["tls.handshake"]):
                self._fail(ConnectionError("tls: no memory for a session"))
                return
            self._enter("tls.handshake")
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

    def handshake_pending(self) -> bool:
        return not self.engine.connected or super().handshake_pending()

    def pause_writing(self) -> None:
        """Pauses nest: the transport's may overlap ours."""
        self._pauses += 1
        self._pace()

    def resume_writing(self) -> None:
        self._pauses -= 1
        self._pace()

    def write(self, data: bytes, on_send: OnSend = None) -> None:
        # A record at a time, so that the first leaves while the rest are being sealed.
        start = 0
        while start < len(data) and not (self._closing or self._lost):
            piece = data[start : start + self.record_size]
            if self._held or not self.engine.has_room(len(piece)):
                self._held.append((piece, on_send))
                if len(self._held) == 1:
                    self.pause_writing()
            else:
                self._send(piece, on_send)
            start = start + len(piece)
            on_send = None
        if self._pauses:  # perhaps by our own flight, before there was an application to tell
            self._pace()

    def close(self) -> None:
        """It takes effect once the handshake has ended, which needs our half of the stream."""
        self._closing = True
        if self.engine.connected and not (self._held or self._closed or self._lost):
            self._closed = True
            self.engine.close()
            self._flush()
            self.transport.close()

    def _pace(self) -> None:
        if self._made and self._is_paused != bool(self._pauses):
            self._is_paused = not self._is_paused
            (super().pause_writing if self._is_paused else super().resume_writing)()

    def _send(self, piece: bytes, on_send: OnSend) -> None:
        self.engine.send(piece)
        self._flush(on_send)

    def _enter(self, stage: str) -> None:
        self._stage = stage
        self._runtime.memory.enter(self, self._runtime.memory.sizes[stage])

    def _follow_handshake(self) -> None:
        if self._stage == "tls.handshake" and self.engine.connected:
            self._enter("tls.session")
        if self.engine.writable and not self._made:
            self._made = True
            self.application.connection_made(self)  # its first write shares our flight's packet
        if self.engine.connected and self._held:
            while self._held and not self._lost:
                self._send(*self._held[0])  # a write that this prompts must still queue behind
                self._held.popleft()
            if not self._lost:
                self.resume_writing()
        if self._closing:
            self.close()

    def _on_record(self, content: bytes) -> None:
        self._follow_handshake()
        if content:
            self.application.data_received(content)
        elif self.engine.peer_closed and not self._told_eof:
            self._told_eof = True
            self.application.eof_received()

    def _flush(self, on_send: OnSend = None) -> None:
        if not self._lost and (output := self.engine.take_output()):
            self.transport.write(output, on_send)

    def _fail(self, error: Exception) -> None:
        self._runtime.counters["tls: failed"] += 1
        self.transport.abort(error)
