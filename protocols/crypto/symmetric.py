"""Hashes, MACs and authenticated encryption, each charged by the byte."""

import hashlib

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA1, SHA256
from cryptography.hazmat.primitives.hmac import HMAC

from protocols.codec import BadPacket
from protocols.crypto import sodium
from protocols.runtime import Machine

TAG = 16
"""What an AEAD or a secretbox adds to a message."""
_HASHES = {"sha1": SHA1(), "sha256": SHA256()}


def digest(machine: Machine, algorithm: str, data: bytes) -> bytes:
    machine.charge(algorithm, len(data))
    return hashlib.new(algorithm, data).digest()


def shake256(machine: Machine, data: bytes, size: int) -> bytes:
    machine.charge("shake256", len(data) + size)
    return hashlib.shake_256(data).digest(size)


def mac(machine: Machine, algorithm: str, key: bytes, data: bytes) -> bytes:
    machine.charge(f"hmac-{algorithm}", len(data))
    context = HMAC(key, _HASHES[algorithm])  # `hmac.digest` takes three times as long
    context.update(data)
    return context.finalize()


class HmacSha1:
    """For many messages under one key, which is set up once."""

    def __init__(self, machine: Machine, key: bytes) -> None:
        self._machine = machine
        self._keyed = HMAC(key, SHA1())

    def tag(self, data: bytes) -> bytes:
        self._machine.charge("hmac-sha1", len(data))
        context = self._keyed.copy()
        context.update(data)
        return context.finalize()


class Aead:
    """`name` is for errors, and `operation` is what it charges."""

    def __init__(
        self, machine: Machine, cipher: AESGCM | ChaCha20Poly1305, name: str, operation: str
    ) -> None:
        self._machine = machine
        self._cipher = cipher
        self._name = name
        self._operation = operation

    def seal(self, nonce: bytes, plaintext: bytes, associated: bytes) -> bytes:
        self._machine.charge(self._operation, len(plaintext))
        return self._cipher.encrypt(nonce, plaintext, associated)

    def open(self, nonce: bytes, ciphertext: bytes, associated: bytes) -> bytes:
        self._machine.charge(self._operation, len(ciphertext))
        try:
            return self._cipher.decrypt(nonce, ciphertext, associated)
        except InvalidTag:
            raise BadPacket(f"{self._name}: bad tag") from None


class AesGcm(Aead):
    def __init__(self, machine: Machine, key: bytes) -> None:
        super().__init__(machine, AESGCM(key), "aes-gcm", f"aes{8 * len(key)}-gcm")


class ChaChaPoly(Aead):
    def __init__(self, machine: Machine, key: bytes) -> None:
        super().__init__(machine, ChaCha20Poly1305(key), "chacha20-poly1305", "chacha20-poly1305")


class AesBlock:
    """The bare cipher, on one block at a time."""

    def __init__(self, machine: Machine, key: bytes) -> None:
        self._machine = machine
        self._update = Cipher(algorithms.AES128(key), modes.ECB()).encryptor().update

    def encrypt(self, block: bytes) -> bytes:
        self._machine.charge("aes128-cbc.encrypt", len(block))  # the same work, but for one XOR
        return self._update(block)


class AesCbc:
    """Whole blocks, with no padding and no authentication."""

    BLOCK = 16

    def __init__(self, machine: Machine, key: bytes) -> None:
        self._machine = machine
        self._key = algorithms.AES128(key)

    def encrypt(self, iv: bytes, plaintext: bytes) -> bytes:
        self._machine.charge("aes128-cbc.encrypt", len(plaintext))
        return Cipher(self._key, modes.CBC(iv)).encryptor().update(plaintext)

    def decrypt(self, iv: bytes, ciphertext: bytes) -> bytes:
        self._machine.charge("aes128-cbc.decrypt", len(ciphertext))
        return Cipher(self._key, modes.CBC(iv)).decryptor().update(ciphertext)


def box(machine: Machine, key: bytes, nonce: bytes, plaintext: bytes) -> bytes:
    """NaCl's secretbox: XSalsa20 and Poly1305, with a 24-byte nonce and the tag first."""
    machine.charge("secretbox", len(plaintext))
    return sodium.seal(key, nonce, plaintext)


def unbox(machine: Machine, key: bytes, nonce: bytes, ciphertext: bytes) -> bytes:
    machine.charge("secretbox", len(ciphertext))
    plaintext = sodium.unseal(key, nonce, ciphertext)
    if plaintext is None:
        raise BadPacket("secretbox: bad tag")
    return plaintext
