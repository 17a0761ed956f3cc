"""A thief (§7.1), who has a copy of the server's key store and the recorded packets."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from experiments.papers.mctiny.testbed import Heard
from protocols.codec import BadPacket
from protocols.crypto import mceliece
from protocols.crypto.symmetric import unbox
from protocols.mctiny import wire
from protocols.mctiny.keys import hash_
from protocols.mctiny.partition import error_vector
from protocols.mctiny.wire import KEY_SIZE, PREFIX_SIZE, Phase, Query
from protocols.runtime import Machine


class Thief:
    """The recording is of one exchange that was finished, and of any replays of it."""

    def __init__(
        self,
        machine: Machine,
        loot: Sequence[tuple[str, bytes]],
        queries: Sequence[Heard],
        replies: Sequence[Heard],
    ) -> None:
        self._machine, self._queries, self._replies = machine, queries, replies
        self._cookie_keys = [hash_(machine, key) for label, key in loot if "cookie" in label]
        (secret_key,) = (key for label, key in loot if "long-term" in label)
        first = Query.decode(queries[0].payload)
        self._s = mceliece.decapsulate(machine, secret_key, first.cookie[KEY_SIZE:])

    def read(self, packet: Heard) -> bytes:
        """A packet of phases 0 to 3. They are under S, which is not forward-secret."""
        return unbox(self._machine, self._s, packet.message.nonce, packet.message.box)

    def ciphertext(self) -> bytes:
        """(c, C)."""
        last = next(reply for reply in self._replies if reply.step == wire.LAST)
        return self.read(last)[wire.CZ_SIZE :]

    def error(self) -> int | None:
        """e, from the seed in any C0 that a stolen key opens."""
        earlier = (reply for reply in self._replies if reply.step.phase < Phase.DECAPSULATION)
        for cookie in dict.fromkeys(self.read(reply)[: wire.C0_SIZE - 1] for reply in earlier):
            for state in self._open(self._replies[0].message.nonce, cookie):
                return error_vector(self._machine, state[KEY_SIZE:])
        return None

    def session_keys(self) -> Iterator[bytes]:
        """Z, as often as it can be had: from e, and from each CZ that a stolen key opens."""
        if error := self.error():
            syndrome = self.ciphertext()[: mceliece.SYNDROME_SIZE]
            yield mceliece.confirm(error, syndrome, partial(hash_, self._machine))[0]
        for reply in self._replies:
            if reply.step == wire.LAST:
                yield from self._open(reply.message.nonce, self.read(reply)[: wire.CZ_SIZE - 1])
        for query in self._session():
            nonce = wire.LAST.nonce(query.cookie[-PREFIX_SIZE:], reply=True)
            yield from self._open(nonce, query.cookie[: wire.CZ_SIZE - 1])

    def request(self, key: bytes) -> bytes | None:
        """What the client asked in its session, if this is the key that it used."""
        query = next(self._session())
        try:
            return wire.Request.decode(unbox(self._machine, key, query.nonce, query.box)).data
        except BadPacket:
            return None

    def _session(self) -> Iterator[Query]:
        return (Query.decode(q.payload) for q in self._queries if q.step.phase is Phase.SESSION)

    def _open(self, nonce: bytes, cookie: bytes) -> Iterator[bytes]:
        for key in self._cookie_keys:
            with suppress(BadPacket):
                yield unbox(self._machine, key, nonce, cookie)
