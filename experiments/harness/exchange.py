"""One request and response over one protocol, on a network of its own."""

from dataclasses import dataclass, field
from typing import Protocol

from experiments.contenders import Options, Unsupported, contender
from experiments.workloads.request import Requester, Service
from netmodels.path import Path
from protocols.runtime import SECOND
from sim import Network, Profile, Seeds, Stalled

_QUIET_TIME = 3600 * SECOND  # longer than any protocol keeps anything


@dataclass(frozen=True)
class Scenario:
    path: Path = field(default_factory=Path.symmetric)
    cpu: str = "default"
    options: Options = field(default_factory=Options)
    request: int = 100
    response: int = 14_000
    resumed: bool = False
    """Whether an earlier connection runs first, and leaves its state."""
    timeout: int = 120 * SECOND


@dataclass(frozen=True)
class Outcome:
    """A row of `compare`. docs/command-line.md defines the fields."""

    protocol: str
    trial: int
    suite: str | None
    authenticated: bool
    post_quantum: bool
    cc: str
    status: str
    reason: str | None
    fallback: str | None
    first_send_s: float | None
    first_byte_s: float | None
    complete_s: float | None
    packets_up: int
    packets_down: int
    bytes_up: int
    bytes_down: int
    client_cpu_s: float
    server_cpu_s: float
    server_peak_bytes: int


class Observer(Protocol):
    def attach(self, network: Network) -> None:
        """The measured connection starts now."""


class Exchange:
    def __init__(self, protocol: str, scenario: Scenario, seeds: Seeds = Seeds()) -> None:
        self.protocol, self.scenario, self.seeds = protocol, scenario, seeds
        self.network = Network(scenario.path, Profile.named(scenario.cpu), seeds, faults=False)
        self.client, self.server = self.network.add_client(), self.network.add_server()
        self.contender = contender(protocol)(scenario.options, seeds)
        self.service = Service.draw(seeds.stream("payload"), scenario.request, scenario.response)
        self._start = 0
        self._new_requester()

    def run(self, *observers: Observer) -> Outcome:
        try:
            self._set_up()
            self._start_measuring()
            for observer in observers:
                observer.attach(self.network)
            status, reason = self._request()
        except Unsupported as why:
            self._start_measuring()
            status, reason = "unsupported", str(why)
        except Stalled as why:
            status, reason = "failed", str(why)
        return self._outcome(status, reason)

    def finish(self) -> None:
        """Close a connection that succeeded, and wait until every lifetime has passed."""
        self._close()
        self.network.clock.run(self.network.clock.now + _QUIET_TIME)

    def _set_up(self) -> None:
        if self.scenario.resumed and not self.contender.resumes:
            raise Unsupported(f"resumption is not built for {self.contender.title}")
        self.contender.serve(self.server, self.service)
        self._prepare()
        if self.scenario.resumed:
            self._request()
            self._close()
            self.network.clock.run(self.network.clock.now + SECOND + 10 * self.scenario.path.rtt)
            self._new_requester()
            self._prepare()

    def _prepare(self) -> None:
        self.contender.prepare(self.client, self.server.address)
        self.network.settle()

    def _new_requester(self) -> None:
        ended = self._ended = self.network.clock.event()
        # The handler that ends the exchange may be ahead of the clock, by the work that it did.
        self._requester = Requester(
            self.client,
            self.service,
            lambda: self.network.clock.call_at(self.client.now, ended.succeed, None),
        )

    def _start_measuring(self) -> None:
        network = self.network
        self._start, self.contender.fallback = network.clock.now, None
        network.start_faults()
        for side in (network.clients, network.servers):
            side.packets = side.bytes = 0
        for host in (self.client, self.server):
            host.cpu.time_by_operation.clear()
            host.memory.peak = host.memory.used

    def _request(self) -> tuple[str, str | None]:
        clock, requester = self.network.clock, self._requester
        self.client.run(lambda: self.contender.connect(self.client, self.server.address, requester))
        if not clock.run_until(self._ended, clock.now + self.scenario.timeout):
            requester.complete = None
            arrived = f"{requester.received} of {self.scenario.response} bytes"
            return "timeout", f"{arrived} arrived in {self.scenario.timeout / SECOND:g} s"
        return ("failed", str(requester.error)) if requester.error else ("ok", None)

    def _close(self) -> None:
        if self._requester.complete is not None:
            self.client.run(self._requester.transport.close)

    def _outcome(self, status: str, reason: str | None) -> Outcome:
        def seconds(time: int | None) -> float | None:
            return None if time is None else (time - self._start) / SECOND

        used, requester, network = self.contender, self._requester, self.network
        return Outcome(
            protocol=self.protocol,
            trial=self.seeds.trial,
            suite=used.suite,
            authenticated=used.authenticated,
            post_quantum=used.post_quantum,
            cc=used.cc,
            status=status,
            reason=reason,
            fallback=used.fallback,
            first_send_s=seconds(requester.first_send),
            first_byte_s=seconds(requester.first_byte),
            complete_s=seconds(requester.complete),
            packets_up=network.clients.packets,
            packets_down=network.servers.packets,
            bytes_up=network.clients.bytes,
            bytes_down=network.servers.bytes,
            client_cpu_s=self.client.cpu.time_by_operation.total() / SECOND,
            server_cpu_s=self.server.cpu.time_by_operation.total() / SECOND,
            server_peak_bytes=self.server.memory.peak,
        )
