"""A signature, which signs the handshake and the whole chain. shake.toml has its costs.

A secret is 32 bytes of seed, and must always give the same key. This library takes no seed, hence
the cache. An `oid` must not be another algorithm's: if yours has none, take one under 2.999, the
arc for examples.
"""

from functools import cache

from cryptography.x509 import ObjectIdentifier
from pqcrypto.sign import slh_dsa_shake_128f as slh_dsa

from experiments.kit import KEMS, Signature, Suite


@cache
def keys(secret):
    return slh_dsa.keygen()


class Shake(Signature):
    name = "slhshake128f"
    code = 0xFE00  # one of TLS's signature schemes for private use
    oid = ObjectIdentifier("2.16.840.1.101.3.4.3.27")  # its name in certificates
    size = slh_dsa.SIGNATURE_SIZE  # of the longest signature
    post_quantum = True

    def public_key(self, secret):
        return keys(secret)[0]

    def _sign(self, secret, message):
        return slh_dsa.sign(keys(secret)[1], message)

    def _verify(self, key, message, signature):
        slh_dsa.verify(key, message, signature)  # raises a ValueError, unless it is right


SUITE = Suite("mlkem768-shake", KEMS["mlkem768"], Shake())
