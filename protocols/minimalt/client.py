"""The client: it opens a tunnel from a service record (§5.3), and reuses it while it lives."""

from collections.abc import Callable

from protocols.codec import BadPacket
from protocols.congestion import Policy
from protocols.ip import Endpoint, Udp
from protocols.minimalt import wire
from protocols.minimalt.keys import CURVE, box_key
from protocols.minimalt.multiplexer import MAX_SERVICE_NAME
from protocols.minimalt.record import EphemeralCertificate, ServiceRecord
from protocols.minimalt.session import Session
from protocols.minimalt.tunnel import Tunnel
from protocols.minimalt.wire import Body, Function, Packet, Rpc
from protocols.runtime import SECOND, Machine
from protocols.streams import StreamProtocol


class Client:
    """One host's tunnels. `root` is the X.509 certificate that it trusts."""

    def __init__(self, udp: Udp, root: bytes, policy: Policy = Policy()) -> None:
        self._udp, self._root, self._policy = udp, root, policy
        self._servers: dict[str, EphemeralCertificate] = {}
        self._tunnels: dict[str, ClientTunnel] = {}

    def learn(self, name: str, encoded: bytes) -> None:
        """Keep this as `name`'s service record, or raise `BadPacket`."""
        record = ServiceRecord.decode(encoded)
        if len(record.ephemeral.endpoint[0]) != len(self._udp.ip.address):
            raise BadPacket("minimalt record: wrong address family")
        if record.ephemeral.first_packet > self._udp.max_payload:
            raise BadPacket("minimalt record: first packet exceeds the MTU")
        record.verify(self._udp.runtime, self._root, name)
        self._servers[name] = record.ephemeral

    def connect(self, name: str, service: bytes, application: StreamProtocol) -> None:
        """What the application writes in `connection_made` leaves with the create RPC."""
        if len(service) > MAX_SERVICE_NAME:
            raise ValueError(f"a service's name has at most {MAX_SERVICE_NAME} bytes")
        try:
            tunnel = self._tunnels.get(name) or self._establish(name)
        except (BadPacket, ConnectionError) as error:
            application.connection_lost(error)
        else:
            tunnel.create(service, application)

    def _establish(self, name: str) -> "ClientTunnel":
        server = self._servers.get(name)
        if server is None:
            raise ConnectionError(f"there is no service record for {name}")
        if self._udp.runtime.now >= server.expiry:
            raise ConnectionError(f"the service record of {name} has expired")
        tunnel = ClientTunnel(self._udp, server, self._policy, lambda: self._tunnels.pop(name))
        self._tunnels[name] = tunnel
        return tunnel


class ClientTunnel(Tunnel):
    idle_limit = 300 * SECOND

    def __init__(
        self, udp: Udp, server: EphemeralCertificate, policy: Policy, on_end: Callable[[], object]
    ) -> None:
        runtime = udp.runtime
        secret, self._public_key = CURVE.offer(runtime)  # §5.3: the secret is never stored
        key = box_key(runtime, secret, server.ephemeral_key)
        self._server, self._socket = server, udp.bind(self)
        session = Session(runtime, _new_tid(runtime), key, client=True)
        super().__init__(udp, session, policy, {}, 0, on_end)
        next_tid = _new_tid(runtime).to_bytes(wire.TID_SIZE)
        self._multiplexer.control.append(Rpc(Function.NEXT_TID, (next_tid, self._public_key)))

    def create(self, service: bytes, application: StreamProtocol) -> None:
        corked, self._corked = self._corked, True
        self._multiplexer.create(service, application)
        self._corked = corked
        self._flush()

    def datagram_received(self, data: bytes, sender: Endpoint) -> None:
        packet = Packet.decode(data)
        if packet.tid != self.session.tid:
            raise BadPacket("minimalt: unknown tunnel")
        body = self.session.open(packet)
        if self._inbox.expected is None and body.leads_with(Function.START):
            self._inbox.expected = body.sequence
            # The server may be unable to send until our acknowledgment arrives. This makes it
            # part of a packet that is resent.
            self._multiplexer.control.append(Rpc(Function.OK))
        self._receive(body)

    def _room(self) -> int:
        if self._flight.next_number:
            return self._full_room
        # §5.7: the same RPCs must fit in a packet of this size that also solves a puzzle.
        return self._server.first_packet - wire.OVERHEAD - wire.KEY_SIZE - wire.PUZZLE_SIZE

    def _output(self, body: Body) -> None:
        if body.leads_with(Function.NEXT_TID):
            datagram = self.session.seal(body, self._public_key, self._server.first_packet)
        else:
            datagram = self.session.seal(body)
        self._socket.sendto(datagram, self._server.endpoint)

    def _end(self, error: Exception) -> None:
        self._socket.close()
        super()._end(error)


def _new_tid(machine: Machine) -> int:
    return int.from_bytes(machine.random(wire.TID_SIZE)) & wire.TID_MASK
