"""What a proxy does between two TCP connections."""

from protocols.streams import Layer, StreamProtocol, Transport
from protocols.tcp.connection import Connection


class Splice(StreamProtocol):
    """Copies one connection into the other, no faster than the other takes it."""

    other: Transport
    """A connection, or layers on one."""

    def facing(self) -> "Splice":
        """The protocol for the other connection, once this one is made."""
        half = Splice()
        half.other = self.transport
        return half

    def data_received(self, data: bytes) -> None:
        self.other.write(data)

    def eof_received(self) -> None:
        self.other.close()

    def pause_writing(self) -> None:
        _beneath(self.other).pause_reading()

    def resume_writing(self) -> None:
        _beneath(self.other).resume_reading()

    def connection_lost(self, error: Exception | None) -> None:
        if error and hasattr(self, "other"):
            self.other.abort(error)


def _beneath(transport: Transport) -> Connection:
    while isinstance(transport, Layer):
        transport = transport.transport
    assert isinstance(transport, Connection)
    return transport
