"""What a longer first flight from the server costs, in time to the first response byte.

The `curve` lengthens a minimal chain, with CPUs that take no time, so each of its steps is the
network's. A `suite` is a named one with a real chain and CPU, on the same path. `lte` has those
suites again, with loss. McTiny sends no chain and has one suite, so it has one value for each path.
"""

from bisect import bisect_right
from dataclasses import replace
from typing import Annotated

from experiments.config import Conditions
from experiments.config.keys import (
    Controller,
    Cpu,
    Delay,
    InitialWindow,
    Several,
    Share,
    SuiteName,
    Trials,
)
from experiments.config.readers import one_of, usable, whole
from experiments.config.units import DURATION
from experiments.contenders.tls import Tls13
from experiments.experiment import Experiment, Parameters, Row, grid
from experiments.experiment.terms import Terms
from experiments.studies.pq_migration.report import DEEP_QUEUE, MCTINY, lossy, steps, summary
from experiments.testbed import Testbed
from experiments.workloads import Request, Service
from protocols.runtime import MS, SECOND
from sim import Network, Profile, Seeds

_PROTOCOLS = ("tls13", "quic", "turbotls", "kemtls", MCTINY)
_LADDERS = {"mlkem768+p256": range(1, 100), "mlkem768+mldsa44": range(10, 32)}
"""Numbers of authorities, for flights from 2 to 37 kB and from there to 120 kB."""
_REQUEST = Request(response=100)


class MigrationParameters(Parameters, Terms):
    protocols: Several[Annotated[str, one_of(_PROTOCOLS, "protocol")]] = _PROTOCOLS
    suites: Several[SuiteName] = (
        "p256",
        "hybrid",
        "pq",
        "mlkem768+mldsa65",
        "mlkem1024+mldsa87",
        "mlkem512+slhdsa128f",
    )
    cc: Controller = "cubic"
    initial_window: InitialWindow = 10
    cpu: Cpu = Profile.named("default")
    rtt: Annotated[Delay, usable(DURATION, "20ms", "10s", "a step is a round trip")] = 100 * MS
    """Of the path without loss."""
    stride: Annotated[int, whole(1, 100)] = 2
    """How many certificates each point of the curve adds."""
    losses: Several[Share] = (0, 0.01, 0.03, 0.05)
    """On LTE, each way."""
    trials: Trials = 36
    """By default the fewest that bound the 90th percentile."""
    dear_trials: Trials = 6
    """The most that McTiny gets."""


def points(parameters: MigrationParameters) -> list[Row]:
    rungs = [(s, n) for s, ladder in _LADDERS.items() for n in ladder[:: parameters.stride]]
    losses = [round(100 * loss, 12) for loss in parameters.losses]
    found: list[Row] = []
    for name in parameters.protocols:
        suites = [None] if name == MCTINY else parameters.suites
        if name != MCTINY:
            found += [
                {"part": "curve", "protocol": name, "suite": s, "issuers": n} for s, n in rungs
            ]
        found += grid(part=["suite"], protocol=[name], suite=suites)
        # TurboTLS's requests can overflow the uplink's queue, whose size we chose.
        deep = (0, 1) if name == "turbotls" else (0,)
        found += grid(part=["lte"], protocol=[name], deep=deep, suite=suites, loss_percent=losses)
    return found


def measure(parameters: MigrationParameters, point: Row, seeds: Seeds) -> list[Row]:
    protocol = point["protocol"]
    conditions = Conditions.of(own=parameters.own).given(parameters)
    trials = 1
    if point["part"] == "curve":
        conditions = conditions.at(issuers=point["issuers"], cpu="free")
    elif point["part"] == "lte":
        conditions = conditions.at(preset="lte", rtt=None, loss=point["loss_percent"] / 100)
        conditions = conditions.at(queue_up=DEEP_QUEUE) if point["deep"] else conditions
        trials = parameters.trials
    if protocol == MCTINY:
        trials = min(trials, parameters.dear_trials)
        flight = None
    else:
        conditions = conditions.at(suite=point["suite"])
        flight = _flight_bytes(protocol, conditions, seeds)
    return [
        {"flight_bytes": flight} | _trial(protocol, conditions, replace(seeds, trial=trial))
        for trial in range(trials)
    ]


def _flight_bytes(protocol: str, conditions: Conditions, seeds: Seeds) -> int:
    """The records that answer a ClientHello. QUIC and TurboTLS carry TLS 1.3's messages."""
    bed = Testbed(conditions, seeds)
    bed.serve(protocol if protocol == "kemtls" else "tls13", Service(b"?", b"!"))
    assert isinstance(bed.contender, Tls13)
    client = bed.contender.client_engine(bed.client)
    server = bed.contender.server_engine(bed.server)
    client.start()
    server.start()
    list(server.receive(client.take_output()))
    return len(server.take_output())


def _trial(protocol: str, conditions: Conditions, seeds: Seeds) -> Row:
    bed = Testbed(conditions, seeds)
    outcome = bed.run(protocol, _REQUEST, waits := _Waits())
    first_byte = outcome.first_byte_s
    return {
        "trial": seeds.trial,
        "rtt_ms": bed.network.path.rtt / MS,
        "status": outcome.status,
        "first_byte_ms": first_byte and round(first_byte * SECOND / MS, 2),
        "waits": "; ".join(waits.limits()),
        "fallback": outcome.fallback_reason,
    }


class _Waits:
    """What held the server's flight back, each time that it stopped for half a round trip."""

    def attach(self, network: Network) -> None:
        self._least = network.path.rtt // 2
        self._sent: list[int] = []
        self._held: list[tuple[int, str]] = []
        network.servers.on_send.append(lambda _: self._sent.append(network.clock.now))
        (server,) = network.servers.hosts.values()

        def log(event: str, /, **fields: object) -> None:
            if event == "blocked":
                self._held.append((server.now, str(fields["limit"])))

        server.log = log

    def limits(self) -> list[str]:
        found = {}
        for time, limit in self._held:
            after = bisect_right(self._sent, time)
            if after < len(self._sent) and self._sent[after] - time >= self._least:
                found[after] = limit
        return list(found.values())


QUICK = {
    "protocols": "tls13,quic,turbotls,kemtls",
    "suites": "pq",
    "stride": 35,
    "losses": "5%",
    "trials": 2,
}
FIGURES = {"steps": steps, "lte": lossy}
EXPERIMENT = Experiment(MigrationParameters, QUICK, points, measure, summary, FIGURES)
