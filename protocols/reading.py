"""What a trace says of one packet, and the key log with which it opens a sealed one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

KeyLog = Callable[[str], None] | None
"""Takes lines in the SSLKEYLOGFILE format: a label, a connection's name and a secret, in hex.

The log is the experimenter's. No host reads it, and no thief finds it in a key store.
"""


@dataclass(frozen=True)
class Reading:
    """docs/tracing.md says what each field is in each protocol."""

    packet: str
    seq: int | None = None
    ack: int | None = None
    flags: tuple[str, ...] = ()
    frames: tuple[str, ...] = ()
    packet_numbers: tuple[int | None, ...] = ()


def logged(key_log: Iterable[str], wanted: str) -> Iterator[tuple[bytes, bytes]]:
    """Each name and secret under one label."""
    for label, name, secret in map(str.split, key_log):
        if label == wanted:
            yield bytes.fromhex(name), bytes.fromhex(secret)
