"""uTLS (§6): each datagram is one TLS record, which the receiver may open ahead of its turn.

The sender is plain TLS. So is the receiver's path for what comes in order, and that path reaches
every record: a guess that fails costs time, and never data.
"""

from itertools import islice
from typing import NamedTuple

from protocols.codec import BadPacket
from protocols.minion.datagrams import DatagramProtocol, Framing
from protocols.minion.headers import OVERHEAD, Headers
from protocols.minion.prediction import Known, Predictor
from protocols.minion.utcp import UnorderedProtocol
from protocols.runtime import Runtime
from protocols.streams import Layer, OnSend
from protocols.tls import Engine, TlsStream
from protocols.tls.records import APPLICATION_DATA, MAX_CONTENT, Keys

TRIES_PER_RECORD = 16
MISSES_PER_SEGMENT = 32
_EARLY_BYTES = 48  # in the ledger, for each record that was opened early


class _Early(NamedTuple):
    place: Known
    kind: int
    content: bytes
    """What is left for TLS to act on in its turn: nothing, of a datagram."""


class Utls(UnorderedProtocol, Layer):
    """Goes directly on a TCP connection, and puts a TLS stream between itself and `application`."""

    def __init__(self, runtime: Runtime, engine: Engine, application: DatagramProtocol) -> None:
        self._datagrams = _Records(self, application)
        super().__init__(TlsStream(runtime, engine, self._datagrams))
        self._runtime, self._engine = runtime, engine
        self._headers = Headers(runtime)
        self._reader: Keys | None = None  # the application keys, once they are in use
        self._predictor = Predictor(0, 0)
        self._early: dict[int, _Early] = {}
        self._misses = 0
        engine.open_next = self._open_in_order

    def segment_received(self, offset: int, data: bytes, in_order: bool) -> None:
        memory, self._misses = self._runtime.memory, 0
        if in_order:
            self._headers.forget_below(self.position)
            self.application.data_received(data)
            if self._follow_keys():
                self._open_early(self._headers.starts)
        elif memory.has_room(len(data)):  # else it waits for its turn
            self._open_early(self._headers.add(offset, data))
        if not self.lost:
            memory.enter(self, self._headers.size + _EARLY_BYTES * len(self._early))

    def connection_lost(self, error: Exception | None) -> None:
        self._runtime.memory.release(self)
        super().connection_lost(error)

    @property
    def _boundary(self) -> int:
        """Where the last record ends that the engine has taken."""
        return self.position - self._engine.buffered

    def _follow_keys(self) -> bool:
        """Whether there are new application keys, with which record numbers start again."""
        reader = self._engine.reader
        if not (self._engine.connected and reader and reader is not self._reader):
            return False
        self._reader, self._predictor = reader, Predictor(self._boundary, reader.number)
        self._early.clear()
        return True

    def _open_in_order(self, reader: Keys, record: bytes) -> tuple[int, bytes]:
        if reader is not self._reader:
            return reader.open_next(record)
        place = Known(self._boundary - len(record), self._boundary, reader.number)
        early = self._early.pop(reader.number, None)
        if early and early.place != place:
            raise BadPacket("utls: a record was moved")
        if not early:
            self._predictor.confirm(place)
        self._predictor.forget_below(place.end)
        return (early.kind, early.content) if early else reader.open_next(record)

    def _open_early(self, starts: list[int]) -> None:
        for start in starts:
            # A confirmed record gives away the place and the number of the next.
            while size := self._try(start):
                start += size

    def _try(self, start: int) -> int:
        """The size of the record that is confirmed at `start`, or 0."""
        reader, tries = self._reader, min(TRIES_PER_RECORD, MISSES_PER_SEGMENT - self._misses)
        if not (reader and tries) or self.lost or self._engine.peer_closed:
            return 0
        if not (record := self._headers.record_at(start)):
            return 0
        guesses = self._predictor.guesses(start, len(record))
        # A copy of a record passes its tag check anywhere, so a number is good only once.
        unused = (guess for guess in guesses if guess >= reader.number and guess not in self._early)
        for number in islice(unused, tries):
            try:
                kind, content = reader.open(record, number)
            except BadPacket:
                self._misses += 1
            else:
                self._accept(Known(start, start + len(record), number), kind, content)
                return len(record)
        return 0

    def _accept(self, place: Known, kind: int, content: bytes) -> None:
        self._predictor.confirm(place)
        is_datagram = kind == APPLICATION_DATA
        self._early[place.number] = _Early(place, kind, b"" if is_datagram else content)
        if is_datagram and content:
            self._datagrams.data_received(content)


class _Records(Framing):
    """The TLS stream's application: a write is one record, and so is each delivery."""

    max_size = MAX_CONTENT

    def __init__(self, below: UnorderedProtocol, application: DatagramProtocol) -> None:
        super().__init__(application)
        self._below = below

    @property
    def segment_room(self) -> int:
        return min(self._below.transport.segment_size - OVERHEAD, MAX_CONTENT)

    def data_received(self, data: bytes) -> None:
        self.application.datagram_received(data)

    def _write(self, datagram: bytes, on_send: OnSend, priority: int) -> None:
        """Priority counts for nothing: a record's number is its place in the stream (§6.1)."""
        self.transport.write(datagram, on_send)
