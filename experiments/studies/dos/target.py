"""The server under attack, scaled so that each of the attacker's packets stands for `scale`.

So every capacity is divided by `scale`. Time-outs and the round trip stay as they are. An honest
client stands for one, so its own CPU and the server's work on its packets are not slowed.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import simpy

from experiments.attackers import Attacker, Bandwidth, choose_attack
from experiments.config import Conditions
from experiments.contenders.tcp import PlainTcp
from experiments.experiment import Row
from experiments.studies.dos.parameters import PACKET_FLOODS, DosParameters
from experiments.testbed import Testbed
from experiments.workloads import Service
from experiments.workloads.buffering import UPLOAD, KeyBuffer
from experiments.workloads.visits import Visit, visit_and_close
from protocols.ip import Address
from protocols.ip.wire import source_of
from protocols.runtime import SECOND
from protocols.streams import StreamProtocol
from sim import Host, Profile, Seeds

TESTBED = Conditions.of(queue=1000)
BUFFERING = ("mctiny", "none")
"""McTiny has no switch. Without its statelessness it is a server that buffers each key."""
_REQUEST = 100
_SCALED_KNOBS = ("syn_queue", "max_connections", "exchange_rate", "udp_buffer")
_JITTER = 4  # times what a packet takes to send
_LEAST_QUEUE = 32
"""Packets. A shorter queue overflows by chance, before what it feeds is full."""


@dataclass(frozen=True)
class Case:
    """All that one search holds fixed."""

    protocol: str
    attack: str
    transport: str | None
    suite: str
    defences: str
    patience: int
    cores: int
    addresses: int
    scale: int
    size_scale: float

    @property
    def is_bare(self) -> bool:
        """Whether the attacker opens no connections."""
        return self.attack in ("spoofed", *PACKET_FLOODS)

    @property
    def buffers(self) -> bool:
        return (self.protocol, self.defences) == BUFFERING


class _Buffering(PlainTcp):
    def server_side(self, host: Host, application: StreamProtocol) -> StreamProtocol:
        return KeyBuffer(host, application)


@dataclass(frozen=True)
class _Site(Service):
    """It also has a large file, which a slow reader asks for."""

    file: Service

    def accept(self) -> StreamProtocol:
        return _Router(self)

    def respond(self, request: bytes) -> bytes:
        return super().respond(request) or self.file.respond(request)


class _Router(StreamProtocol):
    def __init__(self, site: _Site) -> None:
        self._site = site
        self._request = b""

    def data_received(self, data: bytes) -> None:
        self._request += data
        if response := self._site.respond(self._request):
            self.transport.write(response)


class Target(Testbed):
    """A server that is up, and its honest clients."""

    def __init__(self, parameters: DosParameters, case: Case, seeds: Seeds, more: int = 1) -> None:
        self._case = case
        self._unscaled = parameters.cpu
        self.shrunk = case.scale * (1 if case.is_bare else more)
        """The scale of memory, tables and addresses."""
        self._addresses = max(ceil(case.addresses / self.shrunk), case.cores)
        self._honest: set[Address] = set()
        self.log = list[Visit]()
        buffers = case.buffers
        keys: Row = {"defences": "protocol" if buffers else case.defences}
        read_gap = parameters.read_gap
        if case.defences == "operator":
            keys |= {"idle_timeout": parameters.idle_timeout}
            read_gap = parameters.operator_read_gap
        self._attack = choose_attack(case.attack, read_gap)
        conditions = TESTBED.given(parameters.at(idle_timeout=None)).at(own=parameters.own)
        conditions = conditions.at(**keys, suite=case.suite, size_scale=case.size_scale)
        conditions = conditions.scaled(case.scale * more).at(
            memory=parameters.memory // self.shrunk
        )
        queue = max(conditions.server.receive_queue, _LEAST_QUEUE)
        super().__init__(conditions.at(queue=queue, receive_queue=queue), seeds)
        used = self.adapter(_Buffering if buffers else case.protocol)
        for name in _SCALED_KNOBS:
            if limit := getattr(used, name, None):
                setattr(used, name, round(limit / self.shrunk))
        payload = seeds.stream("payload")
        self._page = UPLOAD if buffers else Service.draw(payload, _REQUEST, parameters.response)
        service = self._page
        if case.attack == "slow" and not buffers:
            file = Service.draw(payload, _REQUEST, parameters.download)
            service = _Site(service.request, service.response, file)
        self.serve(used, service)
        self.service = getattr(service, "file", service)  # what the attacker asks for
        self.network.settle()

    @cached_property
    def server(self) -> Host:
        """A core needs a whole address. Where that is too many, each is allowed so much less."""
        capacity = self.conditions.server.capacity
        share = min(self._case.addresses / self.shrunk / self._addresses, 1)
        defences = replace(
            capacity.defences,
            per_address=ceil(capacity.defences.per_address * share),
            per_crowded_address=ceil(capacity.defences.per_crowded_address * share),
        )
        host = self.network.add_server(capacity=replace(capacity, defences=defences))
        receive = host.ip.receive

        def at_its_own_speed(packet: bytes) -> None:
            if source_of(packet) in self._honest:
                host.cpu.profile = self._unscaled
            receive(packet)
            host.cpu.profile = self.network.profile

        host.ip.receive = at_its_own_speed  # type: ignore[method-assign, assignment]
        return host

    def flood(self, bandwidth: float, cores: int) -> Attacker:
        """Returns once the attack has begun."""
        case = self._case
        attacker = self.attack(
            self._attack,
            Bandwidth(bandwidth),
            cores,
            addresses=self._addresses,
            transport=case.transport,
        )
        self.clock.run(attacker.ready)
        return attacker

    def add_clients(self, count: int) -> list[Host]:
        hosts = [self.network.add_client() for _ in range(count)]
        for host in hosts:
            self._honest.add(host.address)
            self._jitter(host)
        return hosts

    def _jitter(self, host: Host) -> None:
        """Or a fixed round trip would bring each packet to a full queue at the same phase of the
        server's work, and whether it got in would depend on the scale.
        """
        rng = self.seeds.stream(f"jitter {host.address.hex()}")
        most = _JITTER * self.network.profile.costs["packet.send"][0]
        send = host.ip.send_raw

        def late(packet: bytes) -> None:
            host.cpu.current.free_at = host.now + round(rng.uniform(0, most))
            send(packet)

        host.ip.send_raw = late  # type: ignore[method-assign]

    def visit_from(self, host: Host, timeout: int) -> simpy.Event:
        """What it can do ahead takes no time."""
        host.cpu.profile = Profile.named("free")
        connect = self.prepare(host)
        host.cpu.profile = self._unscaled
        return self.clock.process(visit_and_close(host, connect, self._page, timeout, self.log))

    @property
    def link_time(self) -> float:
        """What the busier direction would need for all that it was offered."""
        offered = max(self.network.clients.bytes, self.network.servers.bytes)
        return offered * 8 * SECOND / self.network.path.up.mean_rate
