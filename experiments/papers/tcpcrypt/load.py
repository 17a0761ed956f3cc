"""Driving a server: one visit, or clients enough to keep every core busy."""

from dataclasses import replace

from experiments.config import Conditions
from experiments.config.keys import Cpu, Speed
from experiments.experiment import Parameters, Row
from experiments.papers.tcpcrypt.setups import Setup
from experiments.testbed import Testbed
from experiments.workloads import Connect, Process, Service
from experiments.workloads.visits import Visit, visit_and_close
from protocols.runtime import SECOND, US
from sim import Host, Profile, Seeds

TESTBED = Conditions.of(preset="tcpcrypt-lan", cpu="free", chain="minimal", defences="protocol")
CPU = Profile.named("tcpcrypt-2010")
PING = Service(b"?", b"!")
"""What a bare connection carries, to show that both ends have it."""
TIMEOUT = 30 * SECOND
_WARM_UP = 2  # connections of each client


class MachineParameters(Parameters):
    cpu: Cpu = CPU
    rsa_speed: Speed = 1.0
    """2 halves the cost of every RSA operation."""
    verify_speed: Speed = 1.0
    """Likewise, and further, for checking an RSA signature, which the slides do not price."""
    other_speed: Speed = 1.0
    """Likewise for all but RSA."""
    decrypt_speed: Speed = 1.0
    """Likewise, and further, for decrypting. At 40 it is as cheap as encrypting."""

    @property
    def conditions(self) -> Conditions:
        def speed(operation: str) -> float:
            if not operation.startswith("rsa"):
                return self.other_speed
            further = {"verify": self.verify_speed, "decrypt": self.decrypt_speed}
            return self.rsa_speed * further.get(operation.rpartition(".")[2], 1)

        costs = {
            name: (fixed / speed(name), each / speed(name))
            for name, (fixed, each) in self.cpu.costs.items()
        }
        return TESTBED.at(cpu=replace(self.cpu, costs=costs))


def deploy(setup: Setup, service: Service, conditions: Conditions, seeds: Seeds) -> Testbed:
    bed = Testbed(conditions.at(resume=setup.cached, own={"check": setup.check}), seeds)
    bed.serve(setup.adapter, service)
    return bed


def visit(bed: Testbed, connect: Connect, host: Host | None = None) -> Visit:
    """From an idle network, which is left idle."""
    bed.network.settle()
    times = bed.visit(host or bed.client, connect, TIMEOUT)
    bed.wait(SECOND)
    return times


def saturate(bed: Testbed, clients: int, rounds: int) -> Row:
    """Each client connects again as soon as it is answered, and its CPU takes no time.

    The rate is the sum of the clients' own, each over whole rounds, while all the others go on.
    """
    bed.network.profile = Profile.named("free")
    hosts = [bed.network.add_client() for _ in range(clients)]
    connects = [bed.prepare(host) for host in hosts]
    if bed.conditions.options.resume:
        for host, connect in zip(hosts, connects, strict=True):
            visit(bed, connect, host)
    bed.network.settle()
    bed.reset_counters()
    last = _WARM_UP + rounds
    logs: list[list[Visit]] = [[] for _ in hosts]

    def call(host: Host, connect: Connect, log: list[Visit]) -> Process[None]:
        while any(len(other) <= last for other in logs):
            yield from visit_and_close(host, connect, bed.service, TIMEOUT, log)

    bed.clock.run(bed.clock.all_of(map(bed.clock.process, map(call, hosts, connects, logs))))
    bed.wait(SECOND)
    rate = sum(
        sum(each.complete_s is not None for each in log[_WARM_UP:last])
        / (log[last].start_s - log[_WARM_UP].start_s)
        for log in logs
    )
    visits = [each for log in logs for each in log]
    spent = bed.server.cpu.time_by_operation
    public_key = sum(spent[name] for name in spent if name.startswith(("rsa", "x25519", "ed25519")))
    return {
        "rate": rate,
        "connections": len(visits),
        "failed": sum(each.complete_s is None for each in visits),
        "server_cpu_us": spent.total() / len(visits) / US,
        "public_key_us": public_key / len(visits) / US,
        "cores": len(bed.server.cpu.cores),
    }
