"""What a host keeps between connections, to resume them. It holds the clock that engines lack."""

from collections import OrderedDict
from dataclasses import dataclass

from protocols.runtime import MS, SECOND, Runtime, Secret

LIFETIME = 1800 * SECOND
ENTRY_BYTES = 256
"""The ledger's entry for a session, beside its id: the secret, its terms and a table's links."""


@dataclass(frozen=True)
class Terms:
    """What a TLS 1.3 ticket says of itself."""

    lifetime: int = LIFETIME
    """A server may set a shorter one than the cache's own."""
    age_add: int = 0
    max_early_data: int = 0


@dataclass(frozen=True, eq=False)
class Session:
    id: bytes
    secret: Secret
    born: int
    terms: Terms


class SessionCache:
    """A server's sessions by id, or a client's by server name. When full, it drops the oldest."""

    def __init__(self, runtime: Runtime, capacity: int = 20_000) -> None:
        self._runtime, self._capacity = runtime, capacity
        self._sessions: OrderedDict[bytes, Session] = OrderedDict()
        self._timer = runtime.timer(self._expire)

    def put(self, key: bytes, session_id: bytes, secret: bytes, terms: Terms = Terms()) -> None:
        """A host that is short of memory keeps nothing, and its next handshake is a full one."""
        runtime, size = self._runtime, ENTRY_BYTES + len(session_id)
        self.remove(key)
        if len(self._sessions) >= self._capacity:
            self.remove(next(iter(self._sessions)))
        if not runtime.memory.has_room(size):
            return
        session = Session(session_id, runtime.keys.put("tls: session", secret), runtime.now, terms)
        self._sessions[key] = session
        runtime.memory.enter(session, size)
        if self._timer.deadline is None:
            self._timer.start(runtime.now + LIFETIME)

    def get(self, key: bytes) -> Session | None:
        session = self._sessions.get(key)
        is_live = session and self._runtime.now < session.born + session.terms.lifetime
        return session if is_live else None

    def age_ms(self, session: Session) -> int:
        return (self._runtime.now - session.born) // MS

    def remove(self, key: bytes) -> None:
        if session := self._sessions.pop(key, None):
            session.secret.erase()
            self._runtime.memory.release(session)

    def _expire(self) -> None:
        while self._sessions:
            key, oldest = next(iter(self._sessions.items()))
            if oldest.born + LIFETIME > self._runtime.now:
                self._timer.start(oldest.born + LIFETIME)
                return
            self.remove(key)
