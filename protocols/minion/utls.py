"""uTLS (§6): each datagram is one TLS record, which the receiver may open ahead of its turn.

The sender is plain TLS. So is the receiver's path for what comes in order, and that path reaches
every record: a guess that fails costs time, and never data.

With explicit record numbers (§6.1) a datagram's record holds its own number, so it may take any
place in the stream. Each number is accepted once. Other records keep TLS's implicit numbers, so
close_notify opens only if as many records came before it as were sent.

Only records under application keys are opened early, and early data never is. Each is decrypted
once. Alerts and handshake messages take effect in order. With explicit numbers, a repeated record
is not delivered and ends the connection in its turn, and a missing one ends it at close_notify.
"""

import sys
from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple

from protocols.codec import BadPacket
from protocols.minion.datagrams import DatagramProtocol, Framing
from protocols.minion.headers import Headers
from protocols.minion.prediction import Known, Predictor
from protocols.minion.utcp import UnorderedProtocol
from protocols.ranges import Ranges
from protocols.runtime import Runtime
from protocols.streams import Layer, OnSend
from protocols.tls import Engine, TlsStream
from protocols.tls.records import ALERT, APPLICATION_DATA, MAX_CONTENT, Keys
from protocols.tls.v12.records import NUMBER, Cbc

TRIES_PER_RECORD = 16
MISSES_PER_SEGMENT = 32
MAX_GAPS = 1 << 16
"""Among the numbers received. Each is at least one datagram that others have passed."""
_FIRST, _LAST = sys.maxsize, -sys.maxsize  # priorities


class _Opened(NamedTuple):
    place: Known
    kind: int
    content: bytes


