"""Parts for a plug-in, or for a network built by hand. docs/plugins.md shows them at work."""

from typing import Any

from experiments.contenders import Contender, Unsupported, choose_protocol, contender
from experiments.contenders.tcp import PlainTcp
from experiments.harness.conditions import Conditions
from experiments.harness.experiment import Experiment, Parameters
from experiments.workloads.request import Service
from experiments.workloads.visits import visit
from protocols.codec import BadPacket
from protocols.crypto.exchange import X25519, KeyExchange
from protocols.crypto.kem import Kem
from protocols.crypto.signatures import Signature
from protocols.crypto.symmetric import AesGcm, digest
from protocols.runtime import MS, SECOND
from protocols.streams import Layer, StreamProtocol
from protocols.tls import Suite
from sim import Network, Seeds

__all__ = [
    "MS", "SECOND", "X25519", "AesGcm", "BadPacket", "Contender", "Experiment", "Kem",
    "KeyExchange", "Layer", "Parameters", "PlainTcp", "Seeds", "Service", "Signature",
    "StreamProtocol", "Suite", "Unsupported", "digest", "network", "protocol", "visit",
]  # fmt: skip


def network(seeds: Seeds = Seeds(), **options: Any) -> Network:
    """One with no hosts yet, from those of `compare`'s options that describe a path or a CPU."""
    scenario = Conditions.of(options).scenario()
    return Network(scenario.path, scenario.profile, seeds)


def protocol(name: str, seeds: Seeds = Seeds(), **options: Any) -> Contender:
    """One that can serve and connect, from `cc`, `initial_window`, `suite` and `option`."""
    name = choose_protocol(name)
    return contender(name)(Conditions.of(options).scenarios([name])[name].options, seeds)
