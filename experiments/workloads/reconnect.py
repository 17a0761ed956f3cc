"""What an application does when its address changes and its transport cannot follow.

It connects again and asks for the rest, as HTTP does with a range. That is done here, under the
application, so every workload has it. Where messages may be lost, there is no rest to ask for.
"""

from dataclasses import dataclass, field, replace
from functools import partial

from experiments.workloads.features import Features
from experiments.workloads.framing import Unordered
from experiments.workloads.service import Service
from experiments.workloads.session import HELLO, ID_SIZE, Connection, Session
from experiments.workloads.workload import Connect, Origin
from protocols.minion import DatagramProtocol, DatagramTransport
from protocols.runtime import Machine
from protocols.streams import StreamProtocol

_ANONYMOUS = bytes(ID_SIZE)  # the session of a client that never comes back


def can_resume(service: Service, offered: Features) -> bool:
    """It takes a connection that loses nothing."""
    return offered.reliable_unordered if service.needs.unordered else offered.stream


@dataclass(frozen=True, kw_only=True)
class Resumable(Service):
    """A service, for clients that may come back."""

    inner: Service
    sessions: dict[bytes, Session] = field(default_factory=dict)

    @classmethod
    def of(cls, inner: Service) -> "Resumable":
        """Its request is one that other clients, and an attacker, can make as it is."""
        hello = HELLO.pack(_ANONYMOUS, 0, 0, False)
        return cls(hello + inner.request, inner.response, servers=inner.servers, inner=inner)

    @property
    def needs(self) -> Features:
        return replace(self.inner.needs, server_first=False)

    def accept(self) -> StreamProtocol:
        return Connection(self.needs.unordered, find=self._find).outside

    def _find(self, name: bytes) -> Session:
        session = self.sessions.get(name) or Session(self.inner.accept(), is_client=False)
        if name != _ANONYMOUS:
            self.sessions[name] = session
        return session


class Reconnecting:
    """A client's sessions with one server."""

    def __init__(self, machine: Machine, origin: Origin) -> None:
        self._machine = machine
        self._inner = origin
        self._sessions: list[tuple[bytes, Session, Connect]] = []
        self.origin = Origin(
            partial(self._open, origin.connect),
            partial(self._open, origin.connect_again),
            partial(self._open, origin.open_stream),
        )

    def reconnect(self) -> None:
        """Streams that shared a connection share the new one."""
        self._sessions = [each for each in self._sessions if not each[1].is_lost]
        # All at once, since ending one stream may end the others.
        for old in [session.detach() for _, session, _ in self._sessions]:
            if old:
                old.drop()
        inner = self._inner
        for index, (name, session, way) in enumerate(list(self._sessions)):
            is_first = way is inner.open_stream and not index
            is_known = way is inner.connect and session.is_made
            (inner.connect_again if is_first or is_known else way)(session.new_connection(name))

    def _open(self, way: Connect, application: StreamProtocol) -> None:
        session = Session(application, is_client=True)
        name = self._machine.random(ID_SIZE)
        self._sessions.append((name, session, way))
        way(session.new_connection(name))


class Redialling:
    """A client's messages that may be lost. Its application is told of each new connection."""

    def __init__(self, origin: Origin) -> None:
        self._inner = origin
        self._line: _Line | None = None
        self.origin = replace(origin, connect=self._dial)

    def reconnect(self) -> None:
        if (old := self._line) and (application := old.hang_up()):
            self._line = _Line(application)
            (self._inner.connect_again if old.is_made else self._inner.connect)(self._line.outside)

    def _dial(self, application: StreamProtocol) -> None:
        assert isinstance(application, Unordered)
        self._line = _Line(application.application)
        self._inner.connect(self._line.outside)


class _Line(DatagramProtocol):
    """One connection. The application hears of it until it is lost, or left for another."""

    def __init__(self, application: DatagramProtocol) -> None:
        self.outside = Unordered(self)
        self.is_made = False
        self._application: DatagramProtocol | None = application

    def hang_up(self) -> DatagramProtocol | None:
        application, self._application = self._application, None
        if application and self.is_made:
            self.transport.abort(ConnectionAbortedError("the client has left this connection"))
        return application

    def connection_made(self, transport: DatagramTransport) -> None:
        super().connection_made(transport)
        self.is_made = True
        if self._application:
            self._application.connection_made(transport)
        else:
            transport.close()

    def datagram_received(self, data: bytes) -> None:
        if self._application:
            self._application.datagram_received(data)

    def pause_writing(self) -> None:
        if self._application:
            self._application.pause_writing()

    def resume_writing(self) -> None:
        if self._application:
            self._application.resume_writing()

    def connection_lost(self, error: Exception | None) -> None:
        application, self._application = self._application, None
        if application:
            application.connection_lost(error)
