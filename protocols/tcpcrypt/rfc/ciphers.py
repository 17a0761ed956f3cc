"""The AEADs of RFC 8548 §6."""

from enum import IntEnum

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import aead

from protocols.codec import BadPacket
from protocols.crypto.symmetric import AesGcm
from protocols.runtime import Machine

NONCE_SIZE = 12


class ChaCha20Poly1305:
    def __init__(self, machine: Machine, key: bytes) -> None:
        self._machine, self._cipher = machine, aead.ChaCha20Poly1305(key)

    def seal(self, nonce: bytes, plaintext: bytes, associated: bytes) -> bytes:
        self._machine.charge("chacha20-poly1305", len(plaintext))
        return self._cipher.encrypt(nonce, plaintext, associated)

    def open(self, nonce: bytes, ciphertext: bytes, associated: bytes) -> bytes:
        self._machine.charge("chacha20-poly1305", len(ciphertext))
        try:
            return self._cipher.decrypt(nonce, ciphertext, associated)
        except InvalidTag:
            raise BadPacket("chacha20-poly1305: bad tag") from None


class Cipher(IntEnum):
    AES_128_GCM = 0x0001
    AES_256_GCM = 0x0002
    CHACHA20_POLY1305 = 0x0010

    @property
    def key_size(self) -> int:
        return 16 if self is Cipher.AES_128_GCM else 32

    def keyed(self, machine: Machine, key: bytes) -> AesGcm | ChaCha20Poly1305:
        return (ChaCha20Poly1305 if self is Cipher.CHACHA20_POLY1305 else AesGcm)(machine, key)
