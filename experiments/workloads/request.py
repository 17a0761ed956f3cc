"""One request and one response, each checked byte for byte by the side that receives it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from protocols.runtime import Runtime
from protocols.streams import OnSend, StreamProtocol, Transport

WRONG_BYTES = "wrong bytes arrived"
_WRITE_SIZE = 1 << 16


@dataclass(frozen=True)
class Service:
    """The server's application: it has one response, for one request."""

    request: bytes
    response: bytes

    @classmethod
    def draw(cls, random: Random, request_size: int, response_size: int) -> "Service":
        """Text that is easy to spot in a capture, and that never repeats."""

        def text(title: str, size: int) -> bytes:
            return (f"firstflight {title} " + random.randbytes(size // 2 + 1).hex())[:size].encode()

        return cls(text("request", request_size), text("response", response_size))

    def accept(self) -> StreamProtocol:
        """For a server with connections."""
        return _Responder(self)

    def respond(self, request: bytes) -> bytes:
        """For a server without them."""
        return self.response if request == self.request else b""


@dataclass(frozen=True)
class Program(Service):
    """Any other application, for a server with connections. `make` makes one for each."""

    request: bytes = field(default=b"", init=False)
    response: bytes = field(default=b"", init=False)
    make: Callable[[], StreamProtocol]

    def accept(self) -> StreamProtocol:
        return self.make()


class _Peer(StreamProtocol):
    """Writes one message as fast as the transport takes it, and expects another."""

    def __init__(self, expected: bytes) -> None:
        self._expected, self.received = expected, 0
        self._message, self._written = b"", 0
        self._paused = False

    def data_received(self, data: bytes) -> None:
        if self._expected.startswith(data, self.received):
            self.received += len(data)
        else:
            self.transport.abort(ValueError(f"{WRONG_BYTES} after the first {self.received}"))

    def pause_writing(self) -> None:
        self._paused = True

    def resume_writing(self) -> None:
        self._paused = False
        self._write_more()

    def _send(self, message: bytes, on_send: OnSend = None) -> None:
        self._message = message
        self._write_more(on_send)

    def _write_more(self, on_send: OnSend = None) -> None:
        while self._written < len(self._message) and not self._paused:
            start = self._written
            self._written += _WRITE_SIZE
            self.transport.write(self._message[start : self._written], None if start else on_send)


class _Responder(_Peer):
    def __init__(self, service: Service) -> None:
        super().__init__(service.request)
        self._response = service.response

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self.received == len(self._expected):
            self._send(self._response)


class Requester(_Peer):
    """The client's application. It calls `on_end` once, on success or failure, and stays open."""

    def __init__(self, runtime: Runtime, service: Service, on_end: Callable[[], None]) -> None:
        super().__init__(service.response)
        self._runtime, self._request, self._on_end = runtime, service.request, on_end
        self.first_send: int | None = None
        self.first_byte: int | None = None
        self.complete: int | None = None
        self.error: Exception | None = None
        self._made = self._closed = False

    def close(self) -> None:
        """Now or, if there is no connection yet, as soon as there is one."""
        self._closed = True
        if self._made:
            self.transport.close()

    def connection_made(self, transport: Transport) -> None:
        super().connection_made(transport)
        self._made = True
        if self._closed:
            transport.close()
        else:
            self._send(self._request, self._on_first_send)

    def data_received(self, data: bytes) -> None:
        if self.first_byte is None:
            self.first_byte = self._runtime.now
        super().data_received(data)
        if self.received == len(self._expected) and not (self.complete or self.error):
            self.complete = self._runtime.now
            self._on_end()

    def eof_received(self) -> None:
        self._fail(EOFError("the server closed before the response was whole"))
        super().eof_received()

    def connection_lost(self, error: Exception | None) -> None:
        self._fail(error or EOFError("the connection closed before the response was whole"))

    def _on_first_send(self) -> None:
        self.first_send = self._runtime.now

    def _fail(self, error: Exception) -> None:
        if self.complete is None and self.error is None:
            self.error = error
            self._on_end()
