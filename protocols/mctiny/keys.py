"""The server's long-term key and the client's one-time key (§6.1)."""

from dataclasses import dataclass, field

from protocols.crypto import mceliece
from protocols.crypto.symmetric import shake256
from protocols.mctiny.wire import KEY_SIZE
from protocols.runtime import Machine, Secret


@dataclass(frozen=True)
class Identity:
    """What a client knows of a server beforehand."""

    public_key: bytes = field(repr=False)
    key_hash: bytes


@dataclass(frozen=True)
class OneTimeKey:
    """(k, K). The connection that takes it erases it."""

    secret: Secret
    public_key: bytes = field(repr=False)


def hash_(machine: Machine, data: bytes) -> bytes:
    return shake256(machine, data, KEY_SIZE)


def make_identity(machine: Machine, seed: bytes) -> tuple[Identity, Secret]:
    secret_key, public_key = mceliece.generate(machine, seed)
    identity = Identity(public_key, hash_(machine, public_key))
    return identity, machine.keys.put("mctiny: long-term key", secret_key)


def make_one_time_key(machine: Machine, seed: bytes) -> OneTimeKey:
    secret_key, public_key = mceliece.generate(machine, seed)
    return OneTimeKey(machine.keys.put("mctiny: one-time key", secret_key), public_key)
