"""Queries and replies (Figure 1, Table 1). Each ends in a nonce, whose last bytes name its step.

Nothing changes a message, but none is frozen: that would treble the cost of making one.

AE is NaCl's secretbox, with its tag first, and H is SHAKE256 with 32 bytes of output. Bits are
packed lowest first, integers are big-endian, and positions count from 0. Sizes are in bytes.

    Phase    Query                                   Its nonce (24)   Reply
    0        AE(512 zeros), H(pk), ciphertext (226)  R, 0, 0          AE(C0)
    1        AE(13 rows of 85), C0                   N, 2i, 64 + j    AE(C0, Cij)
    2        AE(56 Cij), C0                          N, 2i, 96        AE(C0, 91 bits of c in 12)
    3        AE(c (194)), C0                         N, 254, 255      AE(CZ, c, C (32))
    Session  AE(length (2), request, zeros), CZ, M   F, b, 252, 255   AE(CZ, F, total (8), data)

Phases 0 to 3 are under S, and the session is under Z. F (18) names a fetch, and b (4) a block of
its response. A reply's nonce adds 1 to the last byte but one, and starts with 22 fresh bytes: N in
phase 0, and M after it. In the session the last four of those are b.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from struct import Struct
from typing import NamedTuple

from protocols.codec import BadPacket, Reader, vector
from protocols.crypto import mceliece
from protocols.crypto.symmetric import TAG
from protocols.mctiny.partition import MCTINY6960119, SEED_SIZE, Partition

KEY_SIZE = 32
NONCE_SIZE = 24
PREFIX_SIZE = 22
"""Of R, N and M (§6.2)."""
FETCH_ID_SIZE = 18
"""In the session, a block's number takes the place of the rest of the prefix."""
EXTENSION = bytes(512)  # §6.4

_COOKIE_OVERHEAD = TAG + 1
C0_SIZE = KEY_SIZE + SEED_SIZE + _COOKIE_OVERHEAD
CZ_SIZE = KEY_SIZE + _COOKIE_OVERHEAD

_OVERHEAD = TAG + NONCE_SIZE
SESSION_PACKET = MCTINY6960119.block_size + C0_SIZE + _OVERHEAD
"""A session's query and its longest reply, whatever the partition."""
_SESSION_QUERY = SESSION_PACKET - CZ_SIZE - PREFIX_SIZE - _OVERHEAD
_BLOCK_HEADER = Struct(f"!{CZ_SIZE}s{FETCH_ID_SIZE}sQ")
MAX_REQUEST = _SESSION_QUERY - 2
DATA_SIZE = SESSION_PACKET - _BLOCK_HEADER.size - _OVERHEAD
"""How much of a response one reply holds."""


class Phase(IntEnum):
    INITIATION = 0
    PARTIAL_ENCRYPTION = 1
    COMBINATION = 2
    DECAPSULATION = 3
    SESSION = 4


# Every packet needs this, and Python 3.11 is slow to look up an enum's members.
SESSION = Phase.SESSION


class _Sizes(NamedTuple):
    query: int
    cookie: int
    reply: int
    """Like `query`, of the plaintext."""

    @property
    def whole_query(self) -> int:
        return self.query + self.cookie + _OVERHEAD


def cij_size(partition: Partition) -> int:
    return partition.product_size + _COOKIE_OVERHEAD


def batch_size(partition: Partition) -> int:
    """The plaintext of a phase-2 query. A short last batch is padded to it."""
    return partition.blocks_per_batch * cij_size(partition)


def query_size(partition: Partition, phase: Phase) -> int:
    return _sizes(partition)[phase].whole_query


def reply_size(phase: Phase, partition: Partition = MCTINY6960119) -> int:
    """A session's reply may be longer."""
    return _sizes(partition)[phase].reply + _OVERHEAD


def check_fit(partition: Partition, max_payload: int) -> None:
    """§3.2: a tiny server cannot reassemble, so each query must fit one packet."""
    largest = max(query_size(partition, phase) for phase in Phase)
    if (shortfall := largest - max_payload) > 0:
        raise ValueError(
            f"the MTU is {shortfall:,} B too small for McTiny's {largest:,}-byte queries"
        )


@cache
def _sizes(partition: Partition) -> dict[Phase, _Sizes]:
    return {
        Phase.INITIATION: _Sizes(len(EXTENSION), KEY_SIZE + mceliece.CIPHERTEXT_SIZE, C0_SIZE),
        Phase.PARTIAL_ENCRYPTION: _Sizes(
            partition.block_size, C0_SIZE, C0_SIZE + cij_size(partition)
        ),
        Phase.COMBINATION: _Sizes(batch_size(partition), C0_SIZE, C0_SIZE + partition.piece_size),
        Phase.DECAPSULATION: _Sizes(
            mceliece.SYNDROME_SIZE, C0_SIZE, CZ_SIZE + mceliece.CIPHERTEXT_SIZE
        ),
        Phase.SESSION: _Sizes(_SESSION_QUERY, CZ_SIZE + PREFIX_SIZE, _BLOCK_HEADER.size),
    }


