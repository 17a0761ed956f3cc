"""The slides' "Tcpcrypt in TCP Packets": encrypt, then MAC, each transmission of a segment.

Both use offsets from the initial sequence numbers, which a middlebox's rewriting leaves alone.

The byte at offset p is masked by byte p mod 16 of AES-128(p - p mod 16). The tag is HMAC-SHA1 of M,
XORed with that of the acknowledged offset. M is 0x8000, the segment's and the header's lengths, the
flags, a zero urgent pointer, the offset, the covered options and the ciphertext.
"""

from functools import lru_cache
from hmac import compare_digest
from struct import Struct

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from protocols.codec import BadPacket, xor
from protocols.crypto.symmetric import HmacSha1
from protocols.runtime import Machine
from protocols.tcp.wire import HEADER, TIMESTAMPS, Segment, padded
from protocols.tcpcrypt.wire import MAC

_BLOCK = 16
_TAG = 20
MAC_OPTION_SIZE = 2 + _TAG
_COVERED_HEADER = Struct("!HHBBHq")
_MAGIC = 0x8000
_UNCOVERED_OPTIONS = {TIMESTAMPS, 16, 17, 19, MAC}  # 16 and 17 are Skeeter and Bubba; 19 is MD5


class Protection:
    """One direction's keys. The sender seals with them, and the receiver opens."""

    def __init__(self, machine: Machine, encryption_key: bytes, mac_key: bytes) -> None:
        self._machine = machine
        self._encryption_key = machine.keys.put("tcpcrypt: encryption key", encryption_key)
        self._mac_key = machine.keys.put("tcpcrypt: MAC key", mac_key)
        self._aes = Cipher(algorithms.AES(encryption_key), modes.ECB()).encryptor()
        self._hmac = HmacSha1(machine, mac_key)
        self._acked: int | None = None
        self._ack_half = 0

    def seal(self, segment: Segment, offset: int, acked: int) -> None:
        if segment.payload:
            segment.payload = self.crypt(segment.payload, offset)
        header_size = HEADER + padded(segment.options_size + MAC_OPTION_SIZE)
        segment.options += ((MAC, self.tag(segment, header_size, offset, acked)),)

    def open(self, segment: Segment, tag: bytes, offset: int, acked: int) -> None:
        header_size = HEADER + padded(segment.options_size)
        if not compare_digest(tag, self.tag(segment, header_size, offset, acked)):
            raise BadPacket("tcpcrypt: bad MAC")
        if segment.payload:
            if offset < 0:
                raise BadPacket("tcpcrypt: data from before the stream")
            segment.payload = self.crypt(segment.payload, offset)

    def tag(self, segment: Segment, header_size: int, offset: int, acked: int) -> bytes:
        """The acknowledgment is MACed apart from the rest, and the two are XORed."""
        payload = segment.payload
        covered = _COVERED_HEADER.pack(
            _MAGIC, header_size + len(payload), header_size // 4, segment.flags, 0, offset
        )
        for kind, body in segment.options:
            if kind not in _UNCOVERED_OPTIONS:
                covered += bytes((kind, 2 + len(body))) + body
        if acked != self._acked:  # a run of data segments shares this half
            self._acked = acked
            self._ack_half = int.from_bytes(self._hmac.tag(acked.to_bytes(8, signed=True)))
        return (int.from_bytes(self._hmac.tag(covered + payload)) ^ self._ack_half).to_bytes(_TAG)

    def crypt(self, data: bytes, offset: int) -> bytes:
        """Counter mode in which a block's counter is its offset, so it steps by 16, not by 1."""
        self._machine.charge("aes128-ctr", len(data))
        skip = offset % _BLOCK
        blocks = -(-(skip + len(data)) // _BLOCK)
        ones, steps = _counter_pattern(blocks)
        counters = ((offset - skip) * ones + steps).to_bytes(blocks * _BLOCK)
        return xor(data, self._aes.update(counters)[skip : skip + len(data)])

    def erase(self) -> None:
        self._encryption_key.erase()
        self._mac_key.erase()


@lru_cache(256)
def _counter_pattern(blocks: int) -> tuple[int, int]:
    """Two long numbers, with blocks 1, 1, 1... and 0, 16, 32..., to build all counters at once."""
    steps = b"".join((index * _BLOCK).to_bytes(_BLOCK) for index in range(blocks))
    return int.from_bytes((1).to_bytes(_BLOCK) * blocks), int.from_bytes(steps)
