"""The paper's two computers (§6.2): MinimaLT runs on Ethos, and TCP and OpenSSL on Linux."""

from collections.abc import Callable
from dataclasses import replace

from experiments.config import Conditions
from experiments.config.keys import KernelName, Speed
from experiments.contenders.minimalt import MinimaLT
from experiments.contenders.tcp import PlainTcp
from experiments.contenders.tls12 import Tls12DheRsa
from experiments.experiment import Parameters
from experiments.testbed import Testbed
from experiments.workloads import Connect, Contender, Program
from protocols.runtime import US
from protocols.streams import StreamProtocol
from sim import Host, Seeds

ADAPTERS: dict[str, type[Contender]] = {"minimalt": MinimaLT, "tcp": PlainTcp, "tls12": Tls12DheRsa}
ETHERNET_HEADER = 14
CALIBRATED = "These values set costs in the minimalt-2013 profile, so they are no evidence."
ALWAYS_PUZZLES = {"exchange_rate": 0}
"""The option that stands in for a flood."""
LINUX = Conditions.of(preset="minimalt-lan", cpu="minimalt-2013", issuers=0, defences="protocol")
ETHOS = LINUX.at(cpu=replace(LINUX.machine.cpu, wakeup=0))

_LAN_DELAY = LINUX.path.build().up.delay
_ACCEPT = {"minimalt": "ethos.accept", "tls12": "openssl.accept"}
# Calibrated: MinimaLT's 1.03 ms in Figure 6d. It cannot be CPU time, since Table 2's server spends
# 54 µs on such a connection. The paper gives no cause. We suppose that each packet crosses another
# Xen domain, and make it a delay each way, in place of Linux's wake-up. As a wake-up it would
# overlap the next connection's key exchanges, and a full connection would take no longer than an
# abbreviated one. So the paper's 1.32 ms for a full one chose this model, and is no evidence.
_ETHOS_DELAY = 418 * US


class TestbedParameters(Parameters):
    kernel: KernelName = "4.19"
    """The paper's is 3.3.4. This is our oldest with the same initial window."""
    cpu_speed: Speed = 1.0


def system(protocol: str) -> Conditions:
    return ETHOS if protocol == "minimalt" else LINUX


def serve(
    protocol: str,
    conditions: Conditions,
    seeds: Seeds,
    application: Callable[[], StreamProtocol],
    delay: int = _LAN_DELAY,
    *,
    users: bool = False,
) -> Testbed:
    """A server on Gigabit Ethernet, with `delay` each way. MinimaLT's poses no puzzles unasked."""
    extra = _ETHOS_DELAY if protocol == "minimalt" else 0
    bed = Testbed(conditions.at(rtt=2 * (delay + extra)), seeds)
    used = bed.adapter(ADAPTERS[protocol])
    if isinstance(used, MinimaLT):
        used.puzzles = "exchange_rate" in conditions.options.own
        used.authenticates_users = users

    def accept() -> StreamProtocol:
        if protocol in _ACCEPT:
            bed.server.charge(_ACCEPT[protocol])
        return application()

    bed.serve(used, Program(accept))
    return bed


def add_client(bed: Testbed) -> tuple[Host, Connect]:
    """An idle host that knows the server, and how it connects."""
    host = bed.network.add_client()
    bed.network.settle()
    connect = bed.prepare(host)
    bed.network.settle()
    return host, connect