class Step(NamedTuple):
    """One query and its reply."""

    phase: Phase
    number: int = 0
    """Of the key's block, the batch, or the response's block."""

    def nonce(self, prefix: bytes, partition: Partition = MCTINY6960119, *, reply: bool) -> bytes:
        """§6.2: the last byte but one is even in a query, and odd in a reply."""
        if self.phase is SESSION:
            return prefix[:FETCH_ID_SIZE] + self.number.to_bytes(4) + bytes((252 + reply, 255))
        match self.phase:
            case Phase.INITIATION:
                first, second = 0, 0
            case Phase.PARTIAL_ENCRYPTION:
                row, column = partition.position(self.number)
                first, second = 2 * row, 64 + column
            case Phase.COMBINATION:
                first, second = 2 * self.number, 64 + 32
            case _:
                first, second = 254, 255
        return prefix + bytes((first + reply, second))


FIRST, LAST = Step(Phase.INITIATION), Step(Phase.DECAPSULATION)


@dataclass(slots=True)
class Query:
    step: Step
    box: bytes
    cookie: bytes
    """What gives the server the box's key: hash(pk) and a ciphertext, then C0, then (CZ, M)."""
    nonce: bytes

    def encode(self) -> bytes:
        return self.box + self.cookie + self.nonce

    @classmethod
    def decode(cls, datagram: bytes, partition: Partition = MCTINY6960119) -> "Query":
        step, sizes = _read_step(datagram, partition, reply=False)
        if len(datagram) != sizes.whole_query:
            raise BadPacket("mctiny: wrong length")
        end = TAG + sizes.query
        return cls(step, datagram[:end], datagram[end:-NONCE_SIZE], datagram[-NONCE_SIZE:])


@dataclass(slots=True)
class Reply:
    step: Step
    box: bytes
    nonce: bytes

    def encode(self) -> bytes:
        return self.box + self.nonce

    @classmethod
    def decode(cls, datagram: bytes, partition: Partition = MCTINY6960119) -> "Reply":
        step, sizes = _read_step(datagram, partition, reply=True)
        least = sizes.reply + _OVERHEAD
        if not least <= len(datagram) <= (SESSION_PACKET if step.phase is SESSION else least):
            raise BadPacket("mctiny: wrong length")
        return cls(step, datagram[:-NONCE_SIZE], datagram[-NONCE_SIZE:])


@dataclass(slots=True)
class Request:
    """The plaintext of a session's query, padded so that no reply is larger."""

    data: bytes

    def encode(self) -> bytes:
        return vector(2, self.data).ljust(_SESSION_QUERY, b"\0")

    @classmethod
    def decode(cls, plaintext: bytes) -> "Request":
        return cls(Reader(plaintext, "mctiny").vector(2))


@dataclass(slots=True)
class ResponseBlock:
    """The plaintext of a session's reply."""

    cookie: bytes
    fetch_id: bytes
    total: int
    """The whole response's length."""
    data: bytes

    def encode(self) -> bytes:
        return _BLOCK_HEADER.pack(self.cookie, self.fetch_id, self.total) + self.data

    @classmethod
    def decode(cls, plaintext: bytes) -> "ResponseBlock":
        if len(plaintext) < _BLOCK_HEADER.size:
            raise BadPacket("mctiny: truncated")
        cookie, fetch_id, total = _BLOCK_HEADER.unpack_from(plaintext)
        return cls(cookie, fetch_id, total, plaintext[_BLOCK_HEADER.size :])


@cache
def _steps(partition: Partition) -> dict[tuple[bool, bytes], tuple[Step, _Sizes]]:
    steps = (
        FIRST,
        *(Step(Phase.PARTIAL_ENCRYPTION, block) for block in range(partition.blocks)),
        *(Step(Phase.COMBINATION, batch) for batch in range(partition.batches)),
        LAST,
        Step(SESSION),
    )
    prefix = bytes(PREFIX_SIZE)
    sizes = _sizes(partition)
    return {
        (reply, step.nonce(prefix, partition, reply=reply)[PREFIX_SIZE:]): (step, sizes[step.phase])
        for reply in (False, True)
        for step in steps
    }


def _read_step(datagram: bytes, partition: Partition, *, reply: bool) -> tuple[Step, _Sizes]:
    try:
        step, sizes = _steps(partition)[reply, datagram[-2:]]
    except KeyError:
        raise BadPacket("mctiny: no such step") from None
    if step.phase is SESSION:
        step = Step(SESSION, int.from_bytes(datagram[-6:-2]))
    return step, sizes
