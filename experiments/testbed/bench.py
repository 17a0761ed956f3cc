"""The one place where a network is built, with what any experiment does on one."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from random import Random
from typing import TypeVar

from experiments.attackers import Attack, Attacker, Bot, Pace
from experiments.config import Conditions
from experiments.contenders import contender
from experiments.workloads import Connect, Contender, Process, Service
from experiments.workloads.visits import Visit, visit, visit_and_close
from sim import Host, Network, Seeds
from sim.capture import Capture
from sim.host import Capacity

T = TypeVar("T")
Entrant = str | type[Contender] | Contender
"""A protocol's name, an adapter's class, or an adapter that an experiment has set up."""


class Bench:
    contender: Contender
    service: Service

    def __init__(self, conditions: Conditions = Conditions(), seeds: Seeds = Seeds()) -> None:
        self.conditions = conditions
        self.seeds = seeds
        self.network = Network(conditions.path.build(), conditions.machine.profile, seeds)
        self.clock = self.network.clock

    @cached_property
    def client(self) -> Host:
        """It joins when it is first used. `network.add_client` adds others."""
        return self.network.add_client()

    @cached_property
    def server(self) -> Host:
        return self.network.add_server(capacity=self.conditions.server.capacity)

    def adapter(self, protocol: Entrant) -> Contender:
        if isinstance(protocol, Contender):
            return protocol
        kind = contender(protocol) if isinstance(protocol, str) else protocol
        return kind(self.conditions.options, self.seeds)

    def serve(self, protocol: Entrant, service: Service) -> Contender:
        """Start the server, or raise `Unsupported`."""
        self.contender = self.adapter(protocol)
        self.service = service
        self.contender.require(service.needs)
        self.contender.serve(self.server, service)
        return self.contender

    def prepare(self, host: Host | None = None) -> Connect:
        """Let a client do what it can ahead of a connection. Return how it connects."""
        host = host or self.client
        self.contender.prepare(host, self.server.address)
        return partial(self.contender.connect, host, self.server.address)

    def visit(self, host: Host, connect: Connect, timeout: int, *, close: bool = True) -> Visit:
        """Run until one request of the service has ended."""
        if not close:
            return self.complete(visit(host, connect, self.service, timeout))[0]
        self.complete(visit_and_close(host, connect, self.service, timeout, log := list[Visit]()))
        return log[0]

    def attack(
        self,
        attack: Attack,
        pace: Pace,
        cores: int = 1,
        *,
        addresses: int = 1,
        transport: str | None = None,
        name: str | None = None,
        rng: Random | None = None,
        receive_queue: int = Capacity.receive_queue,
    ) -> Attacker:
        """Begin an attack, by an `Attacker` with a `Bot` for each core. The keywords are theirs."""
        victim = (self.network, self.contender, self.server.address, self.service)
        bots = [Bot(*victim, name, rng, receive_queue) for _ in range(cores)]
        return Attacker(attack, bots, pace, addresses, transport)

    def capture(self) -> Capture:
        """The packets at the clients, from now on."""
        (capture := Capture()).attach(self.network)
        return capture

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        """The path has no faults meanwhile. They start anew once the hosts' work is done."""
        self.network.stop_faults()
        yield
        self.network.settle()
        self.network.start_faults()

    def wait(self, time: int) -> None:
        self.run_until(self.clock.now + time)

    def run_until(self, time: int) -> None:
        if time > self.clock.now:
            self.clock.run(time)

    def complete(self, process: Process[T]) -> T:
        value: T = self.clock.run(self.clock.process(process))
        return value

    def reset_counters(self) -> None:
        """Packets, CPU time, the peak of memory and fallbacks count from now."""
        self.contender.fallback = None
        for side in (self.network.clients, self.network.servers):
            side.packets = side.bytes = 0
        for host in self.network.hosts:
            host.packets = host.bytes = 0
            if not isinstance(host, Bot):
                host.cpu.time_by_operation.clear()
                host.memory.peak = host.memory.used
