"""The datagram interface on what an unchanged host offers (§3.2): TCP with lengths, and UDP.

On TCP a datagram follows its big-endian length (2 bytes). A length of zero, or a stream that ends
inside a datagram, ends the connection. On UDP, empty datagrams and other senders' are dropped.
"""

from protocols.codec import BadPacket, vector
from protocols.ip import Endpoint, Udp
from protocols.minion.datagrams import DatagramProtocol, TcpFraming, check_size
from protocols.runtime import Runtime
from protocols.streams import OnSend

_PREFIX = 2


class LengthPrefixed(TcpFraming):
    """The usual framing (§5.1). Only its predecessor says where a datagram starts: all wait."""

    max_size = (1 << 8 * _PREFIX) - 1

    def __init__(self, runtime: Runtime, application: DatagramProtocol) -> None:
        super().__init__(runtime, application)
        self._unread = bytearray()

    @property
    def segment_room(self) -> int:
        return self.transport.segment_size - _PREFIX

    def segment_received(self, offset: int, data: bytes, in_order: bool) -> None:
        if not in_order:
            return
        self._unread += data
        while not self.lost and (datagram := self._take()):
            self.application.datagram_received(datagram)
        if not self.lost:
            self._runtime.memory.enter(self, len(self._unread))

    def eof_received(self) -> None:
        if self._unread:
            self._fail("length-prefixed: the stream ended inside a datagram")
        else:
            super().eof_received()

    def _write(self, datagram: bytes, on_send: OnSend, priority: int) -> None:
        self.transport.write(vector(_PREFIX, datagram), on_send, priority)

    def _take(self) -> bytes:
        """The next datagram, or nothing until it is whole."""
        end = _PREFIX + int.from_bytes(self._unread[:_PREFIX])
        if len(self._unread) < end:
            return b""
        datagram = bytes(self._unread[_PREFIX:end])
        del self._unread[:end]
        if not datagram:
            self._fail("length-prefixed: empty datagram")
        return datagram


class UdpShim:
    """A UDP port that talks to one peer. Unlike the other carriers, it may lose a datagram.

    Nothing waits, so priorities change nothing. The peer is not told of `close` or `abort`.
    """

    def __init__(self, udp: Udp, port: int, peer: Endpoint, application: DatagramProtocol) -> None:
        self.max_size = self.segment_room = udp.max_payload
        self._peer = peer
        self._application = application
        self._socket = udp.bind(self, port)
        self._open = True
        application.connection_made(self)

    def datagram_received(self, data: bytes, sender: Endpoint) -> None:
        if sender != self._peer:
            raise BadPacket("udp shim: not our peer")
        if not data:
            raise BadPacket("udp shim: empty datagram")
        self._application.datagram_received(data)

    def send(self, data: bytes, on_send: OnSend = None, priority: int = 0) -> None:
        check_size(data, self.max_size)
        if self._open:
            self._socket.sendto(data, self._peer)
            if on_send:
                on_send()

    def close(self) -> None:
        self.abort(None)

    def abort(self, error: Exception | None) -> None:
        if self._open:
            self._open = False
            self._socket.close()
            self._application.connection_lost(error)
