"""TCP segments. Options that we do not know are kept, in their order."""

from collections.abc import Sequence
from dataclasses import dataclass
from struct import Struct

from protocols.codec import BadPacket
from protocols.ranges import Range

FIN = 0x01
SYN = 0x02
RST = 0x04
PSH = 0x08
ACK = 0x10
END = 0
NOP = 1
MSS = 2
WINDOW_SCALE = 3
SACK_PERMITTED = 4
SACK = 5
TIMESTAMPS = 8

_HEADER = Struct("!HHIIBBHHH")
_STAMPS = Struct("!II")
_BLOCK = Struct("!II")
_USUAL_OPTIONS = bytes([NOP, NOP, TIMESTAMPS, 10])
_USUAL_HEADER = Struct("!HHIIBBH4x4sII")  # eight words, with timestamps alone

HEADER = _HEADER.size
OPTION_SPACE = 40
TIMESTAMPS_SIZE = 10
MASK = 0xFFFF_FFFF

Option = tuple[int, bytes]
"""A kind, and the bytes after the length."""


def unwrap(number: int, near: int) -> int:
    """The integer nearest to `near` that equals `number` modulo 2**32."""
    return near + ((number - near + 0x8000_0000) & MASK) - 0x8000_0000


def padded(size: int) -> int:
    return size + -size % 4


def sack_option(blocks: Sequence[Range]) -> Option:
    return SACK, b"".join([_BLOCK.pack(start & MASK, end & MASK) for start, end in blocks])


def usual_header(
    source: int, to: int, seq: int, ack: int, flags: int, window: int, stamps: tuple[int, int]
) -> bytes:
    """With timestamps and no other option, as nearly every segment has."""
    value, echo = stamps
    return _USUAL_HEADER.pack(
        source, to, seq, ack, 0x80, flags, window, _USUAL_OPTIONS, value, echo
    )


@dataclass(slots=True)
class Segment:
    """Not frozen: extensions and middleboxes rewrite it in place."""

    source_port: int
    destination_port: int
    seq: int
    ack: int
    flags: int
    window: int
    timestamps: tuple[int, int] | None = None
    """The sender's clock, and the echo of the receiver's (RFC 7323)."""
    options: tuple[Option, ...] = ()
    payload: bytes = b""

    @property
    def length(self) -> int:
        """In sequence space."""
        return len(self.payload) + bool(self.flags & SYN) + bool(self.flags & FIN)

    @property
    def options_size(self) -> int:
        """Without padding."""
        size = TIMESTAMPS_SIZE if self.timestamps else 0
        for _, body in self.options:
            size += 2 + len(body)
        return size

    def option(self, kind: int) -> bytes | None:
        for found, body in self.options:
            if found == kind:
                return body
        return None

    def sack_blocks(self) -> list[Range]:
        body = self.option(SACK)
        return list(_BLOCK.iter_unpack(body)) if body and len(body) % _BLOCK.size == 0 else []

    def encode(self) -> bytes:
        if self.timestamps and not self.options:
            header = usual_header(
                self.source_port,
                self.destination_port,
                self.seq,
                self.ack,
                self.flags,
                self.window,
                self.timestamps,
            )
            return header + self.payload
        options = b""
        if self.timestamps:
            options = _USUAL_OPTIONS[2:] + _STAMPS.pack(*self.timestamps)
        for kind, body in self.options:
            options += bytes((kind, 2 + len(body))) + body
        words = (len(options) + 3) // 4
        if words > OPTION_SPACE // 4:
            raise ValueError(f"{len(options)} bytes of TCP options do not fit in {OPTION_SPACE}")
        header = _HEADER.pack(
            self.source_port,
            self.destination_port,
            self.seq,
            self.ack,
            (5 + words) << 4,
            self.flags,
            self.window,
            0,
            0,
        )
        return header + options.rjust(4 * words, b"\x01") + self.payload

    @classmethod
    def decode(cls, data: bytes) -> "Segment":
        if len(data) >= 32:
            source, to, seq, ack, words, flags, window, start, value, echo = (
                _USUAL_HEADER.unpack_from(data)
            )
            if words == 0x80 and start == _USUAL_OPTIONS:
                return cls(source, to, seq, ack, flags, window, (value, echo), (), data[32:])
        if len(data) < HEADER:
            raise BadPacket("tcp: truncated")
        source, to, seq, ack, words, flags, window, _, _ = _HEADER.unpack_from(data)
        size = (words >> 4) * 4
        if not HEADER <= size <= len(data):
            raise BadPacket("tcp: bad data offset")
        timestamps, options = _decode_options(data[HEADER:size])
        return cls(source, to, seq, ack, flags, window, timestamps, options, data[size:])


def _decode_options(data: bytes) -> tuple[tuple[int, int] | None, tuple[Option, ...]]:
    timestamps = None
    options = []
    position = 0
    end = len(data)
    while position < end and (kind := data[position]) != END:
        if kind == NOP:
            position += 1
            continue
        start = position + 2
        position += data[start - 1] if start <= end else 0
        if not start <= position <= end:
            raise BadPacket("tcp: bad option length")
        if kind == TIMESTAMPS and position - start == _STAMPS.size:
            timestamps = _STAMPS.unpack_from(data, start)
        else:
            options.append((kind, data[start:position]))
    return timestamps, tuple(options)
