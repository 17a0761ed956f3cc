"""A handshake's messages so far, and the secret that its keys come from."""

from hashlib import sha256

from protocols.runtime import Machine, Secret


class Transcript:
    """Each version's key schedule builds on this."""

    def __init__(self, machine: Machine) -> None:
        self.messages = b""
        self._machine = machine
        self._stage: Secret | None = None

    def add(self, message: bytes) -> None:
        self._machine.charge("sha256", len(message))  # native code keeps a running hash
        self.messages += message

    def digest(self) -> bytes:
        return sha256(self.messages).digest()

    def erase(self) -> None:
        if self._stage:
            self._stage.erase()

    def _enter(self, secret: bytes) -> None:
        self.erase()
        self._stage = self._machine.keys.put("tls: schedule", secret)
