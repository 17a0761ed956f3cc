"""TurboTLS's two proxies (§5.1), with what a real network and Python's own pace ask of them.

The client's proxy waits for the UDP flight 1.25 times as long as the last answer took, or 500 ms at
first, and then for `--wait`.
"""

import socket
from collections.abc import Callable
from functools import partial

from experiments.live.addresses import announce, bound, bound_pair
from experiments.live.runtime import LiveRuntime
from experiments.live.tcp import LiveTcp
from experiments.live.udp import ClientUdp, ServerUdp
from protocols.ip import Endpoint
from protocols.runtime import MS
from protocols.splice import Splice
from protocols.turbotls import ClientOptions, ClientProxy, Limits, ServerProxy, Wait
from protocols.turbotls.responder import FLIGHT_ROOM, LIFETIME

AMPLIFICATION_LIMIT = 3
JOINED = "turbotls: handshakes by UDP"
_QUIET = 2 * MS  # OpenSSL sends a long chain before it signs, which takes RSA-2048 about 1 ms
_FIRST_GUESS = 400 * MS
"""Of the time that an answer takes, before there has been one."""


def server_proxy(local: Endpoint, remote: Endpoint, runtime: LiveRuntime) -> None:
    listener, port = bound_pair(local)
    tcp = LiveTcp(runtime)
    udp = ServerUdp(runtime, port)
    # It keeps a handshake longer than its clients count on, as a real process may be held up.
    limits = Limits(lifetime=2 * LIFETIME, amplification=AMPLIFICATION_LIMIT)
    proxy = ServerProxy(udp, udp.port, partial(tcp.connect, remote), limits, _QUIET)
    tcp.listen(listener, proxy.accept)
    announce(listener)


def client_proxy(local: Endpoint, remote: Endpoint, wait: int, runtime: LiveRuntime) -> None:
    listener = bound(local, socket.SOCK_STREAM)
    server = _Server(runtime, remote, wait)
    server.tcp.listen(listener, partial(_Connection, server))
    announce(listener)


class _Server:
    """What the client's proxy has learnt of the far one."""

    def __init__(self, runtime: LiveRuntime, remote: Endpoint, wait: int) -> None:
        self.runtime = runtime
        self.remote = remote
        self.tcp = LiveTcp(runtime)
        self.udp = ClientUdp(runtime, remote)
        self.wait = wait
        self.answers_in = _FIRST_GUESS
        """The last time from a hello to its answer. The SYN-ACK alone is no guide to it, since the
        relay, like any TCP proxy on the way, answers a SYN at once."""


class _Connection(ClientProxy):
    def __init__(self, server: _Server) -> None:
        options = ClientOptions(
            FLIGHT_ROOM,
            amplification=AMPLIFICATION_LIMIT,
            wait=Wait(server.wait, not_before=server.answers_in * 5 // 4 + server.wait),
            on_fallback=self._on_fallback,
        )
        super().__init__(server.tcp, server.udp, server.remote, options)
        self._server = server
        self._asked_at = 0
        self._fell_back = False

    def facing(self) -> Splice:
        """It is made as the hello leaves."""
        self._asked_at = self._server.runtime.now
        half = _Answers(self._on_answer)
        half.other = self.transport
        return half

    def _on_fallback(self, reason: str) -> None:
        self._asked_at = self._server.runtime.now
        self._fell_back = True
        self._server.runtime.warn(f"turbotls: fell back to TCP: {reason}")

    def _on_answer(self) -> None:
        runtime = self._server.runtime
        self._server.answers_in = min(runtime.now - self._asked_at, LIFETIME)
        if not self._fell_back:
            runtime.counters[JOINED] += 1


class _Answers(Splice):
    def __init__(self, on_first: Callable[[], None]) -> None:
        self._on_first: Callable[[], None] | None = on_first

    def data_received(self, data: bytes) -> None:
        if self._on_first:
            self._on_first()
            self._on_first = None
        super().data_received(data)
