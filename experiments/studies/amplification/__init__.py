"""What a server sends to a victim whose address an attacker has borrowed, for each byte sent.

The attacker sends one flight of a real client's packets, once. The victim never answers, so all
that the server sends again is counted too. docs/attacks.md has the method.
"""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Literal

from experiments.attackers.defences import DEFENCES, has_switches
from experiments.config import Conditions, Options
from experiments.config.keys import Duration, Moment, Several, Size, SuiteName
from experiments.config.readers import whole
from experiments.contenders import NAMES, ProtocolName, contender
from experiments.experiment import Experiment, Parameters, Row, grid
from experiments.experiment.terms import Terms
from experiments.studies.amplification.reflector import Flight, Reflector
from experiments.studies.amplification.report import amplification, summary
from experiments.workloads import Service, Unsupported
from protocols.ip.wire import TCP, UDP, Packet
from protocols.runtime import SECOND
from sim import Seeds

_ON = {**DEFENCES["on"], "full_requests": True}
_ENGAGED = _ON | {"syn_queue": 0, "exchange_rate": 0}
_SETTINGS = {"off": DEFENCES["off"], "on": _ON, "any": {}, "engaged": _ENGAGED}
"""SYN cookies and puzzles wait for a flood, which an amplifying attacker need not cause."""
_TRANSPORTS = {"tcp": TCP, "udp": UDP}
_REQUEST = 100


class AmplificationParameters(Parameters, Terms):
    protocols: Several[ProtocolName] = NAMES
    suites: Several[SuiteName] = ("p256", "pq")
    defences: Several[Literal["off", "on", "engaged"]] = ("off", "on", "engaged")
    cases: Several[Literal["first", "resumed", "replayed"]] = ("first", "resumed", "replayed")
    response: Size = 100_000
    """The attacker would ask for the largest that the server has."""
    issuers: Annotated[int, whole(0, 10)] | None = None
    """If given, the chain is minimal, under so many authorities."""
    delays: Several[Moment] = (0, 65 * SECOND)
    """From the end of a connection to its replay. The second outlasts TCP's TIME-WAIT."""
    wait: Duration = 600 * SECOND


def points(parameters: AmplificationParameters) -> list[Row]:
    """Without the suites and the settings that make no difference to a protocol."""
    if parameters.issuers is not None and "chain" in parameters.model_fields_set:
        Options(chain=parameters.chain).with_own({"issuers": parameters.issuers})
    found = []
    for protocol in parameters.protocols:
        kind = contender(protocol)
        suites = {kind(Options(suite=s), Seeds()).suite: s for s in reversed(parameters.suites)}
        asked = [suite for suite in parameters.suites if suite in suites.values()]
        settings = parameters.defences if has_switches(protocol) else ("any",)
        found += grid(protocol=[protocol], asked=asked, defences=settings, case=parameters.cases)
    return found


def measure(parameters: AmplificationParameters, point: Row, seeds: Seeds) -> list[Row]:
    """A row for each flight that the attacker could choose, with its TCP and its UDP apart."""
    delays = parameters.delays if point["case"] == "replayed" else (0,)
    try:
        return [row for delay in delays for row in _try_each(parameters, point, seeds, delay)]
    except Unsupported:
        return []


def _try_each(
    parameters: AmplificationParameters, point: Row, seeds: Seeds, delay: int
) -> Iterator[Row]:
    """Each try has a new server. One more gets nothing, to show what it would send anyway."""
    own = {**parameters.own, **_SETTINGS[point["defences"]]}
    resume = point["case"] != "first"
    conditions = Conditions.of(cpu="free", suite=point["asked"], resume=resume, own=own)
    service = Service.draw(seeds.stream("payload"), _REQUEST, parameters.response)
    new = partial(Reflector, conditions.given(parameters), seeds, point, service, delay)
    control = new()
    common = {
        "delay_s": delay / SECOND,
        "background": control.reflect([], parameters.wait)["drawn"],
    }
    for name, flight in control.flights.items():
        for transport, number in _TRANSPORTS.items():
            if _only(number, flight):
                reflector = new()
                row = reflector.reflect(_only(number, reflector.flights[name]), parameters.wait)
                yield {"flight": name, "transport": transport} | row | common


def _only(transport: int, flight: Flight) -> Flight:
    return [packet for packet in flight if Packet.decode(packet).protocol == transport]


QUICK = {"protocols": "tfo,quic,minimalt,turbotls", "suites": "p256", "response": "30kB"}
EXPERIMENT = Experiment(
    AmplificationParameters, QUICK, points, measure, summary, {"amplification": amplification}
)
