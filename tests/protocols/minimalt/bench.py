"""A server on a small network, with a real client and one that sends what a test says."""

from protocols import minimalt
from protocols.crypto.certificates import issue
from protocols.ip.wire import Datagram, Packet
from protocols.minimalt import wire
from protocols.minimalt.keys import CURVE, box_key
from protocols.minimalt.record import SCHEME, ServiceRecord
from protocols.minimalt.session import Session
from protocols.minimalt.wire import Body, Function, Rpc
from tests.support import FAST, Pair, Recorder

NAME, PORT = "server.example", 4434
IDENTITY = issue(NAME, SCHEME, b"seed")


class Bench(Pair):
    def __init__(self, path=FAST, greeting=b"pong", seed=0):
        super().__init__(path, seed=seed)
        self.greeting, self.accepted, self.records = greeting, [], []
        self.endpoint = (self.server.address, PORT)
        minimalt.Server(self.server.udp, PORT, IDENTITY, {b"t": self.accept}, self.records.append)
        self.tunnels = minimalt.Client(self.client.udp, IDENTITY.root)
        self.tunnels.learn(NAME, self.records[0])

    def accept(self):
        self.accepted.append(Recorder(self.greeting))
        return self.accepted[-1]

    def connect(self, greeting=b"ping", service=b"t", application=None):
        application = application or Recorder(greeting)
        self.tunnels.connect(NAME, service, application)
        return application

    def datagrams(self, up):
        packets = [Packet.decode(p.data) for p in self.capture.packets if p.up == up]
        return [Datagram.decode(packet.payload).payload for packet in packets]


class Scripted:
    """A client that holds good keys, and resends and acknowledges nothing by itself."""

    def __init__(self, bench):
        self.bench, self.bodies = bench, []
        self.socket = bench.client.udp.bind(self)
        server = ServiceRecord.decode(bench.records[-1]).ephemeral
        secret, self.public_key = CURVE.offer(bench.client)
        key = box_key(bench.client, secret, server.ephemeral_key)
        self.session = Session(bench.client, self.socket.port, key, client=True)

    def datagram_received(self, data, sender):
        self.bodies.append(self.session.open(wire.Packet.decode(data)))

    def first(self, size=1024):
        next_tid = Rpc(Function.NEXT_TID, (bytes(8), self.public_key))
        body = Body(0, 0, (next_tid, Rpc.about(1, Function.CREATE, b"t"), data(b"ping")))
        return self.session.seal(body, self.public_key, size)

    def later(self, sequence, *rpcs, acknowledgment=0):
        return self.session.seal(Body(sequence, acknowledgment, rpcs))

    def send(self, *datagrams):
        for datagram in datagrams:
            self.socket.sendto(datagram, self.bench.endpoint)
        self.bench.run(0.11)


def data(payload, connection=1):
    return Rpc(Function.DATA, (payload,), connection)


def labels(host):
    return sorted(label for label, _ in host.keys.seize())
