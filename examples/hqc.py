"""A KEM for the protocols on TLS. hqc.toml has its costs.

This one ignores its seed, so times repeat only with a signature of fixed length, such as it gets by
default.
"""

from pqcrypto.kem import hqc_128

from experiments.kit import Kem


class Hqc(Kem):
    name = "hqc128"
    code = 0xFE00  # one of TLS's groups for private use
    reply_size = hqc_128.CIPHERTEXT_SIZE  # from which TurboTLS counts its requests

    def _keygen(self, seed):
        public, secret = hqc_128.keygen()
        return secret, public

    def _encapsulate(self, public):
        ciphertext, shared = hqc_128.encaps(public)
        return shared, ciphertext

    def _decapsulate(self, secret, ciphertext):
        return hqc_128.decaps(secret, ciphertext)
