"""The transparent proxies of §5.1, which give TurboTLS to programs that know only TLS on TCP.

    TLS client -- local TCP -- ClientProxy == TurboTLS == ServerProxy -- local TCP -- TLS server

Neither holds a key, and each end reads exactly the bytes that the other wrote.

A refusal resets the local connection, since a proxy cannot make TLS start again.
"""

from functools import partial
from weakref import WeakValueDictionary

from protocols.ip import Datagrams, Endpoint
from protocols.runtime import US
from protocols.splice import Dial, Onward, Splice
from protocols.streams import StreamProtocol
from protocols.tls.records import record_end
from protocols.turbotls import wire
from protocols.turbotls.client import Carrier
from protocols.turbotls.handshake import Handshake
from protocols.turbotls.race import ClientOptions, Connector
from protocols.turbotls.responder import Limits, Responder
from protocols.turbotls.server import Sorter

QUIET = 100 * US
"""A flight's end is encrypted, so the proxy takes so long a pause for it."""
_TO_RANDOM = 43  # the bytes of a ClientHello's record, up to the end of its random


class ClientProxy(Splice):
    """The protocol of one connection from a TLS client.

    Only the first record goes by UDP. Early data waits for TCP, since a proxy cannot see whether
    the server took it, and so could not keep it from running twice.
    """

    def __init__(
        self, tcp: Connector, udp: Datagrams, server: Endpoint, options: ClientOptions
    ) -> None:
        self._carrier = partial(Carrier, tcp, udp, server, options=options)
        self._start: bytes | None = b""  # None once the hello has left

    def data_received(self, data: bytes) -> None:
        if self._start is None:
            super().data_received(data)
            return
        start = self._start = self._start + data
        end = min(record_end(start), wire.MAX_HELLO)
        if len(start) >= end:
            self._start = None
            carrier = self.other = self._carrier(self.facing())
            carrier.write(start[:end])
            carrier.start()
            carrier.write(start[end:])

    def eof_received(self) -> None:
        (self.other if self._start is None else self.transport).close()

    def handshake_pending(self) -> bool:
        return self._start is not None


class ServerProxy(Responder):
    """It cannot see the TLS server's work, so `limits.cores` bounds only its own."""

    def __init__(
        self, udp: Datagrams, port: int, dial: Dial, limits: Limits = Limits(), quiet: int = QUIET
    ) -> None:
        super().__init__(udp, port, limits)
        self._onward = partial(Onward, dial)
        self._quiet = quiet
        self._answered: WeakValueDictionary[bytes, Handshake] = WeakValueDictionary()

    def accept(self) -> StreamProtocol:
        return Sorter(self, self._onward)

    def repeated_in(self, start: bytes) -> bytes | None:
        """Or a TLS server that takes one connection at a time would wait for the flush."""
        handshake = self._answered.get(start[:_TO_RANDOM])
        if handshake and handshake.alive and start.startswith(handshake.hello.buffer):
            return handshake.id
        return None

    def _answer(self, handshake: Handshake) -> None:
        def reply() -> None:
            handshake.on_write = None  # whatever comes later follows on TCP
            handshake.reply()

        timer = self.runtime.timer(reply)
        handshake.on_write = lambda _: timer.start(self.runtime.now + self._quiet)
        self._answered[bytes(handshake.hello.buffer[:_TO_RANDOM])] = handshake
        handshake.start(self._onward())
