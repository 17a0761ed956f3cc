"""A host's TCP: it opens connections and ports, and finds the one that a segment is for."""

from collections.abc import Callable

from protocols.codec import BadPacket
from protocols.ip import Address, Endpoint, Ip
from protocols.ip.wire import TCP
from protocols.streams import StreamProtocol
from protocols.tcp.channel import Channel, refuse
from protocols.tcp.connection import Connection
from protocols.tcp.listener import Limits, Listener
from protocols.tcp.settings import Settings
from protocols.tcp.states import ESTABLISHED, State
from protocols.tcp.wire import ACK, RST, SYN, Segment, unwrap


class Tcp:
    def __init__(self, ip: Ip) -> None:
        self.ip = ip
        self.runtime = ip.runtime
        self.connections: dict[tuple[int, Address, int], Connection] = {}
        self.listeners: dict[int, Listener] = {}
        ip.handlers[TCP] = self._receive

    def connect(
        self,
        remote: Endpoint,
        application: StreamProtocol,
        settings: Settings = Settings(),
        port: int | None = None,
    ) -> Connection:
        if port is None:
            port = self.ip.free_port(lambda port: (port, *remote) in self.connections)
        elif (port, *remote) in self.connections:
            raise OSError(f"TCP port {port} is in use")
        channel = Channel(self.ip, port, remote, settings)
        if settings.extension:
            channel.extension = settings.extension()
        connection = Connection(channel, application, self.track)
        connection.handshake.connect()
        return connection

    def listen(
        self,
        port: int,
        accept: Callable[[], StreamProtocol],
        settings: Settings = Settings(),
        limits: Limits = Limits(),
    ) -> Listener:
        if port in self.listeners:
            raise OSError(f"TCP port {port} is in use")
        self.listeners[port] = Listener(self, port, accept, settings, limits)
        return self.listeners[port]

    def track(self, connection: Connection) -> None:
        key = (connection.channel.port, *connection.channel.remote)
        if connection.state is State.CLOSED:
            del self.connections[key]
        else:
            self.connections[key] = connection

    def _receive(self, source: Address, data: bytes) -> None:
        segment = Segment.decode(data)
        port = segment.destination_port
        connection = self.connections.get((port, source, segment.source_port))
        if connection and connection.state is ESTABLISHED:
            connection.receive(segment)
            return
        flags = segment.flags & (SYN | RST | ACK)
        if connection and flags == SYN and _reopens(connection, segment):
            connection.finish(None)
            connection = None
        listener = self.listeners.get(port)
        if connection:
            if listener and connection in listener.half_open and flags == ACK:
                listener.check_room((source, segment.source_port), segment)
            connection.receive(segment)
        elif listener:
            listener.receive((source, segment.source_port), segment)
        else:
            refuse(self.ip, (source, segment.source_port), segment)
            raise BadPacket("tcp: closed port")


def _reopens(connection: Connection, syn: Segment) -> bool:
    """RFC 9293 §3.6.1: a SYN beyond all that went before may take over from TIME-WAIT."""
    received = connection.receiver.rcv_nxt
    beyond = unwrap(syn.seq - connection.channel.irs, received) >= received
    return connection.state is State.TIME_WAIT and beyond
