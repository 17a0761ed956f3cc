"""IP packets and UDP datagrams. Encoding sets every checksum, and decoding checks every one.

There are no fragments, IPv4 options or IPv6 extension headers.
"""

from dataclasses import dataclass
from struct import Struct

from protocols.codec import BadPacket

Address = bytes
"""4 bytes for IPv4, 16 for IPv6."""
Endpoint = tuple[Address, int]

TCP = 6
UDP = 17

_IPV4 = Struct("!BBHHHBBH4s4s")
_IPV6 = Struct("!IHBB16s16s")
_UDP = Struct("!HHHH")
UDP_HEADER = _UDP.size

_VERSION_4 = 0x45  # with a header of five words
_DONT_FRAGMENT = 0x4000
_HOP_LIMIT = 64
_CHECKSUM_AT = {TCP: 16, UDP: 6}
_IPV4_FIXED_WORDS = (_VERSION_4 << 8) + _DONT_FRAGMENT + (_HOP_LIMIT << 8)
_HALF, _QUARTER = 6000, 3008  # of a full packet, in bits, and whole words
_LOW_HALF, _LOW_QUARTER = (1 << _HALF) - 1, (1 << _QUARTER) - 1


def header_size(address: Address) -> int:
    return _IPV4.size if len(address) == 4 else _IPV6.size


def source_of(packet: bytes) -> Address:
    """As a router reads it, with no checks."""
    return packet[12:16] if packet[:1] < b"\x60" else packet[8:24]


def destination_of(packet: bytes) -> Address:
    return packet[16:20] if packet[:1] < b"\x60" else packet[24:40]


def _word_sum(data: bytes) -> int:
    """RFC 1071's sum. As 2**16 is 1 modulo 65535, it is the remainder of one long number."""
    number = int.from_bytes(data, "little")  # so that an odd length needs no padding
    if len(data) > 400:  # shifts are cheaper than division
        number = (number >> _HALF) + (number & _LOW_HALF)
        number = (number >> _QUARTER) + (number & _LOW_QUARTER)
    return number % 0xFFFF << 8  # the shift swaps the two bytes back


@dataclass(slots=True)
class Packet:
    source: Address
    destination: Address
    protocol: int
    payload: bytes
    """A TCP segment or UDP datagram. Its checksum field is zero on the way out."""

    def encode(self) -> bytes:
        source, destination, protocol = self.source, self.destination, self.protocol
        payload, size = self.payload, len(self.payload)
        shared = int.from_bytes(source + destination) + protocol + size
        if len(source) == 4:
            checksum = -(shared + _IPV4.size + _IPV4_FIXED_WORDS) % 0xFFFF
            header = _IPV4.pack(
                _VERSION_4, 0, _IPV4.size + size, 0, _DONT_FRAGMENT,
                _HOP_LIMIT, protocol, checksum, source, destination,
            )  # fmt: skip
        else:
            header = _IPV6.pack(6 << 28, size, protocol, _HOP_LIMIT, source, destination)
        checksum = -(shared + _word_sum(payload)) % 0xFFFF
        if protocol == UDP and not checksum:
            checksum = 0xFFFF  # RFC 768: zero would mean that there is none
        at = _CHECKSUM_AT[protocol]
        return b"".join((header, payload[:at], checksum.to_bytes(2), payload[at + 2 :]))

    @classmethod
    def decode(cls, data: bytes) -> "Packet":
        if len(data) >= _IPV4.size and data[0] == _VERSION_4:
            _, _, total, _, fragment, _, protocol, _, source, destination = _IPV4.unpack_from(data)
            if int.from_bytes(data[: _IPV4.size]) % 0xFFFF:
                raise BadPacket("ip: bad header checksum")
            if fragment & ~_DONT_FRAGMENT:
                raise BadPacket("ip: fragment")
            payload, size = data[_IPV4.size :], total - _IPV4.size
        elif len(data) >= _IPV6.size and data[0] >> 4 == 6:
            _, size, protocol, _, source, destination = _IPV6.unpack_from(data)
            payload = data[_IPV6.size :]
        else:
            raise BadPacket("ip: bad header")
        if size != len(payload):
            raise BadPacket("ip: bad length")
        if protocol not in _CHECKSUM_AT:
            raise BadPacket("ip: unknown protocol")
        if (int.from_bytes(source + destination) + protocol + size + _word_sum(payload)) % 0xFFFF:
            raise BadPacket("ip: bad checksum")
        return cls(source, destination, protocol, payload)


@dataclass(slots=True)
class Datagram:
    source_port: int
    destination_port: int
    payload: bytes

    def encode(self) -> bytes:
        size = UDP_HEADER + len(self.payload)
        return _UDP.pack(self.source_port, self.destination_port, size, 0) + self.payload

    @classmethod
    def decode(cls, data: bytes) -> "Datagram":
        if len(data) < UDP_HEADER:
            raise BadPacket("udp: truncated")
        source_port, destination_port, size, _ = _UDP.unpack_from(data)
        if size != len(data):
            raise BadPacket("udp: bad length")
        return cls(source_port, destination_port, data[UDP_HEADER:])
