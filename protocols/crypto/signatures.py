"""Signature schemes. A secret key is 32 bytes of seed.

All but ML-DSA, SLH-DSA and `SteadyEcdsaP256` sign deterministically.
"""

import hmac
from abc import ABC, abstractmethod
from functools import lru_cache
from types import ModuleType
from typing import Any

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.asn1 import encode_der
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, mldsa, padding, rsa
from cryptography.hazmat.primitives.asymmetric.types import CertificateIssuerPublicKeyTypes
from cryptography.hazmat.primitives.hashes import SHA256, SHA384
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from pqcrypto.sign import slh_dsa_sha2_128f, slh_dsa_sha2_128s

from protocols.codec import BadPacket
from protocols.crypto import der, slhdsa
from protocols.crypto.exchange import p256_key
from protocols.crypto.rsa import SIZE, sign_pss, usual_key
from protocols.runtime import Machine

PublicKey = CertificateIssuerPublicKeyTypes
MlDsaKey = mldsa.MLDSA44PrivateKey | mldsa.MLDSA65PrivateKey | mldsa.MLDSA87PrivateKey


class Signature(ABC):
    """A new one is four facts and three methods. It charges `NAME.sign` and `NAME.verify`."""

    name: str
    code: int
    """Its number among TLS's signature schemes."""
    oid: x509.ObjectIdentifier
    """Its name in certificates."""
    parameters = b""
    """What follows that name, in DER."""
    size: int
    """Of the longest signature."""
    key_size: int
    """Of a public key, without its wrapping."""
    post_quantum = False

    @abstractmethod
    def public_key(self, secret: bytes) -> Any:
        """As bytes, which `_verify` gets back."""

    @abstractmethod
    def _sign(self, secret: bytes, message: bytes) -> bytes: ...

    @abstractmethod
    def _verify(self, key: Any, message: bytes, signature: bytes) -> None:
        """Raise `InvalidSignature` or `ValueError`, unless it is right."""

    def sign(self, machine: Machine, secret: bytes, message: bytes) -> bytes:
        machine.charge(f"{self.name}.sign")
        return self._sign(secret, message)

    def verify(self, machine: Machine, key: object, message: bytes, signature: bytes) -> None:
        self.enforce(machine, self.is_valid(key, message, signature))

    def is_valid(self, key: object, message: bytes, signature: bytes) -> bool:
        try:
            self._verify(key, message, signature)
        except (InvalidSignature, ValueError):
            return False
        return True

    def enforce(self, machine: Machine, is_valid: bool) -> None:
        """Pay for a verification with this outcome, and refuse a bad signature."""
        machine.charge(f"{self.name}.verify")
        if not is_valid:
            raise BadPacket(f"{self.name}: bad signature")

    @property
    def certifier(self) -> "Signature":
        """How the same keys sign certificates."""
        return self

    @property
    def codes(self) -> tuple[int, ...]:
        """What a peer must offer to take both a handshake's signature and the chain's."""
        return tuple(dict.fromkeys([self.code, self.certifier.code]))

    @property
    def identifier(self) -> bytes:
        """RFC 5280 §4.1.1.2"""
        return der.sequence(encode_der(self.oid), self.parameters)

    def sign_ahead(self, secret: bytes, message: bytes) -> bytes:
        """As an authority or a log does, whose time is not charged."""
        return self.certifier._sign(secret, message)

    def certify(self, secret: bytes, draft: bytes) -> bytes:
        """A certificate, from its to-be-signed part."""
        signature = self.sign_ahead(secret, draft)
        return der.sequence(draft, self.identifier, der.bit_string(signature))

    def key_info(self, secret: bytes) -> bytes:
        """The public key as a certificate holds it (RFC 5280 §4.1.2.7)."""
        return der.sequence(self.identifier, der.bit_string(self.public_key(secret)))

    def read_key(self, certificate: x509.Certificate) -> object:
        """The inverse of `key_info`. Another scheme's key raises `ValueError`."""
        (draft,) = der.contents(certificate.tbs_certificate_bytes)
        *_, key_info, _extensions = der.contents(draft)
        algorithm, bits = der.contents(key_info)
        if der.sequence(algorithm) != self.identifier:
            raise ValueError
        return bits[1:]


class _Known(Signature):
    """A scheme whose keys are `cryptography`'s objects, which it can write and read itself."""

    def key_info(self, secret: bytes) -> bytes:
        key: PublicKey = self.public_key(secret)
        return key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)

    def read_key(self, certificate: x509.Certificate) -> object:
        return certificate.public_key()


