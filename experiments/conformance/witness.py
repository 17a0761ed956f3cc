"""What a protocol was given to carry, and what it delivered, whatever the workload."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

from experiments.workloads import Connect, Features, Service
from experiments.workloads.framing import Unordered
from experiments.workloads.workload import Origin
from protocols.streams import OnSend, Relay, StreamProtocol


class Record:
    """A stream's bytes, or unordered messages."""

    def __init__(self, stream: bytes = b"") -> None:
        self.stream = bytearray(stream)
        self.messages: Counter[bytes] = Counter()


class Witness(Relay[Any]):
    """Under one application. It holds the transport to the calls of protocols/streams.py."""

    transport: Any

    def __init__(self, application: object, side: str) -> None:
        super().__init__(application)
        self.side = side
        self.made = self.ended = self.lost = self._closed = False
        self.breach: str | None = None
        self.sent = Record()
        self.received = Record()

    @property
    def max_size(self) -> Any:
        return self.transport.max_size

    @property
    def segment_room(self) -> Any:
        return self.transport.segment_room

    def write(self, data: bytes, on_send: OnSend = None) -> None:
        if not self._closed:
            self.sent.stream += data
        self.transport.write(data, on_send)

    def send(self, data: bytes, on_send: OnSend = None, priority: int = 0) -> None:
        if not self._closed:
            self.sent.messages[data] += 1
        self.transport.send(data, on_send, priority)

    def close(self) -> None:
        self._closed = True
        super().close()

    def connection_made(self, transport: Any) -> None:
        self._require("connection_made", not self.made)
        self.made = True
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self._require("data_received", self.made and not self.ended)
        self.received.stream += data
        self.application.data_received(data)

    def datagram_received(self, data: bytes) -> None:
        self._require("datagram_received", self.made and not self.ended)
        self.received.messages[data] += 1
        self.application.datagram_received(data)

    def eof_received(self) -> None:
        self._require("eof_received", self.made and not self.ended)
        self.ended = True
        super().eof_received()

    def pause_writing(self) -> None:
        self._require("pause_writing", self.made)
        super().pause_writing()

    def resume_writing(self) -> None:
        self._require("resume_writing", self.made)
        super().resume_writing()

    def connection_lost(self, error: Exception | None) -> None:
        self._require("connection_lost", True)
        self.lost = True
        super().connection_lost(error)

    def _require(self, call: str, in_turn: bool) -> None:
        if (self.lost or not in_turn) and not self.breach:
            self.breach = f"the {self.side} got {call} out of turn"


class Witnesses:
    def __init__(self) -> None:
        self.all: list[Witness] = []

    def serving(self, service: Service) -> Service:
        return _Witnessed(service.request, service.response, service, self, servers=service.servers)

    def reaching(self, origin: Origin) -> Origin:
        def connect(way: Connect, application: StreamProtocol) -> None:
            way(self.under(application, "client"))

        return Origin(**{name: partial(connect, way) for name, way in vars(origin).items()})

    def under(self, application: StreamProtocol, side: str) -> StreamProtocol:
        if isinstance(application, Unordered):
            return Unordered(self.under(application.application, side))  # type: ignore[arg-type]
        self.all.append(witness := Witness(application, side))
        return witness

    def misdelivered(self, offered: Features) -> list[str]:
        """What each received, some one at the other side must have sent."""
        return [
            f"the {each.side} was given {fault}"
            for each in self.all
            if (fault := _fault(each, [p.sent for p in self.all if p.side != each.side], offered))
        ]


def _fault(witness: Witness, sources: list[Record], offered: Features) -> str | None:
    stream, messages = witness.received.stream, witness.received.messages
    sources = [each for each in sources or [Record()] if each.stream.startswith(stream)]
    if not sources:
        return "wrong bytes"
    if not (sources := [each for each in sources if messages.keys() <= each.messages.keys()]):
        return "a message that was never sent"
    if offered.reliable and not any(messages <= each.messages for each in sources):
        return "a message twice"
    if witness.ended and not any(
        stream == each.stream and (messages == each.messages or not offered.reliable_unordered)
        for each in sources
    ):
        return "the end before all that was sent"
    return None


@dataclass(frozen=True)
class _Witnessed(Service):
    inner: Service
    witnesses: Witnesses

    @property
    def needs(self) -> Features:
        return self.inner.needs

    def accept(self) -> StreamProtocol:
        return self.witnesses.under(self.inner.accept(), "server")

    def respond(self, request: bytes) -> bytes:
        response = self.inner.respond(request)
        self.witnesses.all.append(witness := Witness(None, "server"))
        witness.received, witness.sent, witness.ended = Record(request), Record(response), True
        return response
