"""The server: it publishes service records (§5.4), and completes the tunnels of clients (§5.3).

An address gets no more bytes than came from it, until it acknowledges a random sequence number
and so shows that it is not spoofed (§7.6).
"""

from collections.abc import Callable

from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from protocols.codec import BadPacket
from protocols.congestion import Policy
from protocols.crypto.certificates import Identity
from protocols.ip import Endpoint, Udp
from protocols.ip.wire import UDP_HEADER, header_size
from protocols.minimalt.ephemeral import USED_KEY_BYTES, EphemeralKey
from protocols.minimalt.multiplexer import Services
from protocols.minimalt.record import SCHEME, EphemeralCertificate, ServiceRecord
from protocols.minimalt.session import Session
from protocols.minimalt.tunnel import TUNNEL_BYTES, Tunnel
from protocols.minimalt.wire import FIRST_PACKET, OVERHEAD, Body, Function, Packet, Rpc
from protocols.runtime import SECOND

KEY_LIFETIME = 1800 * SECOND


class Server:
    """`publish` gets the service record at once, and again whenever S′ is replaced."""

    def __init__(
        self,
        udp: Udp,
        port: int,
        identity: Identity,
        services: Services,
        publish: Callable[[bytes], None],
        policy: Policy = Policy(),
    ) -> None:
        if identity.scheme.name != SCHEME.name:
            raise ValueError(f"the long-term key must be {SCHEME.name}, not {identity.scheme.name}")
        self.udp, self.services, self.policy = udp, services, policy
        self.socket = udp.bind(self, port)
        self._runtime, self._chain, self._publish = udp.runtime, identity.chain, publish
        self._signing_key = udp.runtime.keys.put("minimalt: long-term key", identity.secret)
        self._tunnels: dict[int, ServerTunnel] = {}
        self._rotation_timer = udp.runtime.timer(self._rotate)
        self._key = self._new_key()

    def datagram_received(self, data: bytes, sender: Endpoint) -> None:
        packet = Packet.decode(data)
        if packet.public_key and len(data) < FIRST_PACKET:
            raise BadPacket("minimalt: short first packet")
        if tunnel := self._tunnels.get(packet.tid):
            if sender != tunnel.client:
                raise BadPacket("minimalt: wrong address")
            body = tunnel.session.open(packet)
        else:
            tunnel, body = self._establish(packet, sender)
        tunnel.receive(body, len(data))

    def _establish(self, packet: Packet, sender: Endpoint) -> tuple["ServerTunnel", Body]:
        tid = packet.tid
        if not packet.public_key:
            raise BadPacket("minimalt: unknown tunnel")
        if not self._runtime.memory.has_room(TUNNEL_BYTES + USED_KEY_BYTES):
            raise BadPacket("minimalt: out of memory")
        session = Session(self._runtime, tid, self._key.tunnel_key(packet.public_key), client=False)
        try:
            body = session.open(packet)
        except BadPacket:
            session.erase()
            raise
        self._key.remember(packet.public_key)
        tunnel = ServerTunnel(self, session, sender, lambda: self._tunnels.pop(tid))
        self._tunnels[tid] = tunnel
        return tunnel, body

    def _rotate(self) -> None:
        self._key.erase()
        self._key = self._new_key()

    def _new_key(self) -> EphemeralKey:
        runtime, secret, now = self._runtime, self._signing_key.value, self._runtime.now
        key = EphemeralKey(runtime)
        long_term_key = SCHEME.public_key(secret).public_bytes(Encoding.Raw, PublicFormat.Raw)
        endpoint = (self.udp.ip.address, self.socket.port)
        certificate = EphemeralCertificate(
            endpoint, FIRST_PACKET, long_term_key, key.public, now, now + KEY_LIFETIME
        )
        self._rotation_timer.start(certificate.expiry)
        self._publish(ServiceRecord.sign(runtime, self._chain, secret, certificate).encode())
        return key


class ServerTunnel(Tunnel):
    idle_limit = 600 * SECOND  # twice the client's, so that it reuses no tunnel that is gone

    def __init__(
        self, server: Server, session: Session, client: Endpoint, on_end: Callable[[], object]
    ) -> None:
        first_sequence = int.from_bytes(server.udp.runtime.random(4))
        super().__init__(
            server.udp, session, server.policy, server.services, first_sequence, on_end
        )
        self.client, self._socket = client, server.socket
        self._headers = header_size(client[0]) + UDP_HEADER
        self._allowance = 0  # IP bytes received, less those sent
        self._multiplexer.control.append(Rpc(Function.START))

    @property
    def _proved(self) -> bool:
        return self._flight.oldest > 0

    def receive(self, body: Body, size: int) -> None:
        self._allowance += self._headers + size
        if self._inbox.expected is None:
            self._inbox.expected = body.sequence
        elif body.leads_with(Function.NEXT_TID) and not self._proved:
            # The client lacks our first packet. What it has just paid goes on that alone.
            first = self._flight.outstanding[0]
            first.resent = True
            self.runtime.counters["retransmissions"] += 1
            self._postpone_idle()
            self.transmit(first)
            return
        self._receive(body)

    def _room(self) -> int:
        if self._proved:
            return self._full_room
        return min(self._full_room, self._allowance - self._headers - OVERHEAD)

    def _output(self, body: Body) -> None:
        if not self._proved:
            size = self._headers + OVERHEAD + sum(rpc.size for rpc in body.rpcs)
            if size > self._allowance:
                self.runtime.counters["minimalt: withheld from an unproved address"] += 1
                return
            self._allowance -= size
        self._socket.sendto(self.session.seal(body), self.client)
