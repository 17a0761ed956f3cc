"""One client that talks to one server for a long time, and the thief who listens."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from experiments.attackers.thieves import (
    kemtls,
    mctiny,
    minimalt,
    quic,
    tcpcrypt,
    tcpcrypt_rfc,
    tls,
)
from experiments.attackers.thieves.recording import Loot
from experiments.config import Conditions
from experiments.contenders.tls12 import Tls12Rsa
from experiments.experiment.terms import Terms
from experiments.testbed import Testbed
from experiments.workloads import Process, Service
from protocols.runtime import Machine
from protocols.streams import StreamProtocol, Transport
from sim import Seeds
from sim.capture import Captured

Thief = Callable[[Machine, Loot, Sequence[Captured]], Iterable[bytes]]

RSA = "tls12-rsa"
"""TLS 1.2 with RSA key transport, which has no forward secrecy."""
TARGETS: dict[str, Thief] = {
    RSA: tls.plaintexts,
    "tls12": tls.plaintexts,
    "tls12-false-start": tls.plaintexts,
    "tls13": tls.plaintexts,
    "tls13-tfo": tls.plaintexts,
    "turbotls": tls.plaintexts,
    "utls": tls.plaintexts,
    "kemtls": kemtls.plaintexts,
    "kemtls-pdk": kemtls.plaintexts,
    "quic": quic.plaintexts,
    "tcpcrypt": tcpcrypt.plaintexts,
    "tcpcrypt-rfc": tcpcrypt_rfc.plaintexts,
    "minimalt": minimalt.plaintexts,
    "mctiny": mctiny.plaintexts,
}


class Scene(Testbed):
    """A request is made at once and, if the history has more, after each `gap`.

    Time counts from the server's start, so that its first keys have all their life ahead.
    """

    def __init__(
        self, protocol: str, history: str, gap: int, seeds: Seeds, terms: Terms = Terms()
    ) -> None:
        resume = history in ("cached", "returning")
        # An operator's idle time-out would erase keys before the protocol's own rules did.
        conditions = Conditions.of(cpu="free", resume=resume, defences="protocol", own=terms.own)
        super().__init__(conditions.given(terms), seeds)
        self._thief = TARGETS[protocol]
        self._capture = self.capture()
        self.messages: dict[bytes, int] = {}
        """The requests and responses that arrived, each with the time at which it was asked for."""
        self.ever_held: dict[tuple[str, bytes], None] = {}
        """What was in the server's store as any of its packets left."""
        self.network.servers.on_send.append(self._note_keys)
        self.serve(Tls12Rsa if protocol == RSA else protocol, _Shouting(b"", b""))
        self.clock.process(self._talk(history, gap))

    def read_with(self, loot: Loot) -> list[int]:
        """The times of the messages that the thief reads, from the packets so far."""
        workbench = self.network.site("thief").new_runtime()
        found = b"\n".join(self._thief(workbench, loot, self._capture.packets))
        return [time for message, time in self.messages.items() if message in found]

    def _talk(self, history: str, gap: int) -> Process[None]:
        rng = self.seeds.stream("payload")
        asker: _Asker | None = None
        while not asker or history in ("returning", "open"):
            request = b"secret " + rng.randbytes(16).hex().encode()
            on_response = partial(self._note_messages, request, self.clock.now)
            if asker and history == "open":
                self.client.run(partial(asker.ask, request, on_response))
            else:
                asker = _Asker(request, on_response, closes=history != "open")
                self.client.run(partial(self.prepare(), asker))
            yield self.clock.timeout(gap)

    def _note_messages(self, request: bytes, time: int, response: bytes) -> None:
        self.messages |= {request: time, response: time}

    def _note_keys(self, _: bytes) -> None:
        self.ever_held |= dict.fromkeys(self.server.keys.seize())


class _Shouting(Service):
    """Answers any request with the same in capitals."""

    def accept(self) -> StreamProtocol:
        return _Shouter()

    def respond(self, request: bytes) -> bytes:
        return request.upper()


class _Shouter(StreamProtocol):
    def data_received(self, data: bytes) -> None:
        self.transport.write(data.upper())


class _Asker(StreamProtocol):
    """A response is short, so it arrives in one piece."""

    def __init__(self, request: bytes, on_response: Callable[[bytes], None], closes: bool) -> None:
        self._request = request
        self._on_response = on_response
        self._closes = closes

    def connection_made(self, transport: Transport) -> None:
        super().connection_made(transport)
        transport.write(self._request)

    def ask(self, request: bytes, on_response: Callable[[bytes], None]) -> None:
        self._on_response = on_response
        self.transport.write(request)

    def data_received(self, data: bytes) -> None:
        self._on_response(data)
        if self._closes:
            self.transport.close()
