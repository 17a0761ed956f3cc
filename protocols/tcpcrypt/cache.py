"""The slides' "Crypto state can be cached", and RFC 8548 §3.5: secrets for later connections.

Taking a secret removes it, so none serves twice.
"""

from dataclasses import dataclass

from protocols.runtime import SECOND, Runtime, Secret

LIFETIME = 1800 * SECOND
ENTRY_BYTES = 128
"""The ledger's entry: a secret, its name, its cipher, a time and a hash table's links."""


@dataclass(frozen=True)
class Entry:
    secret: Secret
    cipher: int
    expires: int


class Cache:
    """One host's secrets, for one version and one role. The oldest gives way when it is full.

    A client names a secret by the server's address, and a server by what the SYN will call it.
    """

    def __init__(self, runtime: Runtime, capacity: int = 65_536) -> None:
        if capacity < 1:
            raise ValueError(f"a cache must hold at least 1 secret, not {capacity}")
        self._runtime, self._capacity = runtime, capacity
        self._entries: dict[bytes, Entry] = {}  # oldest first
        self._timer = runtime.timer(self._expire)

    def __len__(self) -> int:
        return len(self._entries)

    def put(self, name: bytes, secret: bytes, cipher: int = 0) -> None:
        runtime = self._runtime
        self._discard(name)
        if len(self) == self._capacity:
            self._discard(next(iter(self._entries)))
        if runtime.memory.has_room(ENTRY_BYTES):
            kept = runtime.keys.put("tcpcrypt: cached secret", secret)
            entry = self._entries[name] = Entry(kept, cipher, runtime.now + LIFETIME)
            runtime.memory.enter(entry, ENTRY_BYTES)
            if self._timer.deadline is None:
                self._timer.start(entry.expires)

    def take(self, name: bytes) -> Entry | None:
        """The caller erases the secret."""
        if entry := self._entries.pop(name, None):
            self._runtime.memory.release(entry)
        return entry

    def flush(self) -> None:
        for name in list(self._entries):
            self._discard(name)

    def _discard(self, name: bytes) -> None:
        if entry := self.take(name):
            entry.secret.erase()

    def _expire(self) -> None:
        while self._entries:
            name, oldest = next(iter(self._entries.items()))
            if oldest.expires > self._runtime.now:
                self._timer.start(oldest.expires)
                return
            self._discard(name)
