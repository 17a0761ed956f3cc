"""The packet format (§4, Table 1): a clear header, and a box that holds RPCs.

Nothing changes a message, but none is frozen: that would treble the cost of making one.

Integers are big-endian, sizes are in bytes, and a packet is one UDP datagram.

    tunnel ID (8)           bit 63: a public key follows; bit 62: a puzzle or a solution follows
    nonce (8)               odd from the client, even from the server
    public key C′ (32)      in the client's first packet, and in a rekey
    solution (148)          in a first packet that answers a puzzle: r (80), n′ (8) and zeros
    checksum (16)           the box's Poly1305 tag; all that follows is encrypted
    sequence number (4)     counts the packets that have RPCs
    acknowledgment (4)      the next sequence number expected
    RPCs                    a connection id (4), a function (1), each argument after its length (2)
    zeros                   bring a first packet or a rekey to 1,024

The box is NaCl's crypto_box between C′ and the server's ephemeral key S′. A first packet's RPCs
take at most 804 bytes, which leaves room for a solution. A puzzle has no box: it is the tunnel ID,
n′ in the nonce's place, q (80), H(r) (64) and w (4).

The RPCs, with `c` for a connection id. Ids rise, and none is used twice.

    create(c, service)             opens a connection, which ack(c) accepts
    createAuth(c, service, U, x)   x is a random nonce, and U's box of the server's long-term key
    close(c)                       no more data from this end; the other direction stays open
    refuse(c)                      refuses or aborts; with c = 0, a question has failed
    requestCert(name)              giveCert(cert, ecert) answers it, or registers a server
    ok()                           accepts a registration, or answers start()
    nextTid(t, C′)                 leads a first packet or a rekey; t is the next rekey's tunnel ID
    rekeyNow()                     from the server
    puzz(q, H(r), w, n′)           puzzSoln(r, n′) answers it
    windowSize(c, n)               the peer may send n more bytes

challenge, echo, sack and a rekey's nextTid travel alone and use no sequence number, so that a lost
packet cannot hold them up.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from struct import Struct

from protocols.codec import BadPacket, Reader, vector
from protocols.crypto.symmetric import TAG

KEY_SIZE = 32
TID_SIZE = 8
NONCE_SIZE = CHALLENGE_SIZE = 8
SOLUTION_SIZE = TAG + 2 * KEY_SIZE
DIGEST_SIZE = 64
PUZZLE_SIZE = SOLUTION_SIZE + DIGEST_SIZE + 4
BOX_NONCE_SIZE = 24
AUTHENTICATOR_SIZE = BOX_NONCE_SIZE + TAG + KEY_SIZE
FIRST_PACKET = 1024
"""The UDP payload that a tunnel's first packet is padded to (§6.2)."""
SEQUENCE_SPACE = 1 << 32
CONTROL = 0
"""The connection that manages the others."""

_CLEAR = Struct("!QQ")
_RELIABILITY = Struct("!II")
_CALL = Struct("!IB")
_LONE_DATA = Struct("!IIIBH")  # the start of a body whose one RPC is data, as most are
_HAS_KEY = 1 << 63
_HAS_PUZZLE = 1 << 62
TID_MASK = _HAS_PUZZLE - 1
OVERHEAD = _CLEAR.size + TAG + _RELIABILITY.size
"""What a successive packet has beside its RPCs."""
DATA_OVERHEAD = _CALL.size + 2
"""What a data RPC has beside its data."""


class Function(IntEnum):
    """The control RPCs are numbered by their place in §4.1's list. The last five are ours."""

    CREATE = 1
    CREATE_AUTH = 2
    CLOSE = 3
    ACK = 4
    REFUSE = 5
    REQUEST_CERT = 6
    GIVE_CERT = 7
    OK = 8
    NEXT_TID = 9
    REKEY_NOW = 10
    PUZZ = 11
    PUZZ_SOLN = 12
    WINDOW_SIZE = 13
    START = 14
    """Marks the server's first packet, whose sequence number is random."""
    DATA = 15
    """The paper's serviceRequest: bytes for the application."""
    CHALLENGE = 16
    """Random bytes, which a client at a new address must echo."""
    ECHO = 17
    """Answers a challenge. Unasked, it confirms a rekey or shows where the client is."""
    SACK = 18
    """What has arrived beyond the acknowledgment, or twice. It is sent only if switched on."""


# Every packet needs these, and Python 3.11 is slow to look up an enum's members.
DATA = Function.DATA
NEXT_TID = Function.NEXT_TID
CHALLENGE = Function.CHALLENGE
ECHO = Function.ECHO
SACK = Function.SACK
_FUNCTIONS = {int(function): function for function in Function}

