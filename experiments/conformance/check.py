"""What must hold of any protocol on any path. docs/testing.md has the rules in prose."""

from collections import Counter
from traceback import format_exception
from typing import Any

from experiments.conformance.hostile import HostileTrial, draw
from experiments.conformance.witness import Witnesses
from experiments.contenders import choose_protocol
from experiments.testbed import Outcome, Testbed
from experiments.testbed.bench import Entrant
from experiments.testbed.site import Site
from experiments.workloads import Contender, Service, Voice
from experiments.workloads.messages import Arrivals
from experiments.workloads.service import WRONG_BYTES
from experiments.workloads.workload import Origin
from protocols.runtime import SECOND
from sim import Seeds
from sim.cpu import CpuTimer, running_timers

MOST_EVENTS = 100_000
"""A trial that needs more has hung."""
LIFETIMES = 6 * 3600 * SECOND
"""Longer than the longest outage and every timeout that can follow it."""


def check(protocol: str, trial: int = 0, seed: int = 0) -> list[str]:
    """Run one exchange on a hostile path, and return what went wrong: nothing, if it conforms."""
    protocol = choose_protocol(protocol)
    seeds = Seeds(seed, trial)
    return ConformanceCheck(
        protocol, draw(protocol, seeds.stream("hostile trial")), seeds
    ).problems()


class _Hung(Exception):
    pass


class ConformanceCheck(Testbed):
    """A trial with a witness at each end of each connection, and a count of what is left of it."""

    def __init__(self, protocol: str, trial: HostileTrial, seeds: Seeds = Seeds()) -> None:
        super().__init__(trial.conditions, seeds)
        self.protocol = protocol
        self.trial = trial
        self.outcome: Outcome[Any] | None = None
        self.witnesses = Witnesses()
        self._standing: Counter[str] | None = None
        self.network.servers.on_receive.append(lambda _: self._standing_timers())

    def problems(self) -> list[str]:
        clock = self.network.clock
        clock.ration(MOST_EVENTS, _Hung())
        try:
            self.outcome = outcome = self.run(self.protocol, self.trial.workload)
            if not isinstance(self.trial.workload, Voice):  # whose PESQ takes longer than a trial
                outcome.detached()
            self.finish()
            clock.run(clock.now + LIFETIMES)
        except _Hung:
            return [f"it was still busy after {MOST_EVENTS:,} events, at {clock.now / SECOND:g} s"]
        except Exception as error:
            return ["it raised an exception:\n" + "".join(format_exception(error))]
        breaches = [each.breach for each in self.witnesses.all if each.breach]
        problems = [*self._delivery(outcome), *self._ending(outcome), *breaches, *self._leftovers()]
        return list(dict.fromkeys(problems))

    def serve(self, protocol: Entrant, service: Service) -> Contender:
        return super().serve(protocol, self.witnesses.serving(service))

    def _origin(self, site: Site) -> Origin:
        return self.witnesses.reaching(super()._origin(site))

    def _delivery(self, outcome: Outcome[Any]) -> list[str]:
        if self.trial.forges and not outcome.suite:
            return []
        found = self.witnesses.misdelivered(self.contender.offers)
        return found or [f"the workload says that {WRONG_BYTES}"] * (
            WRONG_BYTES in (outcome.reason or "")
        )

    def _ending(self, outcome: Outcome[Any]) -> list[str]:
        if outcome.status != "ok" and not outcome.reason:
            return ["it failed without a reason"]
        if outcome.status in ("ok", "unsupported") or not self.trial.passable:
            return []
        sent = outcome.measurement
        if outcome.status == "timeout" and isinstance(sent, Arrivals) and sent.written:
            is_lossy = sent.delivery == "unordered" and not self.contender.offers.reliable_unordered
            if is_lossy or isinstance(self.trial.workload, Voice):  # each was lost, or too late
                return []
        return [f"it failed on a passable path: {outcome.reason}"]

    def _leftovers(self) -> list[str]:
        network = self.network
        hosts, sides = network.hosts, ["client", "server"]
        if self._server_may_wait:
            hosts, sides = [self.client], ["client"]
        owners = {type(owner).__name__ for host in hosts for owner in host.memory.entries}
        timers = Counter(map(_name, running_timers(network.clock)))
        return [
            *(f"a ledger entry is left for {name}" for name in sorted(owners)),
            *(f"a timer is left for {name}" for name in sorted(timers - self._standing_timers())),
            *(
                f"the {each.side} never got connection_lost"
                for each in self.witnesses.all
                if each.side in sides and not each.lost and (each.made or each.side == "client")
            ),
        ]

    @property
    def _server_may_wait(self) -> bool:
        """For ever, for a client whose end it had no way to learn of."""
        may_vanish = self._moves or not self.trial.passable
        is_patient = not self.conditions.server.capacity.defences.idle_timeout
        return not self.contender.offers.reliable or (may_vanish and is_patient)

    def _standing_timers(self) -> Counter[str]:
        """Those that servers ran before their first packet came, such as a key's rotation."""
        if self._standing is None:
            timers = running_timers(self.network.clock)
            self._standing = Counter(_name(t) for t in timers if t.cpu is not self.client.cpu)
        return self._standing


def _name(timer: CpuTimer) -> str:
    return getattr(timer.callback, "__qualname__", type(timer.callback).__name__)
