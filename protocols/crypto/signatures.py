"""Signature schemes. A secret key is 32 bytes of seed. All but ML-DSA sign deterministically."""

from abc import ABC, abstractmethod
from functools import lru_cache

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, mldsa, padding, rsa
from cryptography.hazmat.primitives.asymmetric.types import CertificateIssuerPublicKeyTypes
from cryptography.hazmat.primitives.hashes import SHA256

from protocols.codec import BadPacket
from protocols.crypto.exchange import p256_key
from protocols.crypto.rsa import SIZE, usual_key
from protocols.runtime import Machine

PublicKey = CertificateIssuerPublicKeyTypes


class Signature(ABC):
    name: str
    code: int
    """Its number among TLS's signature schemes."""
    oid: x509.ObjectIdentifier
    """Its name in certificates."""
    size: int
    """Of the longest signature."""

    @abstractmethod
    def public_key(self, secret: bytes) -> PublicKey: ...

    @abstractmethod
    def certify(self, secret: bytes, draft: x509.CertificateBuilder) -> x509.Certificate: ...

    @abstractmethod
    def _sign(self, secret: bytes, message: bytes) -> bytes: ...

    @abstractmethod
    def _verify(self, key: object, message: bytes, signature: bytes) -> None: ...

    def sign(self, machine: Machine, secret: bytes, message: bytes) -> bytes:
        machine.charge(f"{self.name}.sign")
        return self._sign(secret, message)

    def verify(self, machine: Machine, key: object, message: bytes, signature: bytes) -> None:
        machine.charge(f"{self.name}.verify")
        try:
            self._verify(key, message, signature)
        except InvalidSignature:
            raise BadPacket(f"{self.name}: bad signature") from None


class EcdsaP256(Signature):
    name, code, size = "ecdsa-p256", 0x0403, 72
    oid = x509.SignatureAlgorithmOID.ECDSA_WITH_SHA256

    def public_key(self, secret: bytes) -> PublicKey:
        return p256_key(secret).public_key()

    def certify(self, secret: bytes, draft: x509.CertificateBuilder) -> x509.Certificate:
        return draft.sign(p256_key(secret), SHA256(), ecdsa_deterministic=True)

    def _sign(self, secret: bytes, message: bytes) -> bytes:
        return p256_key(secret).sign(message, ec.ECDSA(SHA256(), deterministic_signing=True))

    def _verify(self, key: object, message: bytes, signature: bytes) -> None:
        if not (isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP256R1)):
            raise InvalidSignature
        key.verify(signature, message, ec.ECDSA(SHA256()))


class Ed25519(Signature):
    name, code, size = "ed25519", 0x0807, 64
    oid = x509.SignatureAlgorithmOID.ED25519

    def public_key(self, secret: bytes) -> PublicKey:
        return ed25519.Ed25519PrivateKey.from_private_bytes(secret).public_key()

    def certify(self, secret: bytes, draft: x509.CertificateBuilder) -> x509.Certificate:
        return draft.sign(ed25519.Ed25519PrivateKey.from_private_bytes(secret), None)

    def _sign(self, secret: bytes, message: bytes) -> bytes:
        return ed25519.Ed25519PrivateKey.from_private_bytes(secret).sign(message)

    def _verify(self, key: object, message: bytes, signature: bytes) -> None:
        if not isinstance(key, ed25519.Ed25519PublicKey):
            raise InvalidSignature
        key.verify(signature, message)


class Rsa2048(Signature):
    """PKCS #1 v1.5 with SHA-256."""

    name, code, size = "rsa2048", 0x0401, SIZE
    oid = x509.SignatureAlgorithmOID.RSA_WITH_SHA256

    def public_key(self, secret: bytes) -> PublicKey:
        return usual_key(secret).public_key()

    def certify(self, secret: bytes, draft: x509.CertificateBuilder) -> x509.Certificate:
        return draft.sign(usual_key(secret), SHA256())

    def _sign(self, secret: bytes, message: bytes) -> bytes:
        return usual_key(secret).sign(message, padding.PKCS1v15(), SHA256())

    def _verify(self, key: object, message: bytes, signature: bytes) -> None:
        if not (isinstance(key, rsa.RSAPublicKey) and key.key_size == 8 * SIZE):
            raise InvalidSignature
        key.verify(signature, message, padding.PKCS1v15(), SHA256())


class MlDsa44(Signature):
    """FIPS 204. The library randomises each signature."""

    name, code, size = "mldsa44", 0x0904, 2420
    oid = x509.SignatureAlgorithmOID.ML_DSA_44

    def public_key(self, secret: bytes) -> PublicKey:
        return _mldsa44_key(secret).public_key()

    def certify(self, secret: bytes, draft: x509.CertificateBuilder) -> x509.Certificate:
        return draft.sign(_mldsa44_key(secret), None)

    def _sign(self, secret: bytes, message: bytes) -> bytes:
        return _mldsa44_key(secret).sign(message)

    def _verify(self, key: object, message: bytes, signature: bytes) -> None:
        if not isinstance(key, mldsa.MLDSA44PublicKey):
            raise InvalidSignature
        key.verify(signature, message)


_mldsa44_key = lru_cache(64)(mldsa.MLDSA44PrivateKey.from_seed_bytes)