# The size of each argument, or None where it varies.
_ARGUMENTS: dict[int, tuple[int | None, ...]] = {
    Function.CREATE: (4, None),
    Function.CREATE_AUTH: (4, None, KEY_SIZE, AUTHENTICATOR_SIZE),
    Function.CLOSE: (4,),
    Function.ACK: (4,),
    Function.REFUSE: (4,),
    Function.REQUEST_CERT: (None,),
    Function.GIVE_CERT: (None, None),
    Function.OK: (),
    Function.NEXT_TID: (TID_SIZE, KEY_SIZE),
    Function.REKEY_NOW: (),
    Function.PUZZ: (SOLUTION_SIZE, DIGEST_SIZE, 4, NONCE_SIZE),
    Function.PUZZ_SOLN: (SOLUTION_SIZE, NONCE_SIZE),
    Function.WINDOW_SIZE: (4, 4),
    Function.START: (),
    Function.DATA: (None,),
    Function.CHALLENGE: (CHALLENGE_SIZE,),
    Function.ECHO: (CHALLENGE_SIZE,),
    Function.SACK: (None, None),
}


@dataclass(slots=True)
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
        size = _CALL.size
        for argument in self.arguments:
            size += 2 + len(argument)
        return size

    def encode(self) -> bytes:
        encoded = _CALL.pack(self.connection, self.function)
        for argument in self.arguments:
            encoded += vector(2, argument)
        return encoded

    @classmethod
    def read(cls, reader: Reader) -> "Rpc":
        connection, code = _CALL.unpack(reader.take(_CALL.size))
        function = _FUNCTIONS.get(code)
        if function is None or (function is DATA) == (connection == CONTROL):
            raise BadPacket("minimalt: unknown RPC")
        arguments: tuple[bytes, ...] = ()
        for size in _ARGUMENTS[function]:
            arguments += (reader.vector(2),)
            if size is not None and size != len(arguments[-1]):
                raise BadPacket("minimalt: bad argument")
        return cls(function, arguments, connection)


REFUSAL = Rpc.about(CONTROL, Function.REFUSE)
"""Of a question, as opposed to a connection."""
FAREWELL = Rpc.about(CONTROL, Function.CLOSE)
"""Ours: the server has dropped the tunnel. Like TCP's reset it is sent once, out of sequence."""


@dataclass(slots=True)
class Body:
    """What is inside the box. With no RPCs it only acknowledges, and uses no sequence number."""

    sequence: int
    acknowledgment: int
    """The next sequence number that its sender expects."""
    rpcs: tuple[Rpc, ...] = ()

    @property
    def lead(self) -> Function | None:
        """The first RPC's function, which tells what kind of packet this is."""
        return self.rpcs[0].function if self.rpcs else None

    def encode(self) -> bytes:
        encoded = _RELIABILITY.pack(self.sequence, self.acknowledgment)
        for rpc in self.rpcs:
            encoded += rpc.encode()
        return encoded

    @classmethod
    def decode(cls, plaintext: bytes) -> "Body":
        if len(plaintext) == _RELIABILITY.size:
            sequence, acknowledgment = _RELIABILITY.unpack(plaintext)
            return cls(sequence, acknowledgment)
        if data := plaintext[_LONE_DATA.size :]:
            sequence, acknowledgment, connection, code, size = _LONE_DATA.unpack_from(plaintext)
            if code == DATA and size == len(data) and connection != CONTROL:
                return cls(sequence, acknowledgment, (Rpc(DATA, (data,), connection),))
        reader = Reader(plaintext, "minimalt")
        sequence, acknowledgment = _RELIABILITY.unpack(reader.take(_RELIABILITY.size))
        # No function's code is zero, so no RPC begins among the zeros at the end.
        zeros = len(plaintext) - len(plaintext.rstrip(b"\0"))
        rpcs = []
        while len(reader) > zeros:
            rpcs.append(Rpc.read(reader))
        return cls(sequence, acknowledgment, tuple(rpcs))


@dataclass(slots=True)
class Packet:
    tid: int
    nonce: int
    box: bytes
    """The checksum, then the ciphertext."""
    public_key: bytes = b""
    """C′, in a tunnel's first packet and in a rekey."""
    puzzle: bytes = b""
    """With a public key, a solution. Without one, a puzzle, and then there is no box."""

    def encode(self) -> bytes:
        return clear_header(self.tid, self.nonce, self.public_key, self.puzzle) + self.box

    @classmethod
    def decode(cls, datagram: bytes) -> "Packet":
        if len(datagram) >= OVERHEAD:
            tid, nonce = _CLEAR.unpack_from(datagram)
            if tid <= TID_MASK:  # a successive packet
                return cls(tid, nonce, datagram[_CLEAR.size :])
        reader = Reader(datagram, "minimalt")
        tid, nonce = _CLEAR.unpack(reader.take(_CLEAR.size))
        public_key = reader.take(KEY_SIZE if tid & _HAS_KEY else 0)
        puzzle = reader.take(PUZZLE_SIZE if tid & _HAS_PUZZLE else 0)
        if puzzle and not public_key:
            reader.end()
        elif len(reader) < TAG + _RELIABILITY.size:
            raise BadPacket("minimalt: truncated")
        return cls(tid & TID_MASK, nonce, reader.rest(), public_key, puzzle)


def clear_header(tid: int, nonce: int, public_key: bytes, puzzle: bytes) -> bytes:
    if public_key:
        tid |= _HAS_KEY
    if puzzle:
        tid |= _HAS_PUZZLE
    return _CLEAR.pack(tid, nonce) + public_key + puzzle


def size_of(rpcs: Iterable[Rpc]) -> int:
    size = 0
    for rpc in rpcs:
        size += rpc.size
    return size
