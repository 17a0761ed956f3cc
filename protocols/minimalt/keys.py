"""The key of NaCl's crypto_box (§4.2): X25519, then HSalsa20. A secretbox does the rest."""

from hashlib import sha512

from nacl.bindings import crypto_box_beforenm, crypto_sign_ed25519_pk_to_curve25519
from nacl.exceptions import CryptoError

from protocols.codec import BadPacket
from protocols.crypto.exchange import X25519
from protocols.runtime import Machine

CURVE = X25519()


def box_key(machine: Machine, secret: bytes, public: bytes) -> bytes:
    machine.charge(f"{CURVE.name}.exchange")
    try:
        key = crypto_box_beforenm(public, secret)
    except CryptoError:
        raise BadPacket(f"{CURVE.name}: bad public key") from None
    machine.charge("secretbox")  # an empty one, which runs HSalsa20 and a little more
    return key


def boxing_secret(signing_secret: bytes) -> bytes:
    """A long-term key signs as Ed25519, and boxes as the same scalar on Curve25519."""
    return sha512(signing_secret).digest()[:32]


def boxing_public(signing_public: bytes) -> bytes:
    try:
        return crypto_sign_ed25519_pk_to_curve25519(signing_public)
    except CryptoError:
        raise BadPacket("minimalt: bad long-term key") from None