class EcdsaP256(_Known):
    name = "ecdsa-p256"
    code = 0x0403
    size = 72
    key_size = 65
    oid = x509.SignatureAlgorithmOID.ECDSA_WITH_SHA256
    _algorithm = ec.ECDSA(SHA256(), deterministic_signing=True)

    def public_key(self, secret: bytes) -> PublicKey:
        return p256_key(secret).public_key()

    def _sign(self, secret: bytes, message: bytes) -> bytes:
        return p256_key(secret).sign(message, self._algorithm)

    def _verify(self, key: object, message: bytes, signature: bytes) -> None:
        if not (isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP256R1)):
            raise InvalidSignature
        key.verify(signature, message, self._algorithm)


class SteadyEcdsaP256(EcdsaP256):
    """For a transcript that no seed fixes, as with a KEM whose library takes none.

    An ECDSA signature's length follows its message, so this draws until it has the commonest.
    """

    def sign(self, machine: Machine, secret: bytes, message: bytes) -> bytes:
        signature = super().sign(machine, secret, message)
        while len(signature) != self.size - 1:
            signature = p256_key(secret).sign(message, ec.ECDSA(SHA256()))
        return signature


class EcdsaP384(_Known):
    name = "ecdsa-p384"
    code = 0x0503
    size = 104
    key_size = 97
    oid = x509.SignatureAlgorithmOID.ECDSA_WITH_SHA384
    _algorithm = ec.ECDSA(SHA384(), deterministic_signing=True)

    def public_key(self, secret: bytes) -> PublicKey:
        return self._key(secret).public_key()

    def _sign(self, secret: bytes, message: bytes) -> bytes:
        return self._key(secret).sign(message, self._algorithm)

    def _verify(self, key: object, message: bytes, signature: bytes) -> None:
        if not (isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP384R1)):
            raise InvalidSignature
        key.verify(signature, message, self._algorithm)

    def _key(self, secret: bytes) -> ec.EllipticCurvePrivateKey:
        return ec.derive_private_key(int.from_bytes(secret) + 1, ec.SECP384R1())


class Ed25519(_Known):
    name = "ed25519"
    code = 0x0807
    size = 64
    key_size = 32
    oid = x509.SignatureAlgorithmOID.ED25519

    def public_key(self, secret: bytes) -> PublicKey:
        return ed25519.Ed25519PrivateKey.from_private_bytes(secret).public_key()

    def _sign(self, secret: bytes, message: bytes) -> bytes:
        return ed25519.Ed25519PrivateKey.from_private_bytes(secret).sign(message)

    def _verify(self, key: object, message: bytes, signature: bytes) -> None:
        if not isinstance(key, ed25519.Ed25519PublicKey):
            raise InvalidSignature
        key.verify(signature, message)


class Rsa2048Pkcs1(_Known):
    """PKCS #1 v1.5 with SHA-256, for certificates and TLS 1.2."""

    name = "rsa2048"
    code = 0x0401
    size = key_size = SIZE
    oid = x509.SignatureAlgorithmOID.RSA_WITH_SHA256
    parameters = der.NULL
    _padding: padding.AsymmetricPadding = padding.PKCS1v15()

    def public_key(self, secret: bytes) -> PublicKey:
        return usual_key(secret, self.size).public_key()

    def _sign(self, secret: bytes, message: bytes) -> bytes:
        return usual_key(secret, self.size).sign(message, self._padding, SHA256())

    def _verify(self, key: object, message: bytes, signature: bytes) -> None:
        if not (isinstance(key, rsa.RSAPublicKey) and key.key_size == 8 * self.size):
            raise InvalidSignature
        key.verify(signature, message, self._padding, SHA256())


class Rsa2048(Rsa2048Pkcs1):
    """rsa_pss_rsae_sha256: the same keys and certificates, with PSS in the handshake.

    TLS 1.3 allows no other padding there (RFC 8446 §4.4.3), and no other length of salt (§4.2.3).
    """

    code = 0x0804
    _padding = padding.PSS(padding.MGF1(SHA256()), padding.PSS.DIGEST_LENGTH)

    @property
    def certifier(self) -> Signature:
        return Rsa2048Pkcs1()

    def _sign(self, secret: bytes, message: bytes) -> bytes:
        salt = hmac.digest(secret, message, "sha256")
        return sign_pss(usual_key(secret, self.size), message, salt)


