"""Ten times the clients, all connected at once: what that costs in time and in memory.

Each client is a host of its own. They arrive at a steady rate, fetch the default response and stay
connected. Each crowd runs in a new process, whose peak resident size is its memory.
The large crowd runs once; the small one's time is the mean of a run before it and a run after.
The floor is ten small crowds that are all kept: as much memory, with no longer queue or table.
Arguments name other protocols.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

from experiments.config import Conditions, Options
from experiments.contenders import contender
from experiments.contenders.tcpcrypt import Tcpcrypt
from experiments.testbed import Testbed
from experiments.workloads import Service
from experiments.workloads.visits import Requester
from protocols.runtime import MS, SECOND
from sim import Host, Network, Seeds
from sim.clock import rare_collections

PROTOCOLS = ("tcp", "tls13", "turbotls", "minimalt", "tcpcrypt", "quic")
FEW = 1_000
MANY = 10_000
GAP = MS
CONDITIONS = Conditions.of(rate="1Gbit")


class Client(Requester):
    lost = False

    def connection_lost(self, error: Exception | None) -> None:
        self.lost = True


class SharedKeyTcpcrypt(Tcpcrypt):
    """Or the search for each client's RSA primes would be all that is timed."""

    def key_seed(self, host: Host) -> bytes:
        return bytes(32)


def crowd(protocol: str, size: int, times: int) -> tuple[float, int]:
    """CPU seconds, from building the network to the last byte; and the process's peak bytes."""
    gather(protocol, 1)  # imports and long-lived keys
    start = time.process_time()
    with rare_collections():  # as in a trial
        _kept = [gather(protocol, size) for _ in range(times)]
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak * (1 if sys.platform == "darwin" else 1024)


def gather(protocol: str, size: int) -> Network:
    seeds = Seeds()
    network = Testbed(CONDITIONS, seeds).network
    service = Service.draw(seeds.stream("payload"), 100, 14_000)
    used = (SharedKeyTcpcrypt if protocol == "tcpcrypt" else contender(protocol))(Options(), seeds)
    server = network.add_server()
    hosts = [network.add_client() for _ in range(size)]
    used.serve(server, service)
    for host in hosts:
        used.prepare(host, server.address)
    network.settle()
    clients = [Client(host, service, lambda: None) for host in hosts]
    for host, client in zip(hosts, clients, strict=True):
        host.run(partial(used.connect, host, server.address, client))
        network.clock.run(network.clock.now + GAP)
    network.clock.run(network.clock.now + SECOND)
    assert all(client.complete and not client.lost for client in clients)
    assert used.fallback is None
    return network


def in_new_process(protocol: str, size: int, times: int = 1) -> tuple[float, int]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(crowd, protocol, size, times).result()


def main() -> None:
    print(f"{'':10}{FEW:>12,} clients{MANY:>16,} clients")
    for protocol in sys.argv[1:] or PROTOCOLS:
        before, many, after = (in_new_process(protocol, size) for size in (FEW, MANY, FEW))
        floor, _ = in_new_process(protocol, FEW, MANY // FEW)
        few = ((before[0] + after[0]) / 2, before[1])
        cells = (f"{seconds:10.2f} s{peak / 1e6:6.0f} MB" for seconds, peak in (few, many))
        ratios = f"{many[0] / few[0]:8.1f}× the time, and the floor {floor / few[0]:.1f}×"
        print(f"{protocol:10}{'  '.join(cells)}{ratios}")


if __name__ == "__main__":
    main()
