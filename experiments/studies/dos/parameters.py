"""The study's parameters, all at full scale, and its points: each server meets each attack."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, model_validator

from experiments.attackers import ATTACKS
from experiments.config import InputError
from experiments.config.attacker import ADDRESSES, READ_GAP, Addresses, AttackName, ReadGap
from experiments.config.keys import (
    Cores,
    Cpu,
    Delay,
    Memory,
    Rate,
    Several,
    Size,
    SuiteName,
)
from experiments.config.readers import number, one_of, quantity, whole
from experiments.config.units import DURATION
from experiments.contenders import ProtocolName, contender
from experiments.experiment import Parameters, Row
from experiments.experiment.terms import Terms
from protocols.defences import LEVELS
from protocols.runtime import MS, SECOND
from sim import Profile

PACKET_FLOODS = ("garbage", "replay")
"""They open nothing new. Unscaled they are a million packets a second, so their check is brief."""
_BRIEF_PATIENCE = 500 * MS
_PROTOCOLS = (
    "tcp",
    "tls13",
    "quic",
    "minimalt",
    "tcpcrypt",
    "mctiny",
    "turbotls",
)
_SWITCH = {"on": "protocol", "off": "none"}


def _level(name: object) -> object:
    return _SWITCH.get(str(name).strip().lower(), name)


_Level = Annotated[str, one_of(LEVELS, "level of defences"), BeforeValidator(_level)]


class DosParameters(Parameters, Terms):
    protocols: Several[ProtocolName] = _PROTOCOLS
    attacks: Several[AttackName] = tuple(ATTACKS)
    defences: Several[_Level] = ("operator", "protocol", "none")
    """`on` is protocol, and `off` is none."""
    attacker_cores: Several[Cores] = (4,)
    """The most are the attacker's. One seed shows what fewer would change."""
    addresses: Several[Addresses] = (ADDRESSES,)
    """The first are the attacker's. One seed shows what the others would change."""
    size_scales: Several[Annotated[float, number(0.01, 100)]] = (1.0, 0.5, 2.0)
    """Factors on every size in the server's memory, in the same way."""
    suite: SuiteName = "p256"
    costly_suites: Several[SuiteName] = ("pq",)
    """`costly` meets these too, at the first level of defences."""
    cpu: Cpu = Profile.named("default")
    cores: Cores = 1
    memory: Memory = 256 * 10**6
    rate: Rate = 10**9
    rtt: Delay = 20 * MS
    idle_timeout: Annotated[int, quantity(DURATION, "10s", "10min")] | None = None
    """The operator's."""
    longest_wait: Annotated[int, quantity(DURATION, "10s", "2h")] = 300 * SECOND
    """How long an attack may build up state before the honest clients come."""
    response: Size = 1000
    """What an honest client asks for."""
    download: Size = 100_000
    """What a slow reader asks for."""
    read_gap: ReadGap = 10 * SECOND
    operator_read_gap: ReadGap = READ_GAP
    """A slow reader's pace below `operator`, and there. It is taken to have learnt what works."""
    clients: Annotated[int, whole(3, 1000)] = 24
    patience: Annotated[int, quantity(DURATION, "100ms", "8s")] = 2 * SECOND
    """A client is denied if it has waited this much longer than a quiet server would take."""
    trials: Annotated[int, whole(1, 100)] = 6
    """Seeds for each threshold. An interval needs six."""
    steps: Annotated[int, whole(1, 32)] = 4
    """How many bandwidths the search tells apart in each factor of ten."""
    scale: Annotated[int, whole(1, 200)] = 125
    unscaled: Literal["none", "sample", "all"] = "none"
    """Which searches to repeat at full scale."""

    @model_validator(mode="after")
    def _suits_the_method(self) -> Self:
        if self.rate < 10**7 or self.memory < 16 * 10**6:
            raise InputError("rate must be at least 10Mbit and memory 16MB: scale divides them")
        if self.rtt > 500 * MS:
            raise InputError("rtt must be at most 500ms: an attack may have only a second to begin")
        return self


QUICK = {
    "protocols": "tls13",
    "attacks": "spoofed,idle",
    "defences": "none",
    "attacker_cores": 1,
    "clients": 6,
    "trials": 1,
    "steps": 2,
}


def points(parameters: DosParameters) -> list[Row]:
    usual = {"suite": parameters.suite, "patience_ms": parameters.patience / MS}
    found: list[Row] = [
        {"protocol": protocol, "attack": attack} | usual
        for protocol in parameters.protocols
        for attack in parameters.attacks
    ]
    found += [
        point | {"suite": suite}
        for point in found
        if point["attack"] == "costly" and contender(point["protocol"]).takes_suite
        for suite in parameters.costly_suites
        if suite != parameters.suite
    ]
    if parameters.unscaled != "sample" or parameters.patience <= _BRIEF_PATIENCE:
        return found
    floods = [point for point in found if point["attack"] in PACKET_FLOODS]
    return found + [point | {"patience_ms": _BRIEF_PATIENCE / MS} for point in floods[:1]]
