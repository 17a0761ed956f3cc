"""The key of NaCl's crypto_box (§4.2): X25519, then HSalsa20. A secretbox does the rest."""

from hashlib import sha512
from struct import Struct

from nacl.bindings import crypto_sign_ed25519_pk_to_curve25519
from nacl.exceptions import CryptoError

from protocols.codec import BadPacket
from protocols.crypto.exchange import X25519
from protocols.runtime import Machine

CURVE = X25519()

_WORDS = Struct("<8I")
_SIGMA = Struct("<4I").unpack(b"expand 32-byte k")
_COLUMNS = ((0, 4, 8, 12), (5, 9, 13, 1), (10, 14, 2, 6), (15, 3, 7, 11))
_ROWS = ((0, 1, 2, 3), (5, 6, 7, 4), (10, 11, 8, 9), (15, 12, 13, 14))
_DOUBLE_ROUND = [
    step
    for a, b, c, d in _COLUMNS + _ROWS
    for step in ((b, a, d, 7), (c, b, a, 9), (d, c, b, 13), (a, d, c, 18))
]


def box_key(machine: Machine, secret: bytes, public: bytes) -> bytes:
    point = CURVE.finish(machine, secret, public)
    machine.charge("secretbox")  # an empty one, which runs HSalsa20 and a little more
    return _hsalsa20(point)


def boxing_secret(signing_secret: bytes) -> bytes:
    """A long-term key signs as Ed25519, and boxes as the same scalar on Curve25519."""
    return sha512(signing_secret).digest()[:32]


def boxing_public(signing_public: bytes) -> bytes:
    try:
        return crypto_sign_ed25519_pk_to_curve25519(signing_public)
    except CryptoError:
        raise BadPacket("minimalt: bad long-term key") from None


def _hsalsa20(key: bytes) -> bytes:
    """With an input of zeros. PyNaCl offers this only with an X25519 of its own."""
    k = _WORDS.unpack(key)
    x = [_SIGMA[0], *k[:4], _SIGMA[1], 0, 0, 0, 0, _SIGMA[2], *k[4:], _SIGMA[3]]
    for target, left, right, turn in _DOUBLE_ROUND * 10:
        total = (x[left] + x[right]) & 0xFFFFFFFF
        x[target] ^= (total << turn | total >> 32 - turn) & 0xFFFFFFFF
    return _WORDS.pack(*x[::5], *x[6:10])
