"""Who else is there: competing flows, other clients and an attacker."""

from collections.abc import Callable
from functools import partial

from experiments.attackers import Bandwidth, choose_attack
from experiments.config import Attacker
from experiments.config.traffic import BackgroundTraffic
from experiments.testbed.bench import Bench
from experiments.testbed.flows import Flows
from experiments.workloads import Process


def launch(bench: Bench, timeout: int) -> Flows:
    """Their times count from now. `timeout` is for other clients."""
    flows = Flows(bench)
    others: list[tuple[BackgroundTraffic, Callable[[], None]]] = [
        (flow, partial(flows.join, index, timeout))
        for index, flow in enumerate(bench.conditions.flows)
    ]
    if attacker := bench.conditions.attacker:
        others.append((attacker, partial(_attack, bench, attacker)))
    for traffic, join in others:
        bench.clock.process(_stay(bench, traffic, join))
    return flows


def _stay(bench: Bench, traffic: BackgroundTraffic, join: Callable[[], None]) -> Process[None]:
    yield bench.clock.timeout(traffic.start)
    before = set(bench.network.hosts)
    join()
    if traffic.stop is not None:
        joined = [host for host in bench.network.hosts if host not in before]
        yield bench.clock.timeout(traffic.stop - traffic.start)
        for host in joined:
            host.connected = False


def _attack(bench: Bench, attacker: Attacker) -> None:
    if attacker.bandwidth:
        attack = choose_attack(attacker.attack, attacker.read_gap)
        pace = Bandwidth(attacker.bandwidth)
        bench.attack(attack, pace, attacker.cores, addresses=attacker.addresses)
