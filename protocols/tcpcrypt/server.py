"""The server. It has no long-lived key, and its one public-key operation is an RSA encryption."""

from protocols.codec import BadPacket
from protocols.crypto import rsa
from protocols.tcp.connection import CONNECTION_BYTES
from protocols.tcp.wire import ACK, SYN, Segment
from protocols.tcpcrypt import schedule, wire
from protocols.tcpcrypt.session import SESSION_BYTES, Phase, Session


class Server(Session):
    role = schedule.Role.SERVER
    offer = wire.Suboption(wire.PKCONF, wire.RSA_2048)
    init_flag = wire.Suboption(wire.INIT2)

    def _on_syn(self, syn: Segment) -> bool:
        return wire.HELLO in wire.suboptions(syn)

    def _screen(self, segment: Segment, offset: int, acked: int) -> None:
        if segment.flags & (SYN | ACK) == SYN:
            return  # TCP answers with another SYN-ACK
        super()._screen(segment, offset, acked)
        room = self._runtime.memory.has_room(CONNECTION_BYTES + SESSION_BYTES)
        if not room and wire.INIT1 in wire.suboptions(segment):
            raise BadPacket("tcpcrypt: no memory for a session")

    def _on_first_segment(self, segment: Segment) -> None:
        if not self._offers:
            return  # the client has seen no PKCONF
        flagged, keying = wire.INIT1 in wire.suboptions(segment), self._phase is Phase.KEYING
        if flagged and keying:
            self._on_init1(segment)
        elif flagged or wire.begins_like_init1(segment.payload, rsa.SIZE):
            raise BadPacket("tcpcrypt: INIT1 as plain data")
        elif keying:
            self._fall_back()  # PKCONF did not reach the client, or did not suit it

    def _on_init1(self, segment: Segment) -> None:
        runtime, init1 = self._runtime, wire.Init1.decode(segment.payload)
        if init1.key_spec != wire.RSA_2048 or len(init1.key) != rsa.SIZE:
            raise BadPacket("tcpcrypt: a key that was not offered")
        if not wire.allows_symmetric(init1.symmetric_specs):
            raise BadPacket("tcpcrypt: no shared cipher")
        nonce = runtime.random(wire.NONCE_SIZE)
        init2 = wire.Init2(wire.SYMMETRIC, rsa.encrypt(runtime, init1.key, nonce))
        secret = schedule.session_secret(runtime, nonce, self.offer.body, init1, init2)
        self._start_encrypting(secret, segment)
        self._send_init(init2.encode())
