"""A client's connection: it alone retransmits and controls congestion (§2.3, appendix A).

Each reply acknowledges its query. A `KeyExchange` and then a `Fetch` say what to ask; one
`Recovery` says when, so the session starts with the window that the key exchange has earned.

As in MinimaLT, the first reply restores a window that the first timer has cut, and the next timer
allows for the whole wait. A path whose round trip needs more than the longest timeout gets it.
"""

from collections.abc import Callable
from dataclasses import dataclass

from protocols.codec import BadPacket
from protocols.congestion import Policy, Recovery, Sent
from protocols.crypto.symmetric import box, unbox
from protocols.ip import Datagrams, Endpoint
from protocols.mctiny import cookies, wire
from protocols.mctiny.exchange import KeyExchange
from protocols.mctiny.partition import Partition
from protocols.mctiny.session import Fetch, Session
from protocols.mctiny.wire import Phase, Query, Reply, Step
from protocols.streams import OnSend, StreamProtocol

SESSION_LIFE = (cookies.KEYS - 2) * cookies.INTERVAL
"""From the last reply. Its cookie is sure of one interval more, for the next query to arrive in."""


@dataclass(frozen=True)
class Setup:
    """What all of a client's connections share."""

    udp: Datagrams
    partition: Partition
    policy: Policy
    keep: Callable[[Session, int], None]
    """Is handed the session when a connection ends well, and the time at which to erase it."""


class _Asked(Sent):
    """A query, encrypted once: however often it leaves, its nonce has one message (§8.1)."""

    __slots__ = ("answered_by", "box", "nonce", "step")

    def __init__(self, query: Query) -> None:
        super().__init__(len(query.encode()))
        self.step = query.step
        self.box = query.box
        self.nonce = query.nonce
        self.answered_by = b""
        """The nonce of its first reply."""


class Connection:
    """A `Transport` to the application, and a `Source` to `Recovery`."""

    def __init__(self, setup: Setup, server: Endpoint, application: StreamProtocol) -> None:
        self._setup = setup
        self._runtime = setup.udp.runtime
        self._application = application
        self._server = server
        self._stage: KeyExchange | Fetch
        self._socket = setup.udp.bind(self)
        block = wire.query_size(setup.partition, Phase.PARTIAL_ENCRYPTION)
        self._recovery = Recovery(
            self._runtime, self, setup.policy, block, selective=True, handshake=True
        )
        self._idle_timer = self._runtime.timer(self._on_idle)
        self._expires = 0
        self._unanswered: dict[Step, _Asked] = {}
        self._on_send: OnSend = None
        self._ended = False

    def begin_exchange(self, exchange: KeyExchange) -> None:
        self._stage = exchange
        self._runtime.memory.enter(self, exchange.size)
        if self._runtime.log:
            self._runtime.log("handshake", step="McTiny key exchange begins", opens=True)
        self._recovery.send()

    def begin_session(self, session: Session, expires: int) -> None:
        self._stage = Fetch(self._runtime, session, guess=self._setup.policy.initial_window)
        self._expires = expires
        if self._runtime.log:
            self._runtime.log(
                "handshake",
                step="McTiny session begins",
                opens=not self._recovery.flight.transmissions,
            )
        self._idle_timer.start(expires)
        self._application.connection_made(self)

    def write(self, data: bytes, on_send: OnSend = None) -> None:
        fetch = self._stage
        if self._ended or not data or not isinstance(fetch, Fetch):
            return
        if fetch.request is not None:
            self.abort(ValueError("McTiny takes one request, in one write"))
        elif len(data) > wire.MAX_REQUEST:
            self.abort(ValueError(f"a McTiny request is at most {wire.MAX_REQUEST:,} bytes"))
        else:
            fetch.request = data
            self._on_send = on_send
            self._idle_timer.stop()
            self._recovery.send()

    def close(self) -> None:
        if not (isinstance(self._stage, Fetch) and self._stage.request):
            self._end(None)

    def abort(self, error: Exception) -> None:
        self._end(error)

    @property
    def has_more(self) -> bool:
        return self._stage.has_query

    def next_packet(self) -> _Asked | None:
        stage = self._stage
        if not (found := stage.next_query()):
            return None
        step, plaintext = found
        nonce = step.nonce(stage.prefix, self._setup.partition, reply=False)
        sealed = box(self._runtime, stage.key.value, nonce, plaintext)
        asked = self._unanswered[step] = _Asked(Query(step, sealed, stage.cookie, nonce))
        return asked

    def transmit(self, packet: _Asked) -> None:
        """§6.5: a query that is sent again has the latest cookie."""
        query = Query(packet.step, packet.box, self._stage.cookie, packet.nonce)
        self._socket.sendto(query.encode(), self._server)
        on_send = self._on_send
        self._on_send = None
        if on_send:
            on_send()

    def give_up(self) -> None:
        self._end(TimeoutError("the server stopped answering"))

    def datagram_received(self, data: bytes, sender: Endpoint) -> None:
        """The sender's address proves nothing, and any replica may answer: only the key counts."""
        stage = self._stage
        reply = Reply.decode(data, self._setup.partition)
        plaintext = unbox(self._runtime, stage.key.value, reply.nonce, reply.box)
        asked = self._unanswered.get(reply.step)
        if asked is None:
            self._on_second_reply(reply)
            return
        stage.accept(reply, plaintext)
        del self._unanswered[reply.step]
        asked.answered_by = reply.nonce
        self._expires = self._runtime.now + SESSION_LIFE
        self._recovery.on_ack([asked])
        if isinstance(stage, Fetch):
            self._deliver(stage)
        elif stage.session:
            self._erase()  # §6.7: all but Z and its cookie
            self.begin_session(stage.session, self._expires)
        self._recovery.send()

    def _on_second_reply(self, reply: Reply) -> None:
        """With a nonce of its own, it shows that the server got the query twice."""
        for asked in self._recovery.resent:
            if asked.step == reply.step and asked.answered_by != reply.nonce:
                self._recovery.on_spurious_retransmit(asked)
                self._recovery.send()
                return
        raise BadPacket("mctiny: duplicate")

    def _deliver(self, fetch: Fetch) -> None:
        for data in fetch.take_data():
            self._application.data_received(data)
        if fetch.complete and not self._ended:
            self._application.eof_received()
            self._end(None)

    def _on_idle(self) -> None:
        self._end(TimeoutError("the session's cookie expired before there was a request"))

    def _erase(self) -> None:
        self._stage.erase()
        self._runtime.memory.release(self)

    def _end(self, error: Exception | None) -> None:
        if not self._ended:
            self._ended = True
            self._recovery.stop()
            self._idle_timer.stop()
            self._socket.close()
            if error is None and isinstance(self._stage, Fetch):
                self._setup.keep(Session(self._stage.key, self._stage.cookie), self._expires)
            else:
                self._erase()
            self._application.connection_lost(error)
