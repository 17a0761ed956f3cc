"""The drafts' "Cryptographic computations", beyond TLS 1.3's own.

The drafts ask whether to keep HPKE around the KEM. It is kept, only to export a secret. A KEM that
HPKE has not numbered goes by its TLS group's number.
"""

from protocols.crypto import hpke
from protocols.crypto.exchange import KeyExchange
from protocols.runtime import Machine

CLIENT_FINISHED = b"tls13 client finished"
SERVER_FINISHED = b"tls13 server finished"
"""As the drafts have them, though HKDF-Expand-Label puts its own "tls13 " in front."""
_INFO = b"tls13 auth-kem"
_CONTEXT = b"server authentication"


def encapsulate(machine: Machine, kem: KeyExchange, public: bytes) -> tuple[bytes, bytes]:
    """SSs, and its encapsulation."""
    encapsulation, context = hpke.setup_sender(machine, kem, public, _INFO)
    return _export(context), encapsulation


def decapsulate(machine: Machine, kem: KeyExchange, secret: bytes, encapsulation: bytes) -> bytes:
    return _export(hpke.setup_receiver(machine, kem, secret, encapsulation, _INFO))


def _export(context: hpke.Context) -> bytes:
    return context.export(_CONTEXT)