class Rsa3072Pkcs1(Rsa2048Pkcs1):
    name = "rsa3072"
    size = key_size = 384


class Rsa4096Pkcs1(Rsa2048Pkcs1):
    name = "rsa4096"
    size = key_size = 512


class Rsa4096(Rsa2048):
    name = "rsa4096"
    size = key_size = 512

    @property
    def certifier(self) -> Signature:
        return Rsa4096Pkcs1()


class _MlDsa(_Known):
    """FIPS 204. The library randomises each signature."""

    post_quantum = True
    _private: type[MlDsaKey]
    _public: type[mldsa.MLDSA44PublicKey | mldsa.MLDSA65PublicKey | mldsa.MLDSA87PublicKey]

    def public_key(self, secret: bytes) -> PublicKey:
        return _mldsa_key(self._private, secret).public_key()

    def _sign(self, secret: bytes, message: bytes) -> bytes:
        return _mldsa_key(self._private, secret).sign(message)

    def _verify(self, key: object, message: bytes, signature: bytes) -> None:
        if not isinstance(key, self._public):
            raise InvalidSignature
        key.verify(signature, message)


class MlDsa44(_MlDsa):
    name = "mldsa44"
    code = 0x0904
    size = 2420
    key_size = 1312
    oid = x509.SignatureAlgorithmOID.ML_DSA_44
    _private = mldsa.MLDSA44PrivateKey
    _public = mldsa.MLDSA44PublicKey


class MlDsa65(_MlDsa):
    name = "mldsa65"
    code = 0x0905
    size = 3309
    key_size = 1952
    oid = x509.SignatureAlgorithmOID.ML_DSA_65
    _private = mldsa.MLDSA65PrivateKey
    _public = mldsa.MLDSA65PublicKey


class MlDsa87(_MlDsa):
    name = "mldsa87"
    code = 0x0906
    size = 4627
    key_size = 2592
    oid = x509.SignatureAlgorithmOID.ML_DSA_87
    _private = mldsa.MLDSA87PrivateKey
    _public = mldsa.MLDSA87PublicKey


class _SlhDsa(Signature):
    """FIPS 205 with SHA-2, under draft-reddy-tls-slhdsa's numbers. Signatures are randomised."""

    post_quantum = True
    key_size = 2 * slhdsa.N
    _library: ModuleType
    _layers: int
    _height: int

    def secret_key(self, secret: bytes) -> bytes:
        return slhdsa.secret_key(secret, self._layers, self._height)

    def public_key(self, secret: bytes) -> bytes:
        return self.secret_key(secret)[-self.key_size :]

    def _sign(self, secret: bytes, message: bytes) -> bytes:
        return bytes(self._library.sign(self.secret_key(secret), message))

    def _verify(self, key: bytes, message: bytes, signature: bytes) -> None:
        self._library.verify(key, message, signature)


class SlhDsa128s(_SlhDsa):
    name = "slhdsa128s"
    code = 0x0911
    size = 7856
    oid = x509.ObjectIdentifier("2.16.840.1.101.3.4.3.20")
    _library = slh_dsa_sha2_128s
    _layers = 7
    _height = 9


class SlhDsa128f(_SlhDsa):
    name = "slhdsa128f"
    code = 0x0912
    size = 17088
    oid = x509.ObjectIdentifier("2.16.840.1.101.3.4.3.21")
    _library = slh_dsa_sha2_128f
    _layers = 22
    _height = 3


@lru_cache(64)
def _mldsa_key(kind: type[MlDsaKey], seed: bytes) -> MlDsaKey:
    return kind.from_seed_bytes(seed)


SIGNATURES: dict[str, Signature] = {
    "p256": EcdsaP256(),
    "ed25519": Ed25519(),
    "rsa2048": Rsa2048(),
    "rsa4096": Rsa4096(),
    "mldsa44": MlDsa44(),
    "mldsa65": MlDsa65(),
    "mldsa87": MlDsa87(),
    "slhdsa128s": SlhDsa128s(),
    "slhdsa128f": SlhDsa128f(),
}
"""The second half of a suite's name."""
ISSUING = SIGNATURES | {"p384": EcdsaP384(), "rsa3072": Rsa3072Pkcs1()}
"""What an authority may sign with. Many public ones have these two."""
