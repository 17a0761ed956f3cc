"""The packet format (§4, Table 1): a clear header, and a box that holds RPCs."""

from dataclasses import dataclass
from enum import IntEnum
from struct import Struct

from protocols.codec import BadPacket, Reader, vector
from protocols.crypto.symmetric import TAG

KEY_SIZE = 32
TID_SIZE = 8
PUZZLE_SIZE = 148
FIRST_PACKET = 1024
"""The UDP payload that a tunnel's first packet is padded to (§6.2)."""
SEQUENCE_SPACE = 1 << 32
CONTROL = 0
"""The connection that manages the others."""

_CLEAR = Struct("!QQ")
_RELIABILITY = Struct("!II")
_HAS_KEY, _HAS_PUZZLE = 1 << 63, 1 << 62
TID_MASK = _HAS_PUZZLE - 1
OVERHEAD = _CLEAR.size + TAG + _RELIABILITY.size
"""What a successive packet has beside its RPCs."""
DATA_OVERHEAD = 4 + 1 + 2
"""What a data RPC has beside its data."""


class Function(IntEnum):
    """The control RPCs are numbered by their place in §4.1's list. The last two are ours."""

    CREATE = 1
    CLOSE = 3
    ACK = 4
    REFUSE = 5
    OK = 8
    NEXT_TID = 9
    WINDOW_SIZE = 13
    START = 14
    """Marks the server's first packet, whose sequence number is random."""
    DATA = 15
    """The paper's serviceRequest: bytes for the application."""


# The size of each argument, or None where it varies.
_ARGUMENTS: dict[int, tuple[int | None, ...]] = {
    Function.CREATE: (4, None),
    Function.CLOSE: (4,),
    Function.ACK: (4,),
    Function.REFUSE: (4,),
    Function.OK: (),
    Function.NEXT_TID: (TID_SIZE, KEY_SIZE),
    Function.WINDOW_SIZE: (4, 4),
    Function.START: (),
    Function.DATA: (None,),
}


@dataclass(frozen=True, slots=True)
class Rpc:
    function: Function
    arguments: tuple[bytes, ...] = ()
    connection: int = CONTROL

    @classmethod
    def about(cls, connection: int, function: Function, *arguments: bytes) -> "Rpc":
        """A control RPC whose first argument names a connection."""
        return cls(function, (connection.to_bytes(4), *arguments))

    @property
    def size(self) -> int:
        return 4 + 1 + sum(2 + len(argument) for argument in self.arguments)

    def encode(self) -> bytes:
        arguments = (vector(2, argument) for argument in self.arguments)
        return b"".join((self.connection.to_bytes(4), self.function.to_bytes(1), *arguments))

    @classmethod
    def read(cls, reader: Reader) -> "Rpc":
        connection, function = reader.uint(4), reader.uint(1)
        if function not in _ARGUMENTS or (function == Function.DATA) == (connection == CONTROL):
            raise BadPacket("minimalt: unknown RPC")
        sizes = _ARGUMENTS[function]
        arguments = tuple(reader.vector(2) for _ in sizes)
        if any(size not in (None, len(a)) for size, a in zip(sizes, arguments, strict=True)):
            raise BadPacket("minimalt: bad argument")
        return cls(Function(function), arguments, connection)


@dataclass(frozen=True, slots=True)
class Body:
    """What is inside the box. With no RPCs it only acknowledges, and uses no sequence number."""

    sequence: int
    acknowledgment: int
    """The next sequence number that its sender expects."""
    rpcs: tuple[Rpc, ...] = ()

    def leads_with(self, function: Function) -> bool:
        return bool(self.rpcs) and self.rpcs[0].function is function

    def encode(self) -> bytes:
        numbers = _RELIABILITY.pack(self.sequence, self.acknowledgment)
        return b"".join((numbers, *map(Rpc.encode, self.rpcs)))

    @classmethod
    def decode(cls, plaintext: bytes) -> "Body":
        reader = Reader(plaintext, "minimalt")
        sequence, acknowledgment = _RELIABILITY.unpack(reader.take(_RELIABILITY.size))
        # No function's code is zero, so no RPC begins among the zeros at the end.
        zeros = len(plaintext) - len(plaintext.rstrip(b"\0"))
        rpcs = []
        while len(reader) > zeros:
            rpcs.append(Rpc.read(reader))
        return cls(sequence, acknowledgment, tuple(rpcs))


@dataclass(frozen=True, slots=True)
class Packet:
    tid: int
    nonce: int
    box: bytes
    """The checksum, then the ciphertext."""
    public_key: bytes = b""
    """C′, in a tunnel's first packet."""

    def encode(self) -> bytes:
        flags = _HAS_KEY if self.public_key else 0
        return _CLEAR.pack(flags | self.tid, self.nonce) + self.public_key + self.box

    @classmethod
    def decode(cls, datagram: bytes) -> "Packet":
        reader = Reader(datagram, "minimalt")
        tid, nonce = _CLEAR.unpack(reader.take(_CLEAR.size))
        if tid & _HAS_PUZZLE:
            raise BadPacket("minimalt: unexpected puzzle")
        public_key = reader.take(KEY_SIZE if tid & _HAS_KEY else 0)
        if len(reader) < TAG + _RELIABILITY.size:
            raise BadPacket("minimalt: truncated")
        return cls(tid & TID_MASK, nonce, reader.rest(), public_key)
