"""The client. It holds the RSA key, which is how the slides "push expensive operations" to it."""

from collections.abc import Callable

from protocols.codec import BadPacket
from protocols.crypto import rsa
from protocols.runtime import Secret
from protocols.tcp.wire import ACK, Segment
from protocols.tcpcrypt import schedule, wire
from protocols.tcpcrypt.session import Phase, Session


class Client(Session):
    """`key` is from `rsa.generate`. It can serve many connections, and its owner erases it."""

    role = schedule.Role.CLIENT
    offer = wire.Suboption(wire.HELLO)
    init_flag = wire.Suboption(wire.INIT1)

    def __init__(self, key: Secret, on_fallback: Callable[[], None] = lambda: None) -> None:
        super().__init__(on_fallback)
        self._key = key
        self._key_specs = b""

    def _on_syn(self, syn: Segment) -> bool:
        self._key_specs = wire.suboptions(syn).get(wire.PKCONF, b"")
        if not (syn.flags & ACK and wire.allows_rsa_2048(self._key_specs)):
            return False
        if self.connection.sender.queue.size:
            raise RuntimeError("with tcpcrypt, write to the transport that connection_made gives")
        nonce, public = self._runtime.random(wire.NONCE_SIZE), rsa.public_key(self._key.value)
        self._send_init(wire.Init1(wire.SYMMETRIC_OFFER, nonce, wire.RSA_2048, public).encode())
        return True

    def _screen(self, segment: Segment, offset: int, acked: int) -> None:
        super()._screen(segment, offset, acked)
        if not segment.payload:
            raise BadPacket("tcpcrypt: no keys yet")

    def _on_first_segment(self, segment: Segment) -> None:
        if self._phase is Phase.PLAIN:
            return
        if wire.INIT2 not in wire.suboptions(segment):
            raise BadPacket("tcpcrypt: expected INIT2")
        init1, init2 = wire.Init1.decode(self._init), wire.Init2.decode(segment.payload)
        if init2.symmetric_spec != wire.SYMMETRIC:
            raise BadPacket("tcpcrypt: a cipher that was not offered")
        nonce = rsa.decrypt(self._runtime, self._key.value, init2.ciphertext)
        if len(nonce) != wire.NONCE_SIZE:
            raise BadPacket("tcpcrypt: bad INIT2")
        secret = schedule.session_secret(self._runtime, nonce, self._key_specs, init1, init2)
        self._start_encrypting(secret, segment)
