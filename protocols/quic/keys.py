"""A connection's keys: installed by TLS, updated, and discarded (RFC 9001 §4.9, §6).

Handshake keys stay until the handshake is confirmed, and a phase's until three probe timeouts after
the next begins. An update happens unasked at half the confidentiality limit.
"""

from collections.abc import Callable

from protocols.quic.protection import PacketKeys, next_secret
from protocols.quic.wire import KEY_PHASE, ONE_RTT, Header, PacketType
from protocols.runtime import Runtime, Secret

CONFIDENTIALITY_LIMIT = 1 << 23
"""§6.6: how many packets one key may seal."""


Opened = tuple[int, int, bytes]
"""A packet's first byte, its number and its payload."""


class Keyring:
    """`on_update` is called when the key phase changes, and `retention` says for how long to keep
    the keys of a phase that the peer has left."""

    def __init__(
        self, runtime: Runtime, on_update: Callable[[], None], retention: Callable[[], int]
    ) -> None:
        self.reading: dict[PacketType, PacketKeys] = {}
        self.writing: dict[PacketType, PacketKeys] = {}
        self.phase = 0
        """The Key Phase bit, in its place."""
        self._runtime = runtime
        self._on_update = on_update
        self._retention = retention
        self._secrets: dict[PacketKeys, list[Secret]] = {}
        self._previous: PacketKeys | None = None
        self._next: PacketKeys | None = None
        self._phase_start: int | None = None  # the peer's first packet in this phase
        self._key_discard_timer = runtime.timer(self._discard_previous)

    @property
    def is_updating(self) -> bool:
        return self._previous is not None

    def derive(self, secret: bytes, header_key: bytes = b"") -> PacketKeys:
        """Keys whose secret stays in the host's store until they are discarded."""
        store = self._runtime.keys
        keys = PacketKeys(self._runtime, secret, header_key)
        self._secrets[keys] = [store.put("quic: traffic secret", secret)]
        if header_key:  # the secret that it came from will be gone
            self._secrets[keys].append(store.put("quic: header key", header_key))
        return keys

    def open(self, header: Header, expected: int) -> Opened:
        keys = self.reading[header.kind]
        plain, number = keys.unmask(header, expected)
        if header.kind is ONE_RTT and plain[0] & KEY_PHASE != self.phase:
            payload = self._open_other_phase(header, plain, number)
        else:
            payload = keys.open(header, plain, number)
        if self._previous and self._phase_start is None and header.kind is ONE_RTT:
            self._note_phase(plain[0], number)
        return plain[0], number, payload

    def update(self) -> None:
        """§6.1, §6.2: both directions move to the next phase."""
        self._discard_previous()
        old = self.writing[ONE_RTT]
        self.writing[ONE_RTT] = self._successor(old)
        self._erase(old)
        self._previous = self.reading[ONE_RTT]
        self.reading[ONE_RTT] = self._next or self._successor(self._previous)
        self._next = self._phase_start = None
        self.phase ^= KEY_PHASE
        self._on_update()

    def discard(self, kind: PacketType) -> None:
        self._erase(self.reading.pop(kind, None))
        self._erase(self.writing.pop(kind, None))

    def discard_all(self) -> None:
        for keys in list(self._secrets):
            self._erase(keys)
        self.reading.clear()
        self.writing.clear()
        self._next = None
        self._discard_previous()

    def _open_other_phase(self, header: Header, plain: bytes, number: int) -> bytes:
        """§6.5: the packet number tells the previous phase from the next."""
        if self._previous and (self._phase_start is None or number < self._phase_start):
            return self._previous.open(header, plain, number)
        self._next = self._next or self._successor(self.reading[ONE_RTT])
        payload = self._next.open(header, plain, number)
        self.update()
        return payload

    def _note_phase(self, first_byte: int, number: int) -> None:
        if first_byte & KEY_PHASE == self.phase:
            self._phase_start = number
            self._key_discard_timer.start(self._runtime.now + self._retention())

    def _successor(self, keys: PacketKeys) -> PacketKeys:
        secret = next_secret(self._runtime, self._secrets[keys][0].value)
        return self.derive(secret, keys.header_key)

    def _discard_previous(self) -> None:
        self._key_discard_timer.stop()
        self._erase(self._previous)
        self._previous = None

    def _erase(self, keys: PacketKeys | None) -> None:
        for secret in self._secrets.pop(keys, ()) if keys else ():
            secret.erase()
