"""What both versions do in TCP's handshake: offer, resume, fall back, or give up."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from protocols.codec import BadPacket
from protocols.streams import StreamProtocol
from protocols.tcp import Connection, Extension
from protocols.tcp.connection import CONNECTION_BYTES
from protocols.tcpcrypt.cache import Cache, Entry
from protocols.tcpcrypt.stream import Stream

SESSION_BYTES = 1024
"""The ledger's entry: each way, an expanded AES key and a MAC's state; and the handshake's."""
OFFERS = 4
"""How many SYNs carry the option. The rest go without, in case it gets them dropped."""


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
        self._offers = 0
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

    def _take_cached(self, name: bytes) -> Entry | None:
        if (cache := self._preferences.cache) is not None:
            self._cached = cache.take(name)
        return self._cached

    def _erase_cached(self) -> None:
        if self._cached:
            self._cached.secret.erase()
            self._cached = None

    def _has_room(self) -> bool:
        return self._runtime.memory.has_room(CONNECTION_BYTES + SESSION_BYTES)

    def _check_nothing_is_written(self) -> None:
        if self.connection.sender.queue.size:
            raise RuntimeError("with tcpcrypt, write to the transport that connection_made gives")

    def _reserve(self, option_space: int) -> None:
        self.option_space = option_space
        self.connection.sender.fit_options()

    def _fall_back(self) -> None:
        self._phase = Phase.PLAIN
        self.detach()
        self._reserve(0)
        self._stream.settle(None)
        self._preferences.on_fallback()

    def _give_up(self, fault: BadPacket) -> None:
        self.connection.abort(ConnectionError(f"the key exchange failed ({fault})"))
