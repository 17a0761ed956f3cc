"""One interface's IP layer. No packet, however bad, raises out of `receive`."""

from collections.abc import Callable

from protocols.codec import BadPacket
from protocols.ip.wire import Address, Intact, decode_packet, encode_packet, header_size
from protocols.runtime import Runtime

_EPHEMERAL_PORTS = range(49152, 65536)  # RFC 6335


class Ip:
    def __init__(
        self, runtime: Runtime, address: Address, mtu: int, output: Callable[[bytes], None]
    ) -> None:
        self.runtime = runtime
        self.address = address
        self.max_payload = mtu - header_size(address)
        self.handlers: dict[int, Callable[[Address, bytes], None]] = {}
        self._output = output

    def send(self, destination: Address, protocol: int, payload: bytes) -> None:
        """The payload's checksum field is zero."""
        self.send_raw(Intact(encode_packet(self.address, destination, protocol, payload)))

    def send_raw(self, packet: bytes) -> None:
        self.runtime.charge("packet.send", len(packet))
        self._output(packet)

    def receive(self, data: bytes) -> None:
        self.runtime.charge("packet.receive", len(data))
        try:
            source, destination, protocol, payload = decode_packet(data)
            if destination != self.address:
                raise BadPacket("ip: not our address")
            self.handlers[protocol](source, payload)
        except BadPacket as reason:
            self.runtime.counters[str(reason)] += 1
            if self.runtime.log:
                self.runtime.log("discarded", detail=str(reason))

    def free_port(self, taken: Callable[[int], bool]) -> int:
        """An ephemeral port: the first free one from a random start (RFC 6056 §3.3.1)."""
        start = int.from_bytes(self.runtime.random(2))
        for step in range(len(_EPHEMERAL_PORTS)):
            port = _EPHEMERAL_PORTS[(start + step) % len(_EPHEMERAL_PORTS)]
            if not taken(port):
                return port
        raise OSError("every ephemeral port is in use")
