"""One request and response over one protocol, on a network of its own."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol, cast

from experiments.contenders import Options, Unsupported, contender
from experiments.workloads.request import Requester, Service
from experiments.workloads.visits import Connect, Visit, visit
from netmodels.path import Path
from protocols.runtime import SECOND
from sim import Host, Network, Profile, Seeds, Stalled

STATES = ("cold", "known", "resumed")
"""The client has only the server's name; or knows the server; or has connected to it before."""
EARLIER_FAILED = "the earlier connection failed"
_LONG = 3600 * SECOND  # longer than any protocol keeps anything


class Background(Protocol):
    """Others who use the path or the server."""

    def launch(self, exchange: "Exchange") -> None:
        """The server is up, and the scenario's time is zero."""


@dataclass(frozen=True)
class Scenario:
    path: Path = field(default_factory=Path.symmetric)
    cpu: str | Profile = "default"
    options: Options = field(default_factory=Options)
    request: int = 100
    response: int = 14_000
    state: str = "known"
    """One of `STATES`."""
    timeout: int = 120 * SECOND
    background: tuple[Background, ...] = ()
    start: int = 0
    """How long the background and the path's faults run before the measured connection."""

    @property
    def profile(self) -> Profile:
        return Profile.named(self.cpu) if isinstance(self.cpu, str) else self.cpu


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
    client_cpu_by_operation: dict[str, float] = field(default_factory=dict, hash=False)
    server_cpu_by_operation: dict[str, float] = field(default_factory=dict, hash=False)


class Observer(Protocol):
    def attach(self, network: Network) -> None:
        """The measured connection starts now."""


class _NoState(Exception):
    """There is nothing to resume."""


class Exchange:
    def __init__(self, protocol: str, scenario: Scenario, seeds: Seeds = Seeds()) -> None:
        self.protocol, self.scenario, self.seeds = protocol, scenario, seeds
        self.network = Network(scenario.path, scenario.profile, seeds, faults=False)
        self.client, self.server = self.network.add_client(), self.network.add_server()
        self._far_hosts = [self.server]
        options = replace(scenario.options, resume=scenario.state == "resumed")
        self.contender = contender(protocol)(options, seeds)
        self.service = Service.draw(seeds.stream("payload"), scenario.request, scenario.response)
        self.stalled: Stalled | None = None
        self._requester: Requester | None = None

    def run(self, *observers: Observer) -> Outcome:
        try:
            connect = self._set_up()
            self._start_background()
            self._start_measuring()
            for observer in observers:
                observer.attach(self.network)
            result, received = self._visit(connect, self.scenario.timeout)
        except (Unsupported, _NoState) as why:
            self.network.settle()
            self._start_measuring()
            return self._outcome("failed" if isinstance(why, _NoState) else "unsupported", str(why))
        except Stalled as why:
            self.stalled = why
            return self._outcome("failed", str(why))
        if result.complete_s is not None:
            return self._outcome("ok", None, result)
        if result.error:
            return self._outcome("failed", str(result.error), result)
        arrived = f"{received} of {self.scenario.response} bytes arrived"
        return self._outcome(
            "timeout", f"{arrived} in {self.scenario.timeout / SECOND:g} s", result
        )

    def finish(self) -> None:
        """Close the connection, and wait until every lifetime has passed."""
        self._close()
        self.network.clock.run(self.network.clock.now + _LONG)

    def _set_up(self) -> Connect:
        used, client, server = self.contender, self.client, self.server
        used.serve(server, self.service)
        if self.scenario.state == "cold":
            resolver = self.network.add_server("resolver")
            self._far_hosts.append(resolver)
            used.serve_name(resolver, server)
            used.prepare_cold(client, resolver.address)
            self.network.run_until_quiet()
            return partial(used.connect_by_name, client, resolver.address)
        connect = partial(used.connect, client, server.address)
        if self.scenario.state == "resumed":
            used.prepare(client, server.address)
            self.network.settle()
            earlier, _ = self._visit(connect, max(self.scenario.timeout, _LONG))
            if earlier.complete_s is None:
                raise _NoState(f"{EARLIER_FAILED}: {earlier.error or 'timeout'}")
            self._close()
            self.network.run_until_quiet()
        used.prepare(client, server.address)
        return connect

    def _start_background(self) -> None:
        network = self.network
        network.settle()
        network.start_faults()
        start = network.clock.now + self.scenario.start
        for others in self.scenario.background:
            others.launch(self)
        if self.scenario.start:
            network.clock.run(start)

    def _start_measuring(self) -> None:
        self.contender.fallback = None
        for side in (self.network.clients, self.network.servers):
            side.packets = side.bytes = 0
        for host in self.network.hosts:
            host.packets = host.bytes = 0
        for host in (self.client, self.server):
            host.cpu.time_by_operation.clear()
            host.memory.peak = host.memory.used

    def _visit(self, connect: Connect, timeout: int) -> tuple[Visit, int]:
        clock = self.network.clock
        process = clock.process(visit(self.client, connect, self.service, timeout))
        result, requester = cast(tuple[Visit, Requester], clock.run(process))
        self._requester = requester
        return result, requester.received

    def _close(self) -> None:
        if self._requester:
            self.client.run(self._requester.close)

    def _outcome(self, status: str, reason: str | None, result: Visit | None = None) -> Outcome:
        used = self.contender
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
            first_send_s=result.first_send_s if result else None,
            first_byte_s=result.first_byte_s if result else None,
            complete_s=result.complete_s if result else None,
            packets_up=self.client.packets,
            packets_down=sum(host.packets for host in self._far_hosts),
            bytes_up=self.client.bytes,
            bytes_down=sum(host.bytes for host in self._far_hosts),
            client_cpu_s=self.client.cpu.time_by_operation.total() / SECOND,
            server_cpu_s=self.server.cpu.time_by_operation.total() / SECOND,
            server_peak_bytes=self.server.memory.peak,
            client_cpu_by_operation=_seconds_by_operation(self.client),
            server_cpu_by_operation=_seconds_by_operation(self.server),
        )


def _seconds_by_operation(host: Host) -> dict[str, float]:
    return {name: time / SECOND for name, time in sorted(host.cpu.time_by_operation.items())}
