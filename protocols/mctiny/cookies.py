"""Server cookies (§6.3): what the server would remember, encrypted to itself.

    Cookie   Holds                Key          Nonce
    C0       S, and the seed E    H(s_m)       N, 1, 0
    Cij      one block's product  H(s_m, S)    N, 2i + 1, 64 + j
    CZ       Z                    H(s_m)       M, 255, 255

Each ends in the index of its key s_m, plus a random multiple of 8.
"""

from abc import ABC, abstractmethod
from copy import copy

from protocols.codec import BadPacket
from protocols.crypto.symmetric import box, unbox
from protocols.mctiny.keys import hash_
from protocols.mctiny.wire import KEY_SIZE
from protocols.runtime import SECOND, Machine, Runtime

KEYS = 8
INTERVAL = 60 * SECOND
_LABEL = "mctiny: cookie key"


class Cookies(ABC):
    """Under the last eight keys. They outlive a `Server`, which can restart and lose nothing."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine

    @abstractmethod
    def latest(self) -> int:
        """The number of the key to seal with."""

    @abstractmethod
    def key(self, number: int) -> bytes: ...

    def seal(self, nonce: bytes, plaintext: bytes, client_key: bytes = b"") -> bytes:
        """Under hash(s_m), or under hash(s_m, S) where a client can make a nonce repeat (§8.3)."""
        grease = self._machine.random(1)[0] // KEYS * KEYS
        number = self.latest()
        key = self._derive(number, client_key)
        return box(self._machine, key, nonce, plaintext) + bytes([grease + number])

    def open(self, nonce: bytes, cookie: bytes, client_key: bytes = b"") -> bytes:
        key = self._derive(cookie[-1] % KEYS, client_key)
        try:
            return unbox(self._machine, key, nonce, cookie[:-1])
        except BadPacket:
            raise BadPacket("mctiny: bad cookie") from None

    def _derive(self, number: int, client_key: bytes) -> bytes:
        return hash_(self._machine, self.key(number) + client_key)


class CookieKeys(Cookies):
    """The keys are in the machine's key store."""

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._keys = [machine.keys.put(_LABEL, machine.random(KEY_SIZE)) for _ in range(KEYS)]
        self._current = 0

    def replicate(self, machine: Machine) -> "CookieKeys":
        """The same keys, in another machine's store. Their way there is not modelled."""
        replica = copy(self)
        replica._machine = machine
        replica._keys = [machine.keys.put(_LABEL, key.value) for key in self._keys]
        return replica

    def rotate(self, key: bytes) -> None:
        """Seal with this key from now on, and erase the oldest."""
        self._current = (self._current + 1) % KEYS
        self._keys[self._current].erase()
        self._keys[self._current] = self._machine.keys.put(_LABEL, key)

    def latest(self) -> int:
        return self._current

    def key(self, number: int) -> bytes:
        return self._keys[number].value


class Rotation:
    """Replaces the oldest cookie key each minute, by the same new one in every replica.

    It is the only part of a server with a clock.
    """

    def __init__(self, runtime: Runtime, *replicas: CookieKeys) -> None:
        self._runtime = runtime
        self._replicas = replicas
        self._due = runtime.now + INTERVAL
        self._timer = runtime.timer(self._rotate)
        self._timer.start(self._due)

    def _rotate(self) -> None:
        key = self._runtime.random(KEY_SIZE)
        for keys in self._replicas:
            keys.rotate(key)
        self._due += INTERVAL  # not from now: a busy core must not lengthen a key's life
        self._timer.start(self._due)
