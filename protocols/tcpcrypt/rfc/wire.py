"""The two messages that open the byte streams (RFC 8548 §4.1).

Init1: 15101a0e, length (4), cipher count (1), ciphers (2 each), N_A (32), public key (32)
Init2: 097105e0, length (4), cipher (2), N_B (32), public key (32)
"""

from dataclasses import dataclass
from typing import ClassVar

from protocols.codec import BadPacket, Reader

NONCE_SIZE = KEY_SIZE = 32
INIT_HEADER = 8
"""A magic number, and the length of the whole message."""
_LONGEST_INIT = 4096  # with every cipher that it can list, an Init1 has 583 bytes


@dataclass(frozen=True)
class Init1:
    MAGIC: ClassVar[bytes] = bytes.fromhex("15101a0e")

    ciphers: tuple[int, ...]
    nonce: bytes
    key: bytes

    def encode(self) -> bytes:
        ciphers = b"".join(cipher.to_bytes(2) for cipher in self.ciphers)
        return _message(self.MAGIC, bytes([len(self.ciphers)]) + ciphers + self.nonce + self.key)

    @classmethod
    def decode(cls, message: bytes) -> "Init1":
        """Bytes after the key are for later versions, in both messages."""
        reader = Reader(message[INIT_HEADER:], "tcpcrypt")
        ciphers = tuple(reader.uint(2) for _ in range(reader.uint(1)))
        return cls(ciphers, reader.take(NONCE_SIZE), reader.take(KEY_SIZE))


@dataclass(frozen=True)
class Init2:
    MAGIC: ClassVar[bytes] = bytes.fromhex("097105e0")

    cipher: int
    nonce: bytes
    key: bytes

    def encode(self) -> bytes:
        return _message(self.MAGIC, self.cipher.to_bytes(2) + self.nonce + self.key)

    @classmethod
    def decode(cls, message: bytes) -> "Init2":
        reader = Reader(message[INIT_HEADER:], "tcpcrypt")
        return cls(reader.uint(2), reader.take(NONCE_SIZE), reader.take(KEY_SIZE))


def init_size(magic: bytes, header: bytes) -> int:
    size = int.from_bytes(header[len(magic) :])
    if not (header.startswith(magic) and INIT_HEADER <= size <= _LONGEST_INIT):
        raise BadPacket("tcpcrypt: bad Init header")
    return size


def _message(magic: bytes, body: bytes) -> bytes:
    return magic + (INIT_HEADER + len(body)).to_bytes(4) + body
