"""The client: it alone retransmits and controls congestion (§2.3, appendix A).

Each reply acknowledges its query. A `KeyExchange` and then a `Fetch` say what to ask; one
`Recovery` says when, so the session starts with the window that the key exchange has earned.
"""

from protocols.codec import BadPacket
from protocols.congestion import CONTROLLERS, Policy, Recovery, Sent
from protocols.crypto.symmetric import box, unbox
from protocols.ip import Endpoint, Udp
from protocols.mctiny import cookies, wire
from protocols.mctiny.exchange import STATE_BYTES, KeyExchange
from protocols.mctiny.keys import Identity, OneTimeKey
from protocols.mctiny.session import Fetch, Session
from protocols.mctiny.wire import Query, Reply, Step
from protocols.runtime import SECOND
from protocols.streams import OnSend, StreamProtocol

_COOKIE_LIFE = cookies.KEYS * cookies.INTERVAL
_MAX_TIMEOUT = 10 * SECOND  # the authors' 120 s can sleep past an outage's end, and lose the cookie
_DOUBLINGS = 6  # from the least timeout up to that

POLICY = Policy(
    controller=CONTROLLERS["bbr"],
    initial_window=24_576 // wire.MAX_PACKET,  # both windows are those of the authors' client
    least_window=8_192 // wire.MAX_PACKET,
    max_timeout=_MAX_TIMEOUT,
    max_retries=_DOUBLINGS + _COOKIE_LIFE // _MAX_TIMEOUT,
)


def connect(
    udp: Udp,
    server: Endpoint,
    identity: Identity,
    one_time: OneTimeKey,
    application: StreamProtocol,
    policy: Policy = POLICY,
) -> None:
    """The application's one write is the request. The connection ends with the response."""
    _Client(udp, server, KeyExchange(udp.runtime, identity, one_time), application, policy).start()


class _Asked(Sent):
    """A query, encrypted once: however often it leaves, its nonce has one message (§8.1)."""

    __slots__ = ("answered_by", "box", "nonce", "step")

    def __init__(self, query: Query) -> None:
        super().__init__(len(query.encode()))
        self.step, self.box, self.nonce = query.step, query.box, query.nonce
        self.answered_by = b""
        """The nonce of its first reply."""


class _Client:
    """A `Transport` to the application, and a `Source` to `Recovery`."""

    def __init__(
        self,
        udp: Udp,
        server: Endpoint,
        exchange: KeyExchange,
        application: StreamProtocol,
        policy: Policy,
    ) -> None:
        self._runtime, self._server, self._application = udp.runtime, server, application
        self._stage: KeyExchange | Fetch = exchange
        self._policy = policy
        self._socket = udp.bind(self)
        self._recovery = Recovery(udp.runtime, self, policy, wire.MAX_PACKET, selective=True)
        self._idle_timer = udp.runtime.timer(self._on_idle)
        self._unanswered: dict[Step, _Asked] = {}
        self._on_send: OnSend = None
        self._ended = False

    def start(self) -> None:
        self._runtime.memory.enter(self, STATE_BYTES)
        self._recovery.send()

    def write(self, data: bytes, on_send: OnSend = None) -> None:
        fetch = self._stage
        if self._ended or not data or not isinstance(fetch, Fetch):
            return
        if fetch.request is not None:
            self.abort(ValueError("McTiny takes one request, in one write"))
        elif len(data) > wire.MAX_REQUEST:
            self.abort(ValueError(f"a McTiny request is at most {wire.MAX_REQUEST:,} bytes"))
        else:
            fetch.request, self._on_send = data, on_send
            self._idle_timer.stop()
            self._recovery.send()

    def close(self) -> None:
        if not (isinstance(self._stage, Fetch) and self._stage.request):
            self._end(None)

    def abort(self, error: Exception) -> None:
        self._end(error)

    def next_packet(self) -> _Asked | None:
        stage = self._stage
        if not (found := stage.next_query()):
            return None
        step, plaintext = found
        nonce = step.nonce(stage.prefix, reply=False)
        sealed = box(self._runtime, stage.key.value, nonce, plaintext)
        asked = self._unanswered[step] = _Asked(Query(step, sealed, stage.cookie, nonce))
        return asked

    def transmit(self, packet: _Asked) -> None:
        """§6.5: a query that is sent again has the latest cookie."""
        query = Query(packet.step, packet.box, self._stage.cookie, packet.nonce)
        self._socket.sendto(query.encode(), self._server)
        on_send, self._on_send = self._on_send, None
        if on_send:
            on_send()

    def give_up(self) -> None:
        self._end(TimeoutError("the server stopped answering"))

    def datagram_received(self, data: bytes, sender: Endpoint) -> None:
        """The sender's address proves nothing, and any replica may answer: only the key counts."""
        stage, reply = self._stage, Reply.decode(data)
        plaintext = unbox(self._runtime, stage.key.value, reply.nonce, reply.box)
        asked = self._unanswered.get(reply.step)
        if asked is None:
            self._on_second_reply(reply)
            return
        stage.accept(reply, plaintext)
        del self._unanswered[reply.step]
        asked.answered_by = reply.nonce
        self._recovery.on_ack([asked])
        if isinstance(stage, Fetch):
            self._deliver(stage)
        elif stage.session:
            self._open(stage.session)
        self._recovery.send()

    def _on_second_reply(self, reply: Reply) -> None:
        """With a nonce of its own, it shows that the server got the query twice."""
        for asked in self._recovery.resent:
            if asked.step == reply.step and asked.answered_by != reply.nonce:
                self._recovery.on_needless(asked)
                self._recovery.send()
                return
        raise BadPacket("mctiny: duplicate")

    def _open(self, session: Session) -> None:
        self._erase()  # §6.7: all but Z and its cookie
        self._stage = Fetch(self._runtime, session, guess=self._policy.initial_window)
        self._idle_timer.start(self._runtime.now + _COOKIE_LIFE)
        self._application.connection_made(self)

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
            self._erase()
            self._application.connection_lost(error)
