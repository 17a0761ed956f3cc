"""Many clients, each making requests: the load for connection rates, and the victims of attacks.

The generators are simpy processes. Nothing here calls `prepare`: that is for the experiment to do,
or to charge.
"""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import Any

import simpy

from experiments.workloads.request import Requester, Service
from protocols.runtime import SECOND
from protocols.streams import StreamProtocol
from sim import Host, Network

Connect = Callable[[StreamProtocol], object]


@dataclass(frozen=True)
class Visit:
    """In seconds: the start by the clock, and the rest from the start. None was never reached."""

    start_s: float
    first_send_s: float | None
    first_byte_s: float | None
    complete_s: float | None
    error: Exception | None


def visit(
    host: Host, connect: Connect, service: Service, timeout: int
) -> Generator[simpy.Event, Any, tuple[Visit, Requester]]:
    """One request and response. The connection is left as it is."""
    clock, ended = host.clock, host.clock.event()
    start = clock.now
    # The handler that ends it may be ahead of the clock, by the work that it did.
    requester = Requester(host, service, lambda: clock.call_at(host.now, ended.succeed, None))
    host.run(lambda: connect(requester))
    yield ended | clock.timeout(timeout)
    times = (requester.first_send, requester.first_byte, requester.complete)
    sent, first, last = (
        None if t is None or t > clock.now else (t - start) / SECOND for t in times
    )
    return Visit(start / SECOND, sent, first, last, requester.error), requester


def visit_and_close(
    host: Host, connect: Connect, service: Service, timeout: int, log: list[Visit]
) -> Generator[simpy.Event, Any, None]:
    result, requester = yield from visit(host, connect, service, timeout)
    log.append(result)
    host.run(requester.close)


def visit_repeatedly(
    host: Host, connect: Connect, service: Service, timeout: int, log: list[Visit]
) -> Generator[simpy.Event, Any, None]:
    """A closed loop: each request starts when the last has ended."""
    while True:
        yield from visit_and_close(host, connect, service, timeout, log)


def run_arrivals(
    network: Network,
    callers: Iterable[tuple[Host, Connect]],
    service: Service,
    rate: float,
    timeout: int,
) -> list[Visit]:
    """Each caller visits once, `rate` a second at Poisson times. Run until the last has ended."""
    clock, random, log, visits = network.clock, network.seeds.stream("arrivals"), list[Visit](), []
    for host, connect in callers:
        clock.run(clock.now + 1 + round(random.expovariate(rate) * SECOND))
        visits.append(clock.process(visit_and_close(host, connect, service, timeout, log)))
    clock.run(clock.all_of(visits))
    return log
