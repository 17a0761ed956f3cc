"""IP packets and UDP datagrams. Encoding sets every checksum, and decoding checks any in doubt.

There are no fragments, IPv4 options or IPv6 extension headers.
"""

from dataclasses import dataclass
from functools import lru_cache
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
_FIRST_IPV6 = b"\x60"  # every IPv4 packet sorts before it
_HALF, _QUARTER = 6000, 3008  # of a full packet, in bits, and whole words
_LOW_HALF = (1 << _HALF) - 1
_LOW_QUARTER = (1 << _QUARTER) - 1


class Intact(bytes):
    """A packet as a host's stack made it, so its checksum is right: Linux's CHECKSUM_UNNECESSARY.

    Bytes cannot change in place, and whatever is cut or joined from these is plain `bytes`.
    """

    __slots__ = ()


def header_size(address: Address) -> int:
    return _IPV4.size if len(address) == 4 else _IPV6.size


def source_of(packet: bytes) -> Address:
    """As a router reads it, with no checks."""
    return packet[12:16] if packet < _FIRST_IPV6 else packet[8:24]


def destination_of(packet: bytes) -> Address:
    return packet[16:20] if packet < _FIRST_IPV6 else packet[24:40]


def _word_sum(data: bytes) -> int:
    """RFC 1071's sum. As 2**16 is 1 modulo 65535, it is the remainder of one long number."""
    number = int.from_bytes(data, "little")  # so that an odd length needs no padding
    if len(data) > 400:  # shifts are cheaper than division
        number = (number >> _HALF) + (number & _LOW_HALF)
        number = (number >> _QUARTER) + (number & _LOW_QUARTER)
    return number % 0xFFFF << 8  # the shift swaps the two bytes back


# A flow's packets repeat a few headers, so each is built or checked once. Both functions also
# return the sum of the pseudo-header, which TCP's and UDP's checksums cover.


@lru_cache(1024)
def _write_header(source: Address, to: Address, protocol: int, size: int) -> tuple[bytes, int]:
    pseudo = (int.from_bytes(source + to) + protocol + size) % 0xFFFF
    if len(source) == 16:
        return _IPV6.pack(6 << 28, size, protocol, _HOP_LIMIT, source, to), pseudo
    start = (_VERSION_4, 0, _IPV4.size + size, 0, _DONT_FRAGMENT, _HOP_LIMIT, protocol)
    checksum = -int.from_bytes(_IPV4.pack(*start, 0, source, to)) % 0xFFFF
    return _IPV4.pack(*start, checksum, source, to), pseudo


@lru_cache(1024)
def _read_header(header: bytes, size: int) -> tuple[Address, Address, int, int]:
    if len(header) == _IPV4.size and header[0] == _VERSION_4:
        _, _, stated, _, fragment, _, protocol, _, source, to = _IPV4.unpack(header)
        stated -= _IPV4.size
        if int.from_bytes(header) % 0xFFFF:
            raise BadPacket("ip: bad header checksum")
        if fragment & ~_DONT_FRAGMENT:
            raise BadPacket("ip: fragment")
    elif len(header) == _IPV6.size and header[0] >> 4 == 6:
        _, stated, protocol, _, source, to = _IPV6.unpack(header)
    else:
        raise BadPacket("ip: bad header")
    if stated != size:
        raise BadPacket("ip: bad length")
    if protocol not in _CHECKSUM_AT:
        raise BadPacket("ip: unknown protocol")
    return source, to, protocol, (int.from_bytes(source + to) + protocol + size) % 0xFFFF


def encode_packet(source: Address, destination: Address, protocol: int, payload: bytes) -> bytes:
    header, pseudo = _write_header(source, destination, protocol, len(payload))
    checksum = -(pseudo + _word_sum(payload)) % 0xFFFF
    if not checksum and protocol == UDP:
        checksum = 0xFFFF  # RFC 768: zero would mean that there is none
    at = _CHECKSUM_AT[protocol]
    return b"".join((header, payload[:at], checksum.to_bytes(2), payload[at + 2 :]))


def decode_packet(data: bytes) -> tuple[Address, Address, int, bytes]:
    start = 20 if data < _FIRST_IPV6 else 40
    payload = data[start:]
    source, destination, protocol, pseudo = _read_header(data[:start], len(payload))
    if type(data) is not Intact and (pseudo + _word_sum(payload)) % 0xFFFF:
        raise BadPacket("ip: bad checksum")
    return source, destination, protocol, payload


def encode_datagram(source_port: int, destination_port: int, payload: bytes) -> bytes:
    return _UDP.pack(source_port, destination_port, UDP_HEADER + len(payload), 0) + payload


def decode_datagram(data: bytes) -> tuple[int, int, bytes]:
    if len(data) < UDP_HEADER:
        raise BadPacket("udp: truncated")
    source_port, destination_port, size, _ = _UDP.unpack_from(data)
    if size != len(data):
        raise BadPacket("udp: bad length")
    return source_port, destination_port, data[UDP_HEADER:]


# The stack itself uses the four functions above, which saves two objects a packet.


@dataclass(slots=True)
class Packet:
    source: Address
    destination: Address
    protocol: int
    payload: bytes
    """A TCP segment or UDP datagram. Its checksum field is zero on the way out."""

    def encode(self) -> bytes:
        return encode_packet(self.source, self.destination, self.protocol, self.payload)

    @classmethod
    def decode(cls, data: bytes) -> "Packet":
        return cls(*decode_packet(data))


@dataclass(slots=True)
class Datagram:
    source_port: int
    destination_port: int
    payload: bytes

    def encode(self) -> bytes:
        return encode_datagram(self.source_port, self.destination_port, self.payload)

    @classmethod
    def decode(cls, data: bytes) -> "Datagram":
        return cls(*decode_datagram(data))
