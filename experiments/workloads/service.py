"""A server's application. The usual one has one response, and checks each byte of the request."""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from experiments.workloads.features import Features
from protocols.streams import OnSend, StreamProtocol, Transport

WRONG_BYTES = "wrong bytes arrived"
_WRITE_SIZE = 1 << 16


@dataclass(frozen=True)
class Service:
    """The server's application: one response to one request. If that is empty, it speaks first."""

    request: bytes
    response: bytes
    count: int = field(default=1, kw_only=True)
    """How often one connection may make the request."""
    servers: int = field(default=1, kw_only=True)
    """How many hosts run it, each under a name of its own."""

    @classmethod
    def draw(cls, random: Random, request_size: int, response_size: int) -> "Service":
        """Text that is easy to spot in a capture, and that never repeats."""

        def text(title: str, size: int) -> bytes:
            return (f"firstflight {title} " + random.randbytes(size // 2 + 1).hex())[:size].encode()

        return cls(text("request", request_size), text("response", response_size))

    @property
    def needs(self) -> Features:
        speaks_first = bool(self.response) and not self.request
        return Features(
            stream=self.count > 1,
            reliable=True,
            server_first=speaks_first,
            upload=len(self.request),
        )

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
    features: Features = Features(stream=True, reliable=True)

    @property
    def needs(self) -> Features:
        return self.features

    def accept(self) -> StreamProtocol:
        return self.make()


class Peer(StreamProtocol):
    """Writes one message as fast as the transport takes it, and expects another."""

    def __init__(self, expected: bytes) -> None:
        self._expected = expected
        self.received = 0
        self._message = b""
        self._written = 0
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
        self._written = 0
        self._write_more(on_send)

    def _write_more(self, on_send: OnSend = None) -> None:
        while self._written < len(self._message) and not self._paused:
            start = self._written
            self._written += _WRITE_SIZE
            self.transport.write(self._message[start : self._written], None if start else on_send)


class _Responder(Peer):
    def __init__(self, service: Service) -> None:
        super().__init__(service.request)
        self._response = service.response
        self._left = service.count

    def connection_made(self, transport: Transport) -> None:
        super().connection_made(transport)
        if not self._expected:
            self._send(self._response)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._left and self.received == len(self._expected):
            self._left -= 1
            if self._left:
                self.received = 0
            self._send(self._response)
