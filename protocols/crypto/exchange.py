"""Key exchanges, in the shape of a KEM so that Diffie-Hellman and lattices look alike."""

from abc import ABC, abstractmethod
from functools import lru_cache

from cryptography.hazmat.primitives.asymmetric import ec, x25519
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from protocols.codec import BadPacket
from protocols.runtime import Machine

_P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551


class KeyExchange(ABC):
    name: str
    code: int
    """Its number among TLS's named groups."""
    post_quantum = False

    @abstractmethod
    def offer(self, machine: Machine) -> tuple[bytes, bytes]:
        """A new secret, and the public value to send."""

    @abstractmethod
    def answer(self, machine: Machine, offer: bytes) -> tuple[bytes, bytes]:
        """The shared secret, and the reply to send."""

    @abstractmethod
    def finish(self, machine: Machine, secret: bytes, reply: bytes) -> bytes:
        """The shared secret."""


class DiffieHellman(KeyExchange):
    @abstractmethod
    def _public(self, secret: bytes) -> bytes: ...

    @abstractmethod
    def _shared(self, secret: bytes, public: bytes) -> bytes: ...

    def offer(self, machine: Machine) -> tuple[bytes, bytes]:
        machine.charge(f"{self.name}.keygen")
        secret = machine.random(32)
        return secret, self._public(secret)

    def answer(self, machine: Machine, offer: bytes) -> tuple[bytes, bytes]:
        secret, reply = self.offer(machine)
        return self.finish(machine, secret, offer), reply

    def finish(self, machine: Machine, secret: bytes, reply: bytes) -> bytes:
        machine.charge(f"{self.name}.exchange")
        try:
            return self._shared(secret, reply)
        except ValueError:
            raise BadPacket(f"{self.name}: bad public key") from None


class X25519(DiffieHellman):
    name, code = "x25519", 0x001D

    def _public(self, secret: bytes) -> bytes:
        return _x25519_key(secret).public_key().public_bytes_raw()

    def _shared(self, secret: bytes, public: bytes) -> bytes:
        return _x25519_key(secret).exchange(x25519.X25519PublicKey.from_public_bytes(public))


class P256(DiffieHellman):
    name, code = "p256", 0x0017

    def _public(self, secret: bytes) -> bytes:
        key = p256_key(secret).public_key()
        return key.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)

    def _shared(self, secret: bytes, public: bytes) -> bytes:
        peer = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), public)
        return p256_key(secret).exchange(ec.ECDH(), peer)


# Loading a secret computes its public key, so the latest few stay loaded.
_x25519_key = lru_cache(64)(x25519.X25519PrivateKey.from_private_bytes)


@lru_cache(64)
def p256_key(secret: bytes) -> ec.EllipticCurvePrivateKey:
    return ec.derive_private_key(int.from_bytes(secret) % (_P256_ORDER - 1) + 1, ec.SECP256R1())
