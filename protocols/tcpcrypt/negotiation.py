"""What both versions do in TCP's handshake: offer, resume, fall back, or give up.

    A SYN has no well-formed option, or no key exchange is shared: plain TCP, with SACK.
    The server lacks the cached secret, or the SYN is a replay: a fresh exchange.
    An Init message is malformed, has lost its option or names no shared cipher: a reset.
    The server agrees to resume, and the next segment has no option: a reset.

In the third case the 2010 code falls back, and can hand the message to the application. In the
fourth RFC 8547 falls back, but the server cannot tell whether plain data or ciphertext follows. It
does fall back if the segment echoes the timestamp of a bare SYN-ACK.

The bare copies of a SYN are ours. RFC 8547 §4.6 lets only a client withdraw its option, and for
good, so a stack that keeps to it must choose between plain TCP after an outage and no connection
where the option is dropped. Here loss downgrades a connection only if four tries in a row fail, and
a later offer or its answer is lost while the copy's gets through.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from protocols.codec import BadPacket
from protocols.streams import StreamProtocol
from protocols.tcp import Connection, Extension
from protocols.tcp.wire import ACK, MASK, SYN, Option, Segment
from protocols.tcpcrypt.cache import Cache, Entry
from protocols.tcpcrypt.stream import Stream
from protocols.tcpcrypt.wire import CRYPT  # ENO has the same kind

OFFERS = 4
"""How many SYNs go alone. Each later one is followed by a bare copy, without the option.

Silence may mean that the path drops the option, or only that it is long, or down. Then the first of
a pair to arrive is the offer, and there is encryption after all.
"""


@dataclass(frozen=True)
class Preferences:
    """What an application that knows of tcpcrypt may choose, as it would by socket options."""

    cache: Cache | None = None
    """Without one, a connection neither resumes nor leaves a secret behind."""
    aware: bool = False
    """Tells the peer that this application can authenticate the session ID."""
    on_fallback: Callable[[], None] = lambda: None
    """Is called if the connection becomes plain TCP."""


class Phase(Enum):
    NEW = auto()
    """No SYN has come from the peer."""
    KEYING = auto()
    """The SYNs agree on a fresh key exchange."""
    RESUMING = auto()
    """A server has agreed to resume, and does not know yet whether the client heard."""
    ENCRYPTED = auto()
    PLAIN = auto()


class Negotiation(Extension, ABC):
    def __init__(self, preferences: Preferences) -> None:
        self._preferences = preferences
        self._phase = Phase.NEW
        self._bare = False
        self._bare_stamps: set[int] = set()
        self._cached: Entry | None = None

    @abstractmethod
    def _rekey(self) -> None: ...

    def attach(self, connection: Connection, application: StreamProtocol) -> StreamProtocol:
        self._runtime = connection.runtime
        self._stream = Stream(application, self._rekey)
        return super().attach(connection, self._stream)

    def detach(self) -> None:
        self._erase_cached()
        self._runtime.memory.release(self)

    def on_syn_sent(self, count: int) -> None:
        if self._phase is Phase.NEW and count > OFFERS:
            self._send_bare(SYN)

    def _send_bare(self, flags: int) -> None:
        self._bare = True
        self.connection.channel.emit(flags, 0)
        self._bare = False

    def _seal_syn(self, syn: Segment, offer: Option) -> None:
        if not self._bare:
            syn.options += (offer,)
        elif syn.timestamps:
            # One tick older than the offer before it, so that the echo tells which arrived.
            stamp, echo = syn.timestamps
            syn.timestamps = ((stamp - 1) & MASK, echo)
            self._bare_stamps.add(syn.timestamps[0])

    def _answer_if_bare(self, segment: Segment, offset: int) -> None:
        """A server answers a bare copy in kind, in case it is its own option that is dropped."""
        if segment.flags == SYN and not offset and segment.option(CRYPT) is None:
            self._send_bare(SYN | ACK)
            raise BadPacket("tcpcrypt: a SYN without the option")

    def _answers_bare(self, segment: Segment) -> bool:
        return segment.timestamps is not None and segment.timestamps[1] in self._bare_stamps

    def _take_cached(self, name: bytes) -> Entry | None:
        if (cache := self._preferences.cache) is not None:
            self._cached = cache.take(name)
        return self._cached

    def _erase_cached(self) -> None:
        if self._cached:
            self._cached.secret.erase()
            self._cached = None

    def _has_room(self) -> bool:
        sizes = self._runtime.memory.sizes
        return self._runtime.connections.make_room(
            sizes["tcp.connection"] + sizes["tcpcrypt.session"]
        )

    def _make_room(self) -> None:
        self._runtime.memory.enter(self, self._runtime.memory.sizes["tcpcrypt.session"])

    def _check_nothing_is_written(self) -> None:
        if self.connection.sender.queue.size:
            raise RuntimeError("with tcpcrypt, write to the transport that connection_made gives")

    def _reserve(self, option_space: int) -> None:
        self.option_space = option_space
        self.connection.sender.fit_options()

    def _report(self) -> None:
        if self._runtime.log:
            self._runtime.log("handshake", step="tcpcrypt starts to encrypt")

    def _fall_back(self) -> None:
        self._phase = Phase.PLAIN
        self.detach()
        self._reserve(0)
        self._stream.settle(None)
        self._preferences.on_fallback()

    def _give_up(self, fault: BadPacket) -> None:
        self.connection.abort(ConnectionError(f"the key exchange failed ({fault})"))
