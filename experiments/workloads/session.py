"""A transport that outlasts its connections, and delivers each byte or message once.

Each connection opens with a hello from the client: which session this is, which of its
connections, and how much the client has. A client that has written little then writes it all again.
One that has written more is first told how much the server has.
"""

from collections import deque
from collections.abc import Callable
from struct import Struct
from typing import Any

from experiments.workloads.framing import Unordered
from protocols.minion import DatagramProtocol
from protocols.streams import OnSend, StreamProtocol

ID_SIZE = 6
HELLO = Struct(f">{ID_SIZE}sHQ?")  # the session, the attempt, what the client has, and if it waits
_COUNT = Struct(">Q")
_NUMBER = Struct(">I")  # of an unordered message, from 1. A hello, or its answer, has 0.
_LITTLE = 14_000  # bytes: a first window
_KEPT = 64 << 20  # bytes: more than any transport here has unacknowledged


class Session:
    """The application's transport, which outlasts its connections. It counts in bytes, or in
    messages where those are unordered.
    """

    def __init__(self, application: StreamProtocol, is_client: bool) -> None:
        self.is_unordered = isinstance(application, Unordered)
        self.application: Any = (
            application.application if isinstance(application, Unordered) else application
        )
        self.is_client = is_client
        self.is_made = self.is_lost = False
        self.received = 0
        """Without a gap."""
        self.written_bytes = 0
        self.max_size = self.segment_room = 0
        self.connection: Connection | None = None
        self.attempt = 0
        """Counts the client's connections."""
        self._beyond_gap: set[int] = set()
        self._kept: deque[tuple[int, bytes]] = deque()  # each write, after its place
        self._kept_bytes = self._written = 0
        self._may_write = self._is_closed = self._is_paused = False

    def new_connection(self, name: bytes) -> StreamProtocol:
        self.attempt += 1
        self.connection = Connection(self.is_unordered, session=self, name=name)
        return self.connection.outside

    def detach(self) -> "Connection | None":
        """From the connection that it had, which is returned."""
        old, self.connection = self.connection, None
        self._may_write = False
        self.pause(True)
        return old

    def go_on(self, start: int) -> None:
        """Write from that place on, to the connection that it now has."""
        assert self.connection
        transport = self.connection.transport
        if self._kept and start < self._kept[0][0]:
            self.abort(ConnectionError("the rest that was asked for is no longer kept"))
            return
        self._may_write = True
        for place, data in list(self._kept):
            if place >= start:
                self._put(place, data)
            elif not self.is_unordered and place + len(data) > start:
                self._put(place, data[start - place :])
        if self._is_closed:
            transport.close()
        if not self.is_made:
            self.is_made = True
            if self.is_unordered:
                self.max_size = transport.max_size - _NUMBER.size
                self.segment_room = transport.segment_room - _NUMBER.size
            self.application.connection_made(self)
        self.pause(not self.connection or self.connection.is_paused)

    def pause(self, is_paused: bool) -> None:
        is_paused = is_paused or not self._may_write
        if self.is_made and not self.is_lost and is_paused != self._is_paused:
            self._is_paused = is_paused
            (self.application.pause_writing if is_paused else self.application.resume_writing)()

    def write(self, data: bytes, on_send: OnSend = None, priority: int = 0) -> None:
        place = self._written
        self._written += 1 if self.is_unordered else len(data)
        self.written_bytes += len(data)
        self._kept.append((place, data))
        self._kept_bytes += len(data)
        while self._kept_bytes - len(self._kept[0][1]) > _KEPT:
            self._kept_bytes -= len(self._kept.popleft()[1])
        if self._may_write:
            self._put(place, data, on_send)

    send = write

    def close(self) -> None:
        self._is_closed = True
        if self._may_write and self.connection:
            self.connection.transport.close()

    def abort(self, error: Exception) -> None:
        self.lose(error)
        if old := self.detach():
            old.drop()

    def lose(self, error: Exception | None) -> None:
        if not self.is_lost:
            self.is_lost = True
            self._kept.clear()
            self.application.connection_lost(error)

    def deliver(self, place: int, data: bytes) -> None:
        """What it already has is left out."""
        if not self.is_unordered:
            if new := data[self.received - place :]:
                self.received += len(new)
                self.application.data_received(new)
        elif place >= self.received and place not in self._beyond_gap:
            self._beyond_gap.add(place)
            while self.received in self._beyond_gap:
                self._beyond_gap.remove(self.received)
                self.received += 1
            self.application.datagram_received(data)

    def _put(self, place: int, data: bytes, on_send: OnSend = None) -> None:
        assert self.connection
        self.connection.put(place + 1, data, on_send)


