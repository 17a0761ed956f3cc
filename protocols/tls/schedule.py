"""TLS 1.3's key schedule (RFC 8446 §7.1)."""

from hashlib import sha256

from protocols.codec import vector
from protocols.crypto.symmetric import digest, mac
from protocols.runtime import Machine
from protocols.tls.transcript import Transcript

HASH_SIZE = 32
_ZEROS = bytes(HASH_SIZE)


def expand_label(
    machine: Machine, secret: bytes, label: bytes, context: bytes = b"", size: int = HASH_SIZE
) -> bytes:
    """HKDF-Expand-Label, for outputs of one block."""
    info = size.to_bytes(2) + vector(1, b"tls13 " + label) + vector(1, context)
    return mac(machine, "sha256", secret, info + b"\x01")[:size]


class Schedule(Transcript):
    """It begins at the early secret. Each `advance` erases the stage before."""

    def begin(self, psk: bytes = _ZEROS) -> None:
        """Needed only to use a ticket's key, or to give it up again."""
        self._enter(mac(self._machine, "sha256", _ZEROS, psk))

    def binder(self, truncated_hello: bytes) -> bytes:
        """§4.2.11.2"""
        assert self._stage
        key = expand_label(self._machine, self._stage.value, b"res binder", sha256().digest())
        return self._prove(key, digest(self._machine, "sha256", truncated_hello))

    def advance(self, material: bytes = _ZEROS) -> None:
        machine = self._machine
        stage = self._stage.value if self._stage else mac(machine, "sha256", _ZEROS, _ZEROS)
        salt = expand_label(machine, stage, b"derived", sha256().digest())
        self._enter(mac(machine, "sha256", salt, material))

    def derive(self, label: bytes) -> bytes:
        """Derive-Secret, over the transcript so far."""
        assert self._stage
        return expand_label(self._machine, self._stage.value, label, self.digest())

    def finished(self, traffic_secret: bytes) -> bytes:
        """§4.4.4"""
        return self._prove(traffic_secret, self.digest())

    def to_be_signed(self) -> bytes:
        """§4.4.3"""
        return b" " * 64 + b"TLS 1.3, server CertificateVerify\0" + self.digest()

    def _prove(self, secret: bytes, transcript_hash: bytes) -> bytes:
        key = expand_label(self._machine, secret, b"finished")
        return mac(self._machine, "sha256", key, transcript_hash)
