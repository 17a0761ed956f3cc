"""Who else is there in a scenario: competing flows, other clients and an attacker."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from functools import partial

import simpy

from experiments.harness.errors import InputError, choose, within
from experiments.harness.exchange import Exchange
from experiments.harness.scenarios.plan import Values
from experiments.harness.units import DURATION, RATE
from experiments.workloads import attackers
from experiments.workloads.attackers.attacker import MOST_CORES
from experiments.workloads.bulk import BulkSource, Counting, udp_flow
from experiments.workloads.visits import visit_repeatedly
from protocols.congestion import CONTROLLERS, Policy
from protocols.runtime import MS
from protocols.tcp import Settings
from sim import Host

_PORT = 20_000
_STAGGER = 100 * MS  # flows start at random within this, so that trials differ in phase
_ONLY_FOR = {"rate": ("udp",), "cc": ("tcp",), "direction": ("tcp", "udp")}


@dataclass(frozen=True)
class _Spell(ABC):
    """Hosts that join at `start`, and fall silent at `stop`."""

    start: int
    stop: int | None

    @staticmethod
    def _times(values: Values) -> tuple[int, int | None]:
        def time(key: str) -> int:
            return round(DURATION.parse(key, values.get(key, 0), "0s", "24h"))

        start, stop = time("start"), time("stop") if "stop" in values else None
        if stop is not None and stop <= start:
            raise InputError(
                f"start is {values.get('start', '0s')}, but must be before stop, {values['stop']}"
            )
        return start, stop

    def launch(self, exchange: Exchange) -> None:
        exchange.network.clock.process(self._run(exchange))

    @abstractmethod
    def _join(self, exchange: Exchange) -> None: ...

    def _run(self, exchange: Exchange) -> Generator[simpy.Event, None, None]:
        network = exchange.network
        yield network.clock.timeout(self.start)
        before = set(network.hosts)
        self._join(exchange)
        if self.stop is not None:
            joined = [host for host in network.hosts if host not in before]
            yield network.clock.timeout(self.stop - self.start)
            for host in joined:
                host.connected = False


@dataclass(frozen=True)
class Flows(_Spell):
    name: str
    kind: str
    count: int
    down: bool
    rate: int
    cc: str

    @classmethod
    def read(cls, number: int, values: Values) -> "Flows":
        kind = choose("kind", values.get("kind", "tcp"), ("tcp", "udp", "clients"))
        for key in _ONLY_FOR.keys() & values.keys():
            if kind not in _ONLY_FOR[key]:
                raise InputError(f"{key} is only for the kind {' or '.join(_ONLY_FOR[key])}")
        if kind == "udp" and "rate" not in values:
            raise InputError('the kind udp needs a rate, such as rate = "1Mbit"')
        rate = round(RATE.parse("rate", values["rate"], "1kbit", "100Gbit")) if kind == "udp" else 0
        return cls(
            *cls._times(values),
            name=f"flows {number + 1}",
            kind=kind,
            count=within("count", values.get("count", 1), 0, 10_000 if kind == "clients" else 500),
            down=choose("direction", values.get("direction", "down"), ("down", "up")) == "down",
            rate=rate,
            cc=choose("controller", values.get("cc", "cubic"), CONTROLLERS),
        )

    def _join(self, exchange: Exchange) -> None:
        network, random = exchange.network, exchange.seeds.stream(self.name)
        far = exchange.server if self.kind == "clients" else network.add_server(f"{self.name} far")
        for number in range(self.count):
            near = network.add_client(f"{self.name} client {number}")
            start = partial(self._start, exchange, near, far)
            network.clock.call_at(network.clock.now + random.randrange(_STAGGER), start, number)

    def _start(self, exchange: Exchange, near: Host, far: Host, number: int) -> None:
        port = _PORT + number
        if self.kind == "clients":
            exchange.contender.prepare(near, far.address)
            connect = partial(exchange.contender.connect, near, far.address)
            visits = visit_repeatedly(
                near, connect, exchange.service, exchange.scenario.timeout, []
            )
            near.clock.process(visits)
        elif self.kind == "udp":
            sender, receiver = (far, near) if self.down else (near, far)
            udp_flow(sender, receiver, port, self.rate, min(1200, near.udp.max_payload))
        else:  # the client connects whichever way the bytes go, so a NAT lets it
            settings = Settings(congestion=Policy(controller=CONTROLLERS[self.cc]))
            theirs, ours = (BulkSource, Counting) if self.down else (Counting, BulkSource)
            far.tcp.listen(port, theirs, settings)
            near.run(lambda: near.tcp.connect((far.address, port), ours(), settings))


@dataclass(frozen=True)
class Attack(_Spell):
    name: str
    bandwidth: int
    cores: int

    @classmethod
    def read(cls, values: Values) -> "Attack":
        if missing := [key for key in ("attack", "bandwidth") if key not in values]:
            raise InputError(f"{missing[0]} is missing")
        return cls(
            *cls._times(values),
            name=choose("attack", values["attack"], attackers.ATTACKS),
            bandwidth=round(RATE.parse("bandwidth", values["bandwidth"], "0bit", "100Gbit")),
            cores=within("cores", values.get("cores", 1), 1, MOST_CORES),
        )

    def _join(self, exchange: Exchange) -> None:
        if self.bandwidth:
            victim = (exchange.contender, exchange.network, exchange.server, exchange.service)
            attackers.launch(self.name, *victim, self.bandwidth, self.cores)