class Utls(UnorderedProtocol, Layer):
    """Goes directly on a TCP connection, and puts a TLS stream between itself and `application`.

    `explicit_numbers` makes priorities count. It is not negotiated: both ends must have it.
    Without `predict`, a record's number is sought by counting up from the hole.
    """

    def __init__(
        self,
        runtime: Runtime,
        engine: Engine,
        application: DatagramProtocol,
        *,
        explicit_numbers: bool = False,
        predict: bool = True,
    ) -> None:
        if explicit_numbers and engine.protection is not Cbc:
            raise ValueError(
                "explicit record numbers need a CBC suite of TLS 1.2: "
                "an AEAD must know a record's number before it can decrypt"
            )
        self._datagrams = _Records(self, engine, application, NUMBER if explicit_numbers else 0)
        super().__init__(TlsStream(runtime, engine, self._datagrams))
        self._runtime = runtime
        self._engine = engine
        self._explicit = explicit_numbers
        self._predict = predict
        self._headers = Headers(runtime, engine.protection.shape)
        self._reader: Keys | None = None  # the application keys, once they are in use
        self._predictor: Predictor
        self._accepted = Ranges()  # record numbers, under those keys
        self._early: dict[int, _Opened] = {}  # by offset, what is left for TLS to act on in turn
        self._misses = 0
        engine.open_next = self._open_in_order

    def segment_received(self, offset: int, data: bytes, in_order: bool) -> None:
        memory = self._runtime.memory
        reader = self._reader
        self._misses = 0
        if in_order:
            self._headers.forget_below(self.position)
            self.application.data_received(data)
            boundary = self._boundary
            self._follow_keys(boundary)
            self._early = {start: each for start, each in self._early.items() if start >= boundary}
            if self._reader is not reader:
                self._open_early(self._headers.starts)
        elif memory.has_room(len(data)):  # else it waits for its turn
            self._open_early(self._headers.add(offset, data))
        if not self.lost:
            records = memory.sizes["minion.early-record"] * len(self._early)
            ranges = memory.sizes["minion.range"] * (self._gaps + len(self._headers.starts))
            memory.enter(self, self._headers.size + records + ranges)

    def connection_lost(self, error: Exception | None) -> None:
        self._runtime.memory.release(self)
        super().connection_lost(error)

    def write(self, data: bytes, on_send: OnSend = None) -> None:
        """Without explicit numbers a record's number is its place, so none may pass another."""
        priority = 0
        if self._explicit:  # no datagram passes the handshake, and an alert passes none
            wanted = min(max(self._datagrams.priority, _LAST), _FIRST)
            priority = {APPLICATION_DATA: wanted, ALERT: _LAST}.get(data[0], _FIRST)
        self.transport.write(data, on_send, priority)

    @property
    def _boundary(self) -> int:
        """Where the last record ends that the engine has taken."""
        return self.position - self._engine.buffered

    @property
    def _gaps(self) -> int:
        return max(len(self._accepted) - 1, 0)

    def _follow_keys(self, start: int) -> None:
        """Take up new application keys, if there are any. Their next record is at `start`."""
        reader = self._engine.reader
        if self._engine.connected and reader and reader is not self._reader:
            self._reader = reader
            self._early = {}
            self._accepted = Ranges()
            self._accepted.add(0, reader.number)
            self._predictor = Predictor(start, reader.number, reader.shape.shortest)

    def _open_in_order(self, reader: Keys, record: bytes) -> tuple[int, bytes]:
        start = self._boundary - len(record)
        self._follow_keys(start)
        if reader is not self._reader:
            return reader.open_next(record)
        opened = self._early.pop(start, None) or self._open(reader, start, record, reader.number)
        number = opened.place.number if self._explicit else reader.number
        if opened.place != (start, self._boundary, number):
            raise BadPacket("utls: a record was moved or repeated")
        if self._gaps > MAX_GAPS and self._explicit:
            raise BadPacket("utls: too many records are missing")
        self._predictor.forget_below(opened.place.end)
        return opened.kind, opened.content

    def _open_early(self, starts: list[int]) -> None:
        for start in starts:
            # A confirmed record gives away the place and the number of the next.
            while size := self._try(start):
                start += size

    def _try(self, start: int) -> int:
        """The size of the record that is newly confirmed at `start`, or 0."""
        reader = self._reader
        tries = min(TRIES_PER_RECORD, MISSES_PER_SEGMENT - self._misses)
        if not (reader and tries) or self.lost or self._engine.peer_closed or start in self._early:
            return 0
        if not (record := self._headers.record_at(start)):
            return 0
        for guess in islice(self._guesses(reader, start, len(record)), tries):
            try:
                opened = self._open(reader, start, record, guess)
            except BadPacket:
                self._misses += 1
                continue
            is_datagram = opened.kind == APPLICATION_DATA
            self._early[start] = opened._replace(content=b"") if is_datagram else opened
            if is_datagram:
                self._datagrams.data_received(opened.content)
            return len(record)
        return 0

    def _guesses(self, reader: Keys, start: int, size: int) -> Iterator[int]:
        if self._explicit:
            return iter([0])  # one try, in which the record's own number overrules ours
        guesses = (
            self._predictor.guesses(start, size) if self._predict else count(reader.number + 1)
        )
        return (n for n in guesses if not self._accepted.around(n))

    def _open(self, reader: Keys, start: int, record: bytes, number: int) -> _Opened:
        """A copy of a record passes its check anywhere, so a number is good only once."""
        kind = record[0]
        if self._explicit and isinstance(reader, Cbc) and kind == APPLICATION_DATA:
            number, content = reader.open_numbered(record)
        else:
            kind, content = reader.open(record, number)
        if not self._accepted.add(number, number + 1):
            raise BadPacket("utls: a record was moved or repeated")
        place = Known(start, start + len(record), number)
        self._predictor.confirm(place)
        return _Opened(place, kind, content)


class _Records(Framing):
    """The TLS stream's application: a write is one record, and so is each delivery."""

    def __init__(
        self, below: UnorderedProtocol, engine: Engine, application: DatagramProtocol, prefix: int
    ) -> None:
        """`prefix` is the size of an explicit number, or 0."""
        super().__init__(application)
        self._below = below
        self._engine = engine
        self._prefix = prefix
        self.max_size = MAX_CONTENT - prefix
        self.priority = 0
        """Of the datagram that is on its way down through TLS, which knows of no priorities."""

    @property
    def segment_room(self) -> int:
        return self._engine.protection.shape.room(self._below.transport.segment_size) - self._prefix

    def data_received(self, data: bytes) -> None:
        if datagram := data[self._prefix :]:
            self.application.datagram_received(datagram)

    def _write(self, datagram: bytes, on_send: OnSend, priority: int) -> None:
        if self._prefix:
            assert self._engine.writer
            datagram = self._engine.writer.number.to_bytes(self._prefix) + datagram
        self.priority = priority
        self.transport.write(datagram, on_send)
