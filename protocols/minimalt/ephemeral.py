"""The server's ephemeral key S′, and each C′ that has been used with it (§5.3).

A first packet carries a request, so its replay must fail for as long as it could be unboxed.
"""

from protocols.codec import BadPacket
from protocols.minimalt.keys import CURVE, box_key
from protocols.runtime import Runtime

USED_KEY_BYTES = 48
"""The ledger's size for each C′ that is remembered."""


class EphemeralKey:
    def __init__(self, runtime: Runtime) -> None:
        secret, self.public = CURVE.offer(runtime)
        self._runtime = runtime
        self._secret = runtime.keys.put("minimalt: ephemeral key", secret)
        self._used: set[bytes] = set()

    def tunnel_key(self, client_key: bytes) -> bytes:
        if client_key in self._used:
            raise BadPacket("minimalt: replayed first packet")
        return box_key(self._runtime, self._secret.value, client_key)

    def remember(self, client_key: bytes) -> None:
        self._used.add(client_key)
        self._runtime.memory.enter(self, USED_KEY_BYTES * len(self._used))

    def erase(self) -> None:
        self._secret.erase()
        self._runtime.memory.release(self)
