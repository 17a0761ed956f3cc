"""Competing flows, each between hosts of its own, and how they shared the path."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from experiments.config import Flow
from experiments.contenders import contender
from experiments.testbed.bench import Bench
from experiments.workloads import Contender, Process, Program, Service
from experiments.workloads.flows import BulkSource, Counting, udp_flow
from experiments.workloads.visits import visit_repeatedly
from protocols.runtime import MS, SECOND
from protocols.streams import Transport
from sim import Host

_PORT = 20_000
_STAGGER = 100 * MS  # flows start at random within this, so that trials differ in phase
_DOWNLOAD = Service(b"?", bytes(16 << 20))  # repeated, where a protocol has no stream


@dataclass
class Meter:
    """What one flow has delivered."""

    flow: Flow
    sinks: list[Counting] = field(default_factory=list)
    before: int = 0
    """The measurement."""

    @property
    def received(self) -> int:
        return sum(sink.received for sink in self.sinks)

    def count(self, sink: Counting | None = None) -> Counting:
        self.sinks.append(sink or Counting())
        return self.sinks[-1]


class Flows:
    """Their times count from when this is made."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._origin = self._start = bench.clock.now
        self._meters = [
            [Meter(flow) for _ in range(flow.count * (flow.carrier != "clients"))]
            for flow in bench.conditions.flows
        ]

    def join(self, index: int, timeout: int) -> None:
        """`timeout` is for other clients."""
        bench = self._bench
        flow = bench.conditions.flows[index]
        name = f"flows {index + 1}"
        rng = bench.seeds.stream(name)
        for number in range(flow.count):
            near = bench.network.add_client(f"{name} client {number}")
            if flow.carrier == "clients":
                process = self._visit(near, timeout)
            else:
                far = bench.network.add_server(f"{name} server {number}", extra_rtt=flow.rtt or 0)
                process = self._transfer(self._meters[index][number], near, far)
            bench.clock.call_at(
                bench.clock.now + rng.randrange(_STAGGER), bench.clock.process, process
            )

    def start_measuring(self) -> None:
        self._start = self._bench.clock.now
        for meter in self._every_meter:
            meter.before = meter.received

    def results(self, own: tuple[str, float | None] | None) -> dict[str, Any]:
        """`own` is the direction and the goodput of a workload that is a flow too."""
        if not (meters := self._every_meter) and not own:
            return {}
        flows = [(meter.flow.direction or "down", self._goodput(meter)) for meter in meters]
        every = [own, *flows] if own else flows
        sharing = [rate for way, rate in every if way == every[0][0] and rate is not None]
        return {"flow_goodput_bps": [rate for _, rate in flows], "fairness": jain(sharing)}

    @property
    def _every_meter(self) -> Sequence[Meter]:
        return [meter for meters in self._meters for meter in meters]

    def _goodput(self, meter: Meter) -> float | None:
        """Over the part of the measurement for which it was there."""
        flow = meter.flow
        now = self._bench.clock.now
        end = now if flow.stop is None else min(now, self._origin + flow.stop)
        time = end - max(self._start, self._origin + flow.start)
        return 8 * (meter.received - meter.before) * SECOND / time if time > 0 else None

    def _visit(self, near: Host, timeout: int) -> Process[None]:
        """It has a copy of the adapter, so that its fallback is not the measured client's."""
        bench = self._bench
        own = copy(bench.contender)
        own.prepare(near, bench.server.address)
        connect = partial(own.connect, near, bench.server.address)
        yield from visit_repeatedly(near, connect, bench.service, timeout, [])

    def _transfer(self, meter: Meter, near: Host, far: Host) -> Process[None]:
        """The client connects whichever way the bytes go, so that a NAT lets it."""
        flow = meter.flow
        is_down = flow.direction != "up"
        if flow.rate:
            sender, receiver = (far, near) if is_down else (near, far)
            meter.count(
                udp_flow(sender, receiver, _PORT, flow.rate, min(1200, near.udp.max_payload))
            )
            return
        kind = contender(flow.carrier)
        is_repeated = is_down and not kind.offers.stream
        used = kind(flow.options.at(resume=is_repeated), self._bench.seeds)
        connect = partial(used.connect, near, far.address)
        if is_repeated:
            _serve(used, far, near, _DOWNLOAD)
            while True:
                near.run(partial(connect, meter.count(asking := _Asking(near))))
                yield asking.ended
        elif is_down:
            _serve(used, far, near, Program(BulkSource))
            near.run(partial(connect, meter.count(_Asking(near))))
        else:
            _serve(used, far, near, Program(meter.count))
            near.run(partial(connect, BulkSource()))


def _serve(used: Contender, far: Host, near: Host, service: Service) -> None:
    used.require(service.needs)
    used.serve(far, service)
    used.prepare(near, far.address)


class _Asking(Counting):
    def __init__(self, host: Host) -> None:
        super().__init__()
        self.ended = host.clock.event()

    def connection_made(self, transport: Transport) -> None:
        super().connection_made(transport)
        transport.write(_DOWNLOAD.request)

    def connection_lost(self, error: Exception | None) -> None:
        self.ended.succeed()


def jain(rates: Iterable[float]) -> float | None:
    """Jain's index: 1 for equal shares, and 1 / n where one flow of n has it all."""
    rates = list(rates)
    squares = sum(rate * rate for rate in rates)
    return sum(rates) ** 2 / (len(rates) * squares) if squares else None
