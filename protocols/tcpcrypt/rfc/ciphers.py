"""The AEADs of RFC 8548 §6."""

from enum import IntEnum

from protocols.crypto.symmetric import Aead, AesGcm, ChaChaPoly
from protocols.runtime import Machine

NONCE_SIZE = 12


class Cipher(IntEnum):
    AES_128_GCM = 0x0001
    AES_256_GCM = 0x0002
    CHACHA20_POLY1305 = 0x0010

    @property
    def key_size(self) -> int:
        return 16 if self is Cipher.AES_128_GCM else 32

    def keyed(self, machine: Machine, key: bytes) -> Aead:
        return (ChaChaPoly if self is Cipher.CHACHA20_POLY1305 else AesGcm)(machine, key)