class Connection(StreamProtocol, DatagramProtocol):
    """One of a session's. At the server, its hello says whose."""

    transport: Any

    def __init__(
        self,
        is_unordered: bool,
        session: Session | None = None,
        name: bytes = b"",
        find: Callable[[bytes], Session] | None = None,
    ) -> None:
        self.outside: StreamProtocol = Unordered(self) if is_unordered else self
        self.is_paused = False
        self._is_unordered = is_unordered
        self._session = session
        self._name = name
        self._find = find
        self._awaited = HELLO.size if find else 0  # bytes, of the hello or of its answer
        self._head = b""
        self._early: list[bytes] = []  # messages that passed the hello
        self._place = 0  # of the next byte to arrive
        self._is_made = self._is_dropped = False

    @property
    def _current(self) -> Session | None:
        return self._session if self._session and self._session.connection is self else None

    def drop(self) -> None:
        self._is_dropped = True
        if self._is_made:
            self.transport.abort(ConnectionAbortedError("the session has left this connection"))

    def put(self, number: int, data: bytes, on_send: OnSend = None) -> None:
        if self._is_unordered:
            self.transport.send(_NUMBER.pack(number) + data, on_send)
        else:
            self.transport.write(data, on_send)

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self._is_made = True
        if self._is_dropped:
            self.drop()
        elif session := self._current:
            waits = session.written_bytes > _LITTLE
            self._place = session.received
            self._awaited = _COUNT.size * waits
            self.put(0, HELLO.pack(self._name, session.attempt, session.received, waits))
            if not waits:
                session.go_on(0)

    def data_received(self, data: bytes) -> None:
        if self._awaited:
            missing = self._awaited - len(self._head)
            self._head += data[:missing]
            if len(data) < missing:
                return
            data = data[missing:]
            self._on_head(self._head)
        if session := self._current:
            self._place += len(data)
            session.deliver(self._place - len(data), data)

    def datagram_received(self, data: bytes) -> None:
        number, body = int.from_bytes(data[: _NUMBER.size]), data[_NUMBER.size :]
        if not number and len(body) == self._awaited > 0:
            self._on_head(body)
            while self._early:
                self.datagram_received(self._early.pop(0))
        elif not self._session:
            self._early.append(data)
        elif session := self._current:
            session.deliver(number - 1, body)

    def eof_received(self) -> None:
        if session := self._current:
            session.application.eof_received()
        else:
            self.transport.close()

    def pause_writing(self) -> None:
        self._pause(True)

    def resume_writing(self) -> None:
        self._pause(False)

    def connection_lost(self, error: Exception | None) -> None:
        """A server waits for the client to come back."""
        self._is_made = False
        if session := self._current:
            if session.is_client or not error:
                session.lose(error)
            session.detach()

    def _pause(self, is_paused: bool) -> None:
        self.is_paused = is_paused
        if session := self._current:
            session.pause(is_paused)

    def _on_head(self, head: bytes) -> None:
        self._awaited = 0
        if not self._find:
            if session := self._current:
                session.go_on(*_COUNT.unpack(head))
            return
        name, attempt, start, waits = HELLO.unpack(head)
        session = self._session = self._find(name)
        if attempt < session.attempt:  # it was still on the old path
            self.drop()
            return
        session.attempt = attempt
        if old := session.detach():
            old.drop()
        session.connection = self
        if waits:
            self._place = session.received
            self.put(0, _COUNT.pack(session.received))
        session.go_on(start)
