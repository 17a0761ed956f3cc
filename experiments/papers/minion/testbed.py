"""Two hosts and a path, and the numbered messages that Figures 2 and 7 to 9 send between them.

The paper gives these figures no link rate, queue or direction of loss. Ours are 100 Mbit/s, or
§8.2's 3 where the link should limit the sender; the presets' rule for queues; and loss in the
direction of the data.
"""

from collections.abc import Callable

from experiments.contenders import Options
from experiments.contenders.tls import Tls13
from experiments.harness.style import colour
from experiments.papers.minion.frames import FixedFrames, TlsRecords
from experiments.workloads.request import Service
from netmodels.loss import RandomLoss
from netmodels.path import Path
from netmodels.presets import duplex
from protocols.congestion import Policy
from protocols.minion import DatagramProtocol, DatagramTransport, Ucobs, Utls, unordered
from protocols.runtime import MS, SECOND, Runtime
from protocols.streams import StreamProtocol
from protocols.tcp import Settings
from protocols.tls import TlsStream
from sim import Host, Network, Profile, Seeds

MSS = 1448
BROADBAND = 3_000_000
TCP = Settings(congestion=Policy(initial_window=3))
"""Linux 2.6.34 ran CUBIC from RFC 3390's three segments, and §8 turns Nagle's algorithm off."""
UTCP = unordered(TCP)
SETTINGS = {"tcp": TCP, "utcp": UTCP, "cobs": TCP, "ucobs": UTCP, "tls": TCP, "utls": UTCP}
"""By stack: raw, COBS-encoded or in TLS records, each on TCP and on uTCP."""
LOOKS = {"tcp": ("TCP", colour("tcp")), "utcp": ("uTCP", colour("ucobs"))}
_PORT, _NUMBER = 9000, 4


def path(rtt_ms: int, loss_percent: float, rate: int = 100_000_000) -> Path:
    return duplex(rtt_ms * MS, rate, rate).with_faults(down=(RandomLoss(loss_percent / 100),))


def number_of(message: bytes) -> int:
    return int.from_bytes(message[:_NUMBER])


class Source(DatagramProtocol):
    """Sends `count` messages, each beginning with its number, as fast as they are taken."""

    def __init__(self, runtime: Runtime, size: int, count: int, urgent_every: int = 0) -> None:
        self.size, self.count = size, count
        self.written: list[int] = []
        """When the application sent each message."""
        self._runtime, self._urgent_every = runtime, urgent_every
        self._body = runtime.random(size - _NUMBER)
        self._paused = False

    def message(self, number: int) -> bytes:
        return number.to_bytes(_NUMBER) + self._body

    def is_urgent(self, number: int) -> bool:
        return bool(self._urgent_every) and (number + 1) % self._urgent_every == 0

    def connection_made(self, transport: DatagramTransport) -> None:
        super().connection_made(transport)
        self.resume_writing()

    def pause_writing(self) -> None:
        self._paused = True

    def resume_writing(self) -> None:
        self._paused = False
        while not self._paused and len(self.written) < self.count:
            self.send_next()

    def send_next(self) -> None:
        number = len(self.written)
        self.written.append(self._runtime.now)
        self.transport.send(self.message(number), None, self.is_urgent(number))


class Sink(DatagramProtocol):
    def __init__(self, runtime: Runtime, count: int, on_done: Callable[[], object]) -> None:
        self.arrived: dict[int, int] = {}
        """When the application had each message, in the order that it had them."""
        self._runtime, self._count, self._on_done = runtime, count, on_done

    def datagram_received(self, data: bytes) -> None:
        self.arrived[number_of(data)] = self._runtime.now
        if len(self.arrived) == self._count:
            self._on_done()


class Testbed:
    """The client connects at time zero, and the server sends."""

    def __init__(self, seeds: Seeds, path: Path, cpu: str = "free") -> None:
        self.network = Network(path, Profile.named(cpu), seeds)
        self.client, self.server = self.network.add_client(), self.network.add_server()
        self.done = self.network.clock.event()
        self.receiver: StreamProtocol
        self._tls: Tls13

    def run(self, server: StreamProtocol, client: StreamProtocol, settings: Settings) -> None:
        """One connection, until `done` or for an hour."""
        self.server.tcp.listen(_PORT, lambda: server, settings)
        self.client.tcp.connect((self.server.address, _PORT), client, settings)
        clock = self.network.clock
        clock.run(self.done | clock.timeout(3600 * SECOND))

    def transfer(self, stack: str, source: Source, settings: Settings) -> dict[int, int]:
        """Send the source's messages. When did each arrive?"""
        sink = Sink(self.client, source.count, self.done.succeed)
        sender = self._frame(stack, self.server, source, source.size)
        self.receiver = self._frame(stack, self.client, sink, source.size)
        self.run(sender, self.receiver, settings)
        return sink.arrived

    def _frame(
        self, stack: str, host: Host, application: DatagramProtocol, size: int
    ) -> StreamProtocol:
        if stack in ("tcp", "utcp"):
            return FixedFrames(size, application)
        if stack in ("cobs", "ucobs"):
            return Ucobs(host, application)
        if host is self.server:
            self._tls = Tls13(Options(), self.network.seeds)
            self._tls.serve(host, Service(b"", b""))
        engine = (self._tls.server_engine if host is self.server else self._tls.client_engine)(host)
        if stack == "utls":
            return Utls(host, engine, application)
        return TlsStream(host, engine, TlsRecords(application))
