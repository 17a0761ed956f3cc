"""A QUIC client and server on one path, and a stock aioquic peer for either end."""

from aioquic.quic import events
from aioquic.quic.packet import QuicPacketType

from protocols import quic
from protocols.crypto.certificates import issue
from protocols.ip.wire import Datagram, Packet
from protocols.quic.wire import first_header
from protocols.runtime import SECOND
from tests.support import FAST, Pair, Recorder

NAME, PORT = "server.example", 443


def identity(issuers=1, seed=b"seed"):
    return issue(NAME, quic.Settings().suite.signature, seed, issuers)


def payload(packet):
    return Datagram.decode(Packet.decode(packet).payload).payload


def is_retry(packet):
    return first_header(payload(packet)).packet_type is QuicPacketType.RETRY


class Echo(Recorder):
    def data_received(self, data):
        super().data_received(data)
        self.transport.write(data)


class Bench(Pair):
    def __init__(self, path=FAST, cpu="free", retry=False, issuers=1, **settings):
        super().__init__(path, cpu)
        self.identity, self.settings = identity(issuers), quic.Settings(**settings)
        self.accepted = []
        self.listener = quic.Server(
            self.server.udp, PORT, self.identity, self.accept, self.settings, retry
        )
        self.dialler = quic.Client(self.client.udp, self.identity.root, self.settings)
        self.endpoint = (self.server.address, PORT)

    def accept(self):
        self.accepted.append(Echo())
        return self.accepted[-1]

    def connect(self, greeting=b"hello", name=NAME):
        application = Recorder(greeting)
        self.connection = self.dialler.connect(self.endpoint, name, application)
        return application

    def visit(self):
        application = self.connect()
        self.run(1)
        application.transport.close()
        self.run(5)
        assert (application.data, application.lost, application.error) == (b"hello", True, None)

    def sent(self, up):
        return [packet.data for packet in self.capture.packets if packet.up == up]

    def inject(self, data):
        """From a port of the client's that nothing else uses."""
        self.client.udp.bind(Deaf()).sendto(data, self.endpoint)


class Deaf:
    def datagram_received(self, data, sender):
        pass


class Stock:
    """An unmodified aioquic connection on a simulated socket. `make` is given the first header."""

    def __init__(self, host, make, port=None):
        self.host, self.make, self.core = host, make, None
        self.socket, self.timer = host.udp.bind(self, port), host.timer(self._on_timer)
        self.data = b""

    @property
    def now(self):
        return 1 + self.host.now / SECOND

    def datagram_received(self, data, sender):
        self.core = self.core or self.make(first_header(data))
        self.core.receive_datagram(data, sender, self.now)
        self.flush()

    def _on_timer(self):
        self.core.handle_timer(self.now)
        self.flush()

    def flush(self):
        while event := self.core.next_event():
            if isinstance(event, events.StreamDataReceived):
                self.data += event.data
        for datagram, destination in self.core.datagrams_to_send(self.now):
            self.socket.sendto(datagram, destination)
        if deadline := self.core.get_timer():
            self.timer.start(int((deadline - 1) * SECOND) + 2)
