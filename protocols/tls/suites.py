"""The public-key algorithms of a handshake. Every suite uses AES-128-GCM and SHA-256."""

from dataclasses import dataclass

from protocols.crypto.exchange import P256, X25519, KeyExchange
from protocols.crypto.signatures import EcdsaP256, Signature


@dataclass(frozen=True)
class Suite:
    name: str
    exchange: KeyExchange
    signature: Signature
    usual_flight: int
    """An upper bound on the server's first flight with one certificate, in bytes."""

    @property
    def post_quantum(self) -> bool:
        """Whether a recording stays secret from a quantum computer."""
        return self.exchange.post_quantum


_ECDSA = EcdsaP256()
SUITES = {
    "p256": Suite("p256", P256(), _ECDSA, usual_flight=1000),
    "x25519": Suite("x25519", X25519(), _ECDSA, usual_flight=1000),
}
