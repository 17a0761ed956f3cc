"""The least that the transfer of `benchmarks.bulk` can cost: its packets, with no TCP.

Numbered datagrams of the same sizes leave when the shared recovery and CUBIC say, and the receiver
names them in pairs, or at once after a gap. Nothing has a stream, a window, an option or a state.
"""

import time
from struct import Struct

from protocols.congestion import Policy, Recovery, Sent
from protocols.ip import Endpoint
from sim import Host, Network

_MSS = 1448
_PORT = 7
_NUMBER = Struct("!I")
_PADDING = bytes(range(1, 245)) * 6 + bytes(4)  # to a packet of 1,500 bytes


class Receiver:
    def __init__(self, host: Host) -> None:
        self._socket = host.udp.bind(self, _PORT)
        self._next = 0
        self._unnamed = b""

    def datagram_received(self, data: bytes, sender: Endpoint) -> None:
        (number,) = _NUMBER.unpack_from(data)
        self._unnamed += data[: _NUMBER.size]
        if number != self._next or number % 2:
            self._socket.sendto(self._unnamed, sender)
            self._unnamed = b""
        self._next = number + 1


class Sender:
    has_more = False  # nothing traces it

    def __init__(self, host: Host, receiver: Endpoint, count: int) -> None:
        self._socket = host.udp.bind(self)
        self._receiver = receiver
        self._count = count
        self._unsent = (Sent(_MSS) for _ in range(count))
        self._unacknowledged: dict[int, Sent] = {}
        self.recovery = Recovery(host, self, Policy(), _MSS, selective=True)
        self.done = host.clock.event()

    def next_packet(self) -> Sent | None:
        return next(self._unsent, None)

    def transmit(self, packet: Sent) -> None:
        self._unacknowledged[packet.number] = packet
        self._socket.sendto(_NUMBER.pack(packet.number) + _PADDING, self._receiver)

    def give_up(self) -> None:
        raise TimeoutError

    def datagram_received(self, data: bytes, sender: Endpoint) -> None:
        named = (self._unacknowledged.pop(n, None) for (n,) in _NUMBER.iter_unpack(data))
        if arrived := list(filter(None, named)):
            self.recovery.on_ack(arrived)
            self.recovery.send()
            if self.recovery.flight.oldest == self._count:
                self.done.succeed()


def transfer(network: Network, size: int) -> float:
    server = network.add_server()
    client = network.add_client()
    Receiver(client)
    sender = Sender(server, (client.address, _PORT), -(-size // _MSS))
    start = time.process_time()
    server.run(sender.recovery.send)
    network.clock.run(sender.done)
    return time.process_time() - start
