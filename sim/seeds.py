"""Named random streams. What one component draws never moves another's."""

from dataclasses import dataclass
from hashlib import sha256
from random import Random


@dataclass(frozen=True)
class Seeds:
    seed: int = 0
    trial: int = 0

    def stream(self, component: str) -> Random:
        return Random(_digest("stream", self.seed, self.trial, component))

    def key(self, algorithm: str, name: str) -> bytes:
        """32 bytes to make a long-lived key from. All trials share it, so the key can be cached."""
        return _digest("key", self.seed, algorithm, name)


def _digest(*parts: int | str) -> bytes:
    return sha256(repr(parts).encode()).digest()
