"""The fragments on UDP, and the first bytes on TCP (§3).

    Fragment, on UDP:     connection id (12), total length (4), offset (4), data
    Pad request, on UDP:  the same header, with an offset past the total length, and no data
    First on TCP:         JOIN and the id, FALL_BACK and the id, or the server's REFUSAL

Integers are big-endian. Bytes past the total length are padding, and must be zero.
"""

from dataclasses import dataclass

from protocols.codec import BadPacket, Reader, split
from protocols.runtime import SECOND

ID_SIZE = 12
HEADER = ID_SIZE + 4 + 4
MAX_DATAGRAM = 1232  # fits IPv6's least MTU
MAX_HELLO = 1 << 14
"""Of what a client sends by UDP, with its early data."""
MAX_REQUESTS = 128
EARLY_LIFETIME = 300 * SECOND
"""How long a server remembers a handshake whose early data it took: longer than TCP tries SYNs."""

# No TLS record begins with any of these, so one port serves TurboTLS and plain TLS.
JOIN = b"\xf7"
"""From the client, before the connection id."""
REFUSAL = b"\xf8"
"""From a server that does not know that id."""
FALL_BACK = b"\xf9"
"""From a client that offered a ticket, before the id and all that it sent by UDP again."""


@dataclass(frozen=True)
class Fragment:
    connection_id: bytes
    total: int
    offset: int
    data: bytes = b""

    @property
    def is_pad(self) -> bool:
        """A pad request carries nothing, and only makes room for one more reply."""
        return self.offset >= self.total

    def encode(self, room: int = 0) -> bytes:
        """Zeros past the total length fill it up to `room`."""
        header = self.connection_id + self.total.to_bytes(4) + self.offset.to_bytes(4)
        return header + self.data.ljust(room, b"\0")

    @classmethod
    def decode(cls, datagram: bytes) -> "Fragment":
        reader = Reader(datagram, "turbotls")
        connection_id = reader.take(ID_SIZE)
        total = reader.uint(4)
        offset = reader.uint(4)
        data = reader.take(min(len(reader), max(total - offset, 0)))
        is_empty = offset < total and not data
        is_overlong = reader.rest().strip(b"\0")
        if not total or len(datagram) > MAX_DATAGRAM or is_empty or is_overlong:
            raise BadPacket("turbotls: bad fragment")
        return cls(connection_id, total, offset, data)


def room(max_datagram: int) -> int:
    """How much of a flight one fragment holds."""
    return min(max_datagram, MAX_DATAGRAM) - HEADER


def least_request(room: int, amplification_limit: int | None) -> int:
    """The size of a request that pays for a full reply."""
    return -(-(HEADER + room) // amplification_limit) if amplification_limit else HEADER


def fragment(connection_id: bytes, flight: bytes, size: int) -> list[Fragment]:
    pieces = enumerate(split(flight, size))
    return [Fragment(connection_id, len(flight), index * size, piece) for index, piece in pieces]
