"""Service records (§3.4): all that a client needs to box its first packet to a server.

A record is an X.509 chain for an Ed25519 long-term key, an `EphemeralCertificate`, and the
long-term key's signature on that. Its times are in nanoseconds.
"""

from dataclasses import dataclass
from datetime import timedelta

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from protocols.codec import BadPacket, Reader, vector, vectors
from protocols.crypto.certificates import verify_chain
from protocols.crypto.signatures import Ed25519
from protocols.ip import Endpoint
from protocols.minimalt.wire import FIRST_PACKET, KEY_SIZE
from protocols.runtime import EPOCH, US, Machine, Runtime

SCHEME = Ed25519()
VERSION = 0
_CONTEXT = b"MinimaLT ephemeral certificate"


def long_term_key(secret: bytes) -> bytes:
    return SCHEME.public_key(secret).public_bytes(Encoding.Raw, PublicFormat.Raw)


def certificates_of(record: bytes) -> tuple[bytes, bytes]:
    """An encoded record as the paper's two certificates, cert and ecert."""
    reader = Reader(record, "minimalt record")
    return reader.vector(2), reader.rest()


def record_of(cert: bytes, ecert: bytes) -> bytes:
    return vector(2, cert) + ecert


@dataclass(frozen=True)
class EphemeralCertificate:
    endpoint: Endpoint
    first_packet: int
    """The least UDP payload that opens a tunnel."""
    long_term_key: bytes
    ephemeral_key: bytes
    not_before: int
    expiry: int
    version: int = VERSION

    @property
    def stale_at(self) -> int:
        """When caches ask for the successor, so that no first packet is sent with seconds left."""
        return self.expiry - (self.expiry - self.not_before) // 12

    def encode(self) -> bytes:
        address, port = self.endpoint
        return b"".join(
            (
                self.version.to_bytes(1),
                vector(1, address),
                port.to_bytes(2),
                self.first_packet.to_bytes(2),
                self.long_term_key,
                self.ephemeral_key,
                self.not_before.to_bytes(8),
                self.expiry.to_bytes(8),
            )
        )

    @classmethod
    def decode(cls, data: bytes) -> "EphemeralCertificate":
        reader = Reader(data, "minimalt record")
        if reader.uint(1) != VERSION:
            raise BadPacket("minimalt record: unknown version")
        certificate = cls(
            (reader.vector(1), reader.uint(2)),
            reader.uint(2),
            reader.take(KEY_SIZE),
            reader.take(KEY_SIZE),
            reader.uint(8),
            reader.uint(8),
        )
        reader.end()
        if certificate.first_packet < FIRST_PACKET:
            raise BadPacket("minimalt record: first packet too small")
        return certificate


@dataclass(frozen=True)
class ServiceRecord:
    chain: tuple[bytes, ...]
    """The long-term certificate and its issuers', in DER."""
    ephemeral: EphemeralCertificate
    signature: bytes

    @classmethod
    def sign(
        cls, machine: Machine, chain: tuple[bytes, ...], key: bytes, ephemeral: EphemeralCertificate
    ) -> "ServiceRecord":
        return cls(chain, ephemeral, SCHEME.sign(machine, key, _CONTEXT + ephemeral.encode()))

    def verify(self, runtime: Runtime, root: bytes, name: str) -> None:
        """Raise `BadPacket` unless `root` vouches that this is `name`'s record, and current."""
        date = EPOCH + timedelta(microseconds=runtime.now // US)
        self.verify_with(runtime, verify_chain(runtime, SCHEME, self.chain, root, name, date))

    def verify_with(self, runtime: Runtime, key: object) -> None:
        """The same, for a long-term key that is known already."""
        ephemeral = self.ephemeral
        if not ephemeral.not_before <= runtime.now < ephemeral.expiry:
            raise BadPacket("minimalt record: out of date")
        SCHEME.verify(runtime, key, _CONTEXT + ephemeral.encode(), self.signature)
        if key != Ed25519PublicKey.from_public_bytes(ephemeral.long_term_key):
            raise BadPacket("minimalt record: wrong long-term key")

    def encode(self) -> bytes:
        chain = vectors(2, self.chain)
        return vector(2, chain) + vector(2, self.ephemeral.encode()) + self.signature

    @classmethod
    def decode(cls, data: bytes) -> "ServiceRecord":
        reader = Reader(data, "minimalt record")
        chain = reader.nested(2).vectors(2)
        ephemeral = EphemeralCertificate.decode(reader.vector(2))
        signature = reader.take(SCHEME.size)
        reader.end()
        return cls(chain, ephemeral, signature)
