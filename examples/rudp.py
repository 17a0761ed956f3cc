"""A reliable stream over UDP, with no handshake and no encryption.

Each packet has a number, and an empty one ends the stream. An acknowledgment names one packet, and
the first that is still missing. What to send again, and when, is left to the `Recovery` that TCP
uses, so the protocol obeys `--cc`. Its server enters nothing in `host.memory` or
`host.connections`, so it has no cost in memory and none of the operator's defences.
"""

from struct import Struct

from experiments.kit import SECOND, Backpressure, BadPacket, Contender, Recovery, SendQueue, Sent

HEADER = Struct("!?II")  # whether it acknowledges; a packet's number; the first that is missing
PORT = 7100
IDLE = 120 * SECOND  # an ended connection stays as long, to answer late copies


class Packet(Sent):
    def __init__(self, data, callbacks):
        super().__init__(HEADER.size + len(data))
        self.data, self.callbacks = data, callbacks


class Connection:
    def __init__(self, port, peer, application):
        self.port, self.host, self.peer, self.application = port, port.host, peer, application
        self.size = self.host.udp.max_payload
        self.recovery = Recovery(
            self.host, self, port.policy, self.size, selective=True, handshake=True
        )
        self.unsent, self.backpressure, self.unacked = SendQueue(), Backpressure(), {}
        self.arrived, self.expected = {}, 0
        self.closing = self.sent_eof = self.got_eof = self.ended = False
        self.idle = self.host.timer(self.expire)
        self.idle.start(self.host.now + IDLE)

    # What the application calls

    def write(self, data, on_send=None):
        self.unsent.push(data, on_send)
        self.flush()

    def close(self):
        self.closing = True
        self.flush()

    def abort(self, error):
        if not self.ended:
            self.ended = True
            self.recovery.stop()
            self.application.connection_lost(error)

    # What Recovery calls

    @property
    def has_more(self):
        return not self.sent_eof and (self.closing or self.unsent.size > 0)

    def next_packet(self):
        if not self.has_more:
            return None
        self.sent_eof = not self.unsent.size
        return Packet(*self.unsent.take(self.size - HEADER.size))

    def transmit(self, packet):
        self.unacked[packet.number] = packet
        self.send(False, packet.number, packet.data)
        while packet.callbacks:
            packet.callbacks.pop(0)()
        self.backpressure.update(self.unsent.size, self.application)

    def give_up(self):
        self.abort(TimeoutError("the peer stopped answering"))

    # The network's side

    def receive(self, is_ack, number, missing, data):
        self.idle.start(self.host.now + IDLE)
        if not (self.ended or is_ack or number < self.expected):
            self.arrived[number] = data
        ready = []
        while self.expected in self.arrived:
            ready.append(self.arrived.pop(self.expected))
            self.expected += 1
        if not is_ack and (number < self.expected or number in self.arrived):
            self.send(True, number)
        acked = [n for n in self.unacked if n < missing or (is_ack and n == number)]
        if acked and not self.ended:
            self.recovery.on_ack([self.unacked.pop(n) for n in acked])
        for data in ready:
            if not (self.ended or self.got_eof):
                self.got_eof = not data
                self.application.data_received(data) if data else self.application.eof_received()
        self.flush()
        if self.got_eof and self.sent_eof and not self.unacked:
            self.abort(None)

    def send(self, is_ack, number, data=b""):
        self.port.socket.sendto(HEADER.pack(is_ack, number, self.expected) + data, self.peer)

    def flush(self):
        if not self.ended:
            self.recovery.send()
            self.backpressure.update(self.unsent.size, self.application)

    def expire(self):
        self.give_up()
        self.port.forget(self.peer)


class Port:
    def __init__(self, host, policy, number=None, accept=None):
        self.host, self.policy, self.accept, self.connections = host, policy, accept, {}
        self.socket = host.udp.bind(self, number)

    def open(self, peer, application):
        self.connections[peer] = Connection(self, peer, application)
        application.connection_made(self.connections[peer])

    def forget(self, peer):
        del self.connections[peer]
        if not self.accept:
            self.socket.close()

    def datagram_received(self, data, sender):
        if len(data) < HEADER.size:
            raise BadPacket("rudp: truncated")
        is_ack, number, missing = HEADER.unpack_from(data)
        if sender not in self.connections:
            if is_ack or missing or not self.accept:
                raise BadPacket("rudp: no such connection")
            self.open(sender, self.accept())
        self.connections[sender].receive(is_ack, number, missing, data[HEADER.size :])


class Rudp(Contender):
    title = "Reliable UDP"

    def serve(self, host, service):
        self.require(service.needs)
        Port(host, self.policy, PORT, service.accept)

    def connect(self, host, server, application):
        Port(host, self.policy).open((server, PORT), application)
