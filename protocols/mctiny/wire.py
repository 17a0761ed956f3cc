"""Queries and replies (Figure 1, Table 1). Each ends in a nonce, whose last bytes name its step."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from protocols.codec import BadPacket, Reader, vector
from protocols.crypto import mceliece
from protocols.crypto.symmetric import TAG
from protocols.mctiny import partition

KEY_SIZE = 32
NONCE_SIZE = 24
PREFIX_SIZE = 22
"""Of R, N and M (§6.2)."""
FETCH_ID_SIZE = 18
"""In the session, a block's number takes the place of the rest of the prefix."""
EXTENSION = bytes(512)  # §6.4

_COOKIE_OVERHEAD = TAG + 1
C0_SIZE = KEY_SIZE + partition.SEED_SIZE + _COOKIE_OVERHEAD
CIJ_SIZE = partition.PRODUCT_SIZE + _COOKIE_OVERHEAD
CZ_SIZE = KEY_SIZE + _COOKIE_OVERHEAD

_OVERHEAD = TAG + NONCE_SIZE
MAX_PACKET = partition.BLOCK_SIZE + C0_SIZE + _OVERHEAD
_SESSION_QUERY = MAX_PACKET - CZ_SIZE - PREFIX_SIZE - _OVERHEAD
_SESSION_HEADER = CZ_SIZE + FETCH_ID_SIZE + 8
MAX_REQUEST = _SESSION_QUERY - 2
DATA_SIZE = MAX_PACKET - _SESSION_HEADER - _OVERHEAD
"""How much of a response one reply holds."""


class Phase(IntEnum):
    INITIATION = 0
    PARTIAL_ENCRYPTION = 1
    COMBINATION = 2
    DECAPSULATION = 3
    SESSION = 4


class _Sizes(NamedTuple):
    query: int
    cookie: int
    reply: int
    """Like `query`, of the plaintext."""


_SIZES = {
    Phase.INITIATION: _Sizes(len(EXTENSION), KEY_SIZE + mceliece.CIPHERTEXT_SIZE, C0_SIZE),
    Phase.PARTIAL_ENCRYPTION: _Sizes(partition.BLOCK_SIZE, C0_SIZE, C0_SIZE + CIJ_SIZE),
    Phase.COMBINATION: _Sizes(
        partition.BLOCKS_PER_BATCH * CIJ_SIZE, C0_SIZE, C0_SIZE + partition.PIECE_SIZE
    ),
    Phase.DECAPSULATION: _Sizes(
        mceliece.SYNDROME_SIZE, C0_SIZE, CZ_SIZE + mceliece.CIPHERTEXT_SIZE
    ),
    Phase.SESSION: _Sizes(_SESSION_QUERY, CZ_SIZE + PREFIX_SIZE, _SESSION_HEADER),
}


@dataclass(frozen=True, slots=True)
class Step:
    """One query and its reply."""

    phase: Phase
    number: int = 0
    """Of the key's block, the batch, or the response's block."""

    def nonce(self, prefix: bytes, *, reply: bool) -> bytes:
        """§6.2: the last byte but one is even in a query, and odd in a reply."""
        match self.phase:
            case Phase.INITIATION:
                first, second = 0, 0
            case Phase.PARTIAL_ENCRYPTION:
                band, column = divmod(self.number, partition.BLOCKS_PER_BAND)
                first, second = 2 * band, 64 + column
            case Phase.COMBINATION:
                first, second = 2 * self.number, 64 + 32
            case Phase.DECAPSULATION:
                first, second = 254, 255
            case Phase.SESSION:
                first, second = 252, 255
                prefix = prefix[:FETCH_ID_SIZE] + self.number.to_bytes(4)
        return prefix + bytes((first + reply, second))


FIRST, LAST = Step(Phase.INITIATION), Step(Phase.DECAPSULATION)

_STEPS = {
    (reply, step.nonce(bytes(PREFIX_SIZE), reply=reply)[PREFIX_SIZE:]): step
    for reply in (False, True)
    for step in (
        FIRST,
        *(Step(Phase.PARTIAL_ENCRYPTION, block) for block in range(partition.BLOCKS)),
        *(Step(Phase.COMBINATION, batch) for batch in range(partition.BATCHES)),
        LAST,
        Step(Phase.SESSION),
    )
}


@dataclass(frozen=True, slots=True)
class Query:
    step: Step
    box: bytes
    cookie: bytes
    """What gives the server the box's key: hash(pk) and a ciphertext, then C0, then (CZ, M)."""
    nonce: bytes

    def encode(self) -> bytes:
        return self.box + self.cookie + self.nonce

    @classmethod
    def decode(cls, datagram: bytes) -> "Query":
        step = _read_step(datagram, reply=False)
        sizes = _SIZES[step.phase]
        if len(datagram) != sizes.query + sizes.cookie + _OVERHEAD:
            raise BadPacket("mctiny: wrong length")
        end = TAG + sizes.query
        return cls(step, datagram[:end], datagram[end:-NONCE_SIZE], datagram[-NONCE_SIZE:])


@dataclass(frozen=True, slots=True)
class Reply:
    step: Step
    box: bytes
    nonce: bytes

    def encode(self) -> bytes:
        return self.box + self.nonce

    @classmethod
    def decode(cls, datagram: bytes) -> "Reply":
        step = _read_step(datagram, reply=True)
        least = _SIZES[step.phase].reply + _OVERHEAD
        if not least <= len(datagram) <= (MAX_PACKET if step.phase is Phase.SESSION else least):
            raise BadPacket("mctiny: wrong length")
        return cls(step, datagram[:-NONCE_SIZE], datagram[-NONCE_SIZE:])


@dataclass(frozen=True, slots=True)
class Request:
    """The plaintext of a session's query, padded so that no reply is larger."""

    data: bytes

    def encode(self) -> bytes:
        return vector(2, self.data).ljust(_SESSION_QUERY, b"\0")

    @classmethod
    def decode(cls, plaintext: bytes) -> "Request":
        return cls(Reader(plaintext, "mctiny").vector(2))


@dataclass(frozen=True, slots=True)
class ResponseBlock:
    """The plaintext of a session's reply."""

    cookie: bytes
    fetch_id: bytes
    total: int
    """The whole response's length."""
    data: bytes

    def encode(self) -> bytes:
        return self.cookie + self.fetch_id + self.total.to_bytes(8) + self.data

    @classmethod
    def decode(cls, plaintext: bytes) -> "ResponseBlock":
        reader = Reader(plaintext, "mctiny")
        return cls(reader.take(CZ_SIZE), reader.take(FETCH_ID_SIZE), reader.uint(8), reader.rest())


def _read_step(datagram: bytes, *, reply: bool) -> Step:
    step = _STEPS.get((reply, datagram[-2:]))
    if step is None:
        raise BadPacket("mctiny: no such step")
    if step.phase is Phase.SESSION:
        return Step(Phase.SESSION, int.from_bytes(datagram[-6:-2]))
    return step
