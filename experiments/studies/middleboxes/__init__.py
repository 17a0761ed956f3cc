"""Every protocol against every middlebox: it works, it falls back at some cost, or it fails.

Each cell is the exchange of `firstflight compare` through one box, set against the same exchange
with none. A resumed client's earlier connection met the box too.

A box stands beside the client. So a forger wins every race, though it can end a QUIC connection
only during the handshake; and at `udp-one-reply`, each acknowledgment admits the next packet.
"""

from typing import Annotated

from experiments.config import Conditions, InputError
from experiments.config.keys import Cpu, Duration, Several, Size, State, Trials
from experiments.config.readers import one_of
from experiments.contenders import NAMES
from experiments.experiment import Experiment, PathParameters, Row, grid
from experiments.experiment.terms import Terms
from experiments.studies.middleboxes.report import NO_BOX, matrix, summary
from experiments.testbed import Testbed
from experiments.workloads import Request
from netmodels.middleboxes import MIDDLEBOXES
from protocols.runtime import SECOND
from sim import Profile, Seeds

_VARIANTS: dict[str, tuple[str, dict[str, object]]] = {
    "quic-keep-alive": ("quic", {"keep_alive": SECOND}),
    "turbotls-psk": ("turbotls", {"two_stage": True}),
}
_PROTOCOLS = tuple(
    each for name in NAMES for each in (name, *(v for v in _VARIANTS if _VARIANTS[v][0] == name))
)
_BY_CHANCE = ("attacker-alter",)


class MiddleboxParameters(PathParameters, Terms):
    protocols: Several[Annotated[str, one_of(_PROTOCOLS, "protocol")]] = _PROTOCOLS
    middleboxes: Several[Annotated[str, one_of(MIDDLEBOXES, "middlebox")]] = tuple(MIDDLEBOXES)
    """One at a time."""
    states: Several[State] = ("known", "resumed")
    request: Size = 100
    response: Size = 40_000
    """By default more than an initial window, so that the server must hear from the client."""
    trials: Trials = 10
    """Through a box, or on a path, that acts at random. The others need one."""
    timeout: Duration = 120 * SECOND
    cpu: Cpu = Profile.named("default")


def points(parameters: MiddleboxParameters) -> list[Row]:
    if parameters.rtt == 0:
        raise InputError("rtt must be more than 0ms: costs are counted in round trips")
    boxes = (NO_BOX, *parameters.middleboxes)
    by_chance = (
        boxes
        if Conditions().given(parameters).at(middleboxes=NO_BOX).path.is_random
        else _BY_CHANCE
    )
    return [
        cell | {"trial": trial}
        for cell in grid(state=parameters.states, protocol=parameters.protocols, middlebox=boxes)
        for trial in range(parameters.trials if cell["middlebox"] in by_chance else 1)
    ]


def measure(parameters: MiddleboxParameters, point: Row, seeds: Seeds) -> list[Row]:
    name, own = _VARIANTS.get(point["protocol"], (point["protocol"], {}))
    conditions = Conditions.of(own=parameters.own | own).given(parameters)
    bed = Testbed(conditions.at(middleboxes=point["middlebox"]), seeds)
    keys = parameters.model_dump(include={"request", "response", "timeout"})
    outcome = bed.run(name, Request(state=point["state"], **keys))
    trips = outcome.complete_s and round(outcome.complete_s * SECOND / bed.network.path.rtt, 3)
    fields = {field: getattr(outcome, field) for field in ("status", "fallback", "reason")}
    return [fields | {"round_trips": trips}]


QUICK = {"protocols": "tfo,tls13,quic,minimalt,tcpcrypt,turbotls,turbotls-psk", "trials": 2}
EXPERIMENT = Experiment(
    MiddleboxParameters, QUICK, points, measure, summary, {"middleboxes": matrix}
)
