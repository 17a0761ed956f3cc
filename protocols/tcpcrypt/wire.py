"""The CRYPT option and the two messages of the key exchange, laid out as in the authors' code.

Integers are big-endian, options are in hexadecimal, and sizes are in bytes.

    Segment             Option                   Payload
    SYN                 HELLO   45 02
    SYN-ACK             PKCONF  45 07 41 05 02 04 04
    third               INIT1   45 03 06         0001, three lengths (6), symmetric specs (8),
                                                 N_C (16), 00, key spec (3), modulus K_C (256)
    fourth              INIT2   45 03 07         0002, length (2), chosen spec (4),
                                                 N_S under K_C (256)
    SYN, resuming       NEXTK1  45 0c 84, and the start of the next session ID (9)
    SYN-ACK, resuming   NEXTK2  45 03 04
    every later one     MAC     46 16, tag (20)  ciphertext, as long as the plaintext
    after rekeying      REKEY   45 08 83, generation (1), its first offset (4)

INIT1 and INIT2 each fill one segment and take sequence space. An aware application adds 1 to the
opcode in its SYN, where HELLO's is 01.
"""

from dataclasses import dataclass

from protocols.codec import BadPacket, Reader, split
from protocols.tcp.wire import Option, Segment

CRYPT = 69
MAC = 70
"""TCP option kinds."""
HELLO = 0x01
NEXTK2 = 0x04
INIT1 = 0x06
INIT2 = 0x07
PKCONF = 0x41
REKEY = 0x83
NEXTK1 = 0x84
"""Suboptions of CRYPT."""
_HAS_LENGTH = 0x40  # the opcodes from here on
_FIXED_SIZE = 0x80  # and from here on

NONCE_SIZE = 16
NAME_SIZE = 9
"""How much of the next session ID names a cached secret."""
_BODY_SIZES = {REKEY: 5, NEXTK1: NAME_SIZE}

RSA_2048 = bytes([2, 4, 4])
"""A public-key spec: the algorithm, then its least and greatest size in units of 512 bits."""
AES_128_CTR = bytes([0, 1])
HMAC_SHA1 = bytes([0, 1])
_ANY = bytes(2)
SYMMETRIC = AES_128_CTR + HMAC_SHA1
"""A symmetric spec: a cipher and a MAC."""
SYMMETRIC_OFFER = AES_128_CTR + _ANY + _ANY + HMAC_SHA1


@dataclass(frozen=True)
class Suboption:
    opcode: int
    body: bytes = b""
    aware: bool = False
    """The application-aware flag. A suboption of a SYN sets it by taking the next opcode."""

    def encode(self) -> Option:
        """As a whole CRYPT option."""
        if self == Suboption(HELLO):
            return CRYPT, b""
        length = [2 + len(self.body)] if _HAS_LENGTH <= self.opcode < _FIXED_SIZE else []
        return CRYPT, bytes([self.opcode + self.aware, *length]) + self.body

    @classmethod
    def decode_all(cls, option: bytes) -> list["Suboption"]:
        reader = Reader(option, "tcpcrypt")
        found = []
        while reader:
            opcode = reader.uint(1)
            aware = opcode - 1 in (HELLO, PKCONF, NEXTK1, NEXTK2)
            opcode -= aware
            if opcode in _BODY_SIZES:
                body = reader.take(_BODY_SIZES[opcode])
            elif opcode >= _FIXED_SIZE:
                raise BadPacket("tcpcrypt: suboption of unknown size")
            else:
                body = reader.take(reader.uint(1) - 2) if opcode >= _HAS_LENGTH else b""
            found.append(cls(opcode, body, aware))
        return found or [cls(HELLO)]


def suboptions(segment: Segment) -> dict[int, Suboption]:
    """By opcode. A malformed option counts as none, as it would for a peer without tcpcrypt."""
    option = segment.option(CRYPT)
    try:
        return {} if option is None else {s.opcode: s for s in Suboption.decode_all(option)}
    except BadPacket:
        return {}


def allows_rsa_2048(specs: bytes) -> bool:
    algorithm, size, _ = RSA_2048
    whole = not len(specs) % len(RSA_2048)
    return whole and any(
        offered == algorithm and least <= size <= greatest
        for offered, least, greatest in split(specs, len(RSA_2048))
    )


def allows_symmetric(specs: bytes) -> bool:
    """Whether they offer our cipher and our MAC, in one spec or each beside a wildcard."""
    offered = set(split(specs, len(SYMMETRIC)))
    return SYMMETRIC in offered or offered >= set(split(SYMMETRIC_OFFER, len(SYMMETRIC)))


@dataclass(frozen=True)
class Init1:
    symmetric_specs: bytes
    nonce: bytes
    """N_C"""
    key_spec: bytes
    key: bytes
    """K_C"""

    def encode(self) -> bytes:
        header = _shorts(
            1, len(self.symmetric_specs) // len(SYMMETRIC), len(self.nonce), len(self.key)
        )
        return header + self.symmetric_specs + self.nonce + b"\x00" + self.key_spec + self.key

    @classmethod
    def decode(cls, payload: bytes) -> "Init1":
        reader = Reader(payload, "tcpcrypt")
        kind, count, nonce_size, key_size = (reader.uint(2) for _ in range(4))
        specs = reader.take(count * len(SYMMETRIC))
        nonce = reader.take(nonce_size)
        zero = reader.uint(1)
        key_spec = reader.take(len(RSA_2048))
        key = reader.take(key_size)
        reader.end()
        if (kind, nonce_size, zero) != (1, NONCE_SIZE, 0):
            raise BadPacket("tcpcrypt: bad INIT1")
        return cls(specs, nonce, key_spec, key)


@dataclass(frozen=True)
class Init2:
    symmetric_spec: bytes
    ciphertext: bytes
    """N_S, under K_C."""

    def encode(self) -> bytes:
        return _shorts(2, len(self.ciphertext)) + self.symmetric_spec + self.ciphertext

    @classmethod
    def decode(cls, payload: bytes) -> "Init2":
        reader = Reader(payload, "tcpcrypt")
        kind = reader.uint(2)
        size = reader.uint(2)
        message = cls(reader.take(len(SYMMETRIC)), reader.take(size))
        reader.end()
        if kind != 2:
            raise BadPacket("tcpcrypt: bad INIT2")
        return message


def begins_like_init1(payload: bytes, key_size: int) -> bool:
    """For a segment that has lost its option on the way, and perhaps been split."""
    return payload[:2] + payload[4:8] == _shorts(1, NONCE_SIZE, key_size)


def _shorts(*numbers: int) -> bytes:
    return b"".join(number.to_bytes(2) for number in numbers)
