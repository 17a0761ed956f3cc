"""The slides' "Key Scheduling": from the exchange to a session ID and four keys.

F is HMAC-SHA1, and a number has 4 bytes.

    ss = F(N_S, K_C, PKCONF's specs, INIT1's symmetric specs, the chosen spec, N_C)
    session ID = F(ss, 0)    next ss = F(ss, 1)    mk = F(ss, 2)    next mk = F(mk, 2)
    key t = F(mk, t, 01), then F(mk, t, 02)

t is 3 and 4 for the client's cipher and MAC, and 5 and 6 for the server's.
"""

from enum import IntEnum

from protocols.crypto.symmetric import mac
from protocols.runtime import Machine
from protocols.tcpcrypt.wire import NAME_SIZE, Init1, Init2

_SESSION_ID = 0
_NEXT_SECRET = 1
_MASTER_KEY = 2
_AES_KEY_SIZE = 16


class Role(IntEnum):
    """The tag of a sender's encryption key. That of its MAC key is the next."""

    CLIENT = 3
    SERVER = 5


def session_secret(
    machine: Machine, server_nonce: bytes, key_specs: bytes, init1: Init1, init2: Init2
) -> bytes:
    """ss[0]. It covers both offers, so ends that saw different ones share no key."""
    offers = key_specs + init1.symmetric_specs + init2.symmetric_spec
    return mac(machine, "sha1", server_nonce, init1.key + offers + init1.nonce)


def session_id(machine: Machine, secret: bytes) -> bytes:
    return _derive(machine, secret, _SESSION_ID)


def secret_name(machine: Machine, secret: bytes) -> bytes:
    """What NEXTK1 calls a cached secret."""
    return session_id(machine, secret)[:NAME_SIZE]


def next_secret(machine: Machine, secret: bytes) -> bytes:
    """ss[i+1], from ss[i]."""
    return _derive(machine, secret, _NEXT_SECRET)


def master_key(machine: Machine, secret: bytes) -> bytes:
    """mk[0] from a session secret, or mk[j+1] from mk[j]."""
    return _derive(machine, secret, _MASTER_KEY)


def traffic_keys(machine: Machine, master: bytes, sender: Role) -> tuple[bytes, bytes]:
    """For encryption, and for the MAC."""
    encryption, authentication = (
        _derive(machine, master, tag, b"\x01") + _derive(machine, master, tag, b"\x02")
        for tag in (sender, sender + 1)
    )
    return encryption[:_AES_KEY_SIZE], authentication


def _derive(machine: Machine, key: bytes, tag: int, suffix: bytes = b"") -> bytes:
    return mac(machine, "sha1", key, tag.to_bytes(4) + suffix)
