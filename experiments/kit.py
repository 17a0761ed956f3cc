"""Parts for a plug-in, or for a network built by hand. docs/plugins.md shows them at work."""

from typing import Any

from experiments.contenders import Contender, Unsupported, choose_protocol, contender
from experiments.contenders.tcp import PlainTcp
from experiments.harness.conditions import Conditions
from experiments.harness.errors import choose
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
_OF_NETWORK = (
    "path", "rtt", "rate", "queue", "mtu", "ipv6", "loss", "jitter", "drop", "link_trace",
    "middlebox", "cpu", "cpu_speed",
)  # fmt: skip
_OF_PROTOCOL = ("cc", "initial_window", "suite", "option")


def network(seeds: Seeds = Seeds(), **options: Any) -> Network:
    """One with no hosts yet, from those of `compare`'s options that describe a path or a CPU."""
    scenario = _conditions(options, _OF_NETWORK).scenario()
    return Network(scenario.path, scenario.profile, seeds)


def protocol(name: str, seeds: Seeds = Seeds(), **options: Any) -> Contender:
    """One that can serve and connect, from `cc`, `initial_window`, `suite` and `option`."""
    name = choose_protocol(name)
    scenario = _conditions(options, _OF_PROTOCOL).scenarios([name])[name]
    return contender(name)(scenario.options, seeds)


def _conditions(options: dict[str, Any], known: tuple[str, ...]) -> Conditions:
    """Any other option, such as `seed`, would have no effect."""
    return Conditions.of({choose("option", key, known): value for key, value in options.items()})
