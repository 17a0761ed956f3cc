"""One byte stream as numbered datagrams, so that a stream's application can run on Minion.

This is not in the paper. One stream of msTCP would do, but with its 16-byte headers a 14,000-byte
response on uTLS and IPv6 overflows the first window, and takes a round trip more than on TLS.
"""

from protocols.codec import split
from protocols.minion.sequencing import Sequencer
from protocols.streams import OnSend, StreamProtocol

HEADER = 4


class OrderedStream(Sequencer[StreamProtocol]):
    """The `Transport` of `application`."""

    _numbered = 0

    def datagram_received(self, data: bytes) -> None:
        if len(data) <= HEADER:
            self._fail("minion: bad stream datagram")
        elif ready := self._arrange(0, int.from_bytes(data[:HEADER]), data):
            self._application.data_received(b"".join(datagram[HEADER:] for datagram in ready))

    def write(self, data: bytes, on_send: OnSend = None) -> None:
        for piece in split(data, self.transport.segment_room - HEADER):
            self._outgoing.append((self._numbered.to_bytes(HEADER) + piece, on_send, 0))
            self._numbered += 1
            on_send = None
        self._flush()
