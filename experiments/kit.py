"""Parts for a plug-in, or for a network built by hand. docs/plugins.md shows them at work."""

from typing import Any

from experiments.config import Conditions, Machine, Options, Path
from experiments.config.flags import OWN, own_options, parse_flags
from experiments.contenders import choose_protocol, contender, read_options
from experiments.contenders.tcp import PlainTcp
from experiments.exchange.comparison import Comparison
from experiments.experiment import Experiment, Parameters, Row
from experiments.testbed import Testbed
from experiments.workloads import Contender, Features, Service, Unsupported
from experiments.workloads.visits import visit
from protocols.codec import BadPacket
from protocols.congestion import Recovery, Sent
from protocols.crypto.exchange import X25519, KeyExchange
from protocols.crypto.kem import KEMS, Kem
from protocols.crypto.signatures import SIGNATURES, Signature
from protocols.crypto.symmetric import AesGcm, digest
from protocols.runtime import MS, SECOND
from protocols.streams import Backpressure, Layer, SendQueue, StreamProtocol
from protocols.tls import Suite
from sim import Network, Seeds

__all__ = [
    "KEMS",
    "MS",
    "SECOND",
    "SIGNATURES",
    "X25519",
    "AesGcm",
    "Backpressure",
    "BadPacket",
    "Contender",
    "Experiment",
    "Features",
    "Kem",
    "KeyExchange",
    "Layer",
    "Parameters",
    "PlainTcp",
    "Recovery",
    "Seeds",
    "SendQueue",
    "Sent",
    "Service",
    "Signature",
    "StreamProtocol",
    "Suite",
    "Unsupported",
    "digest",
    "network",
    "protocol",
    "trial",
    "visit",
]


def network(seeds: Seeds = Seeds(), **options: Any) -> Network:
    """One with no hosts yet, from those of `compare`'s options that describe a path or a CPU.

    It has `add_client()`, `add_server()` and `clock`, a simpy environment that counts nanoseconds.
    """
    path, machine = parse_flags(options, Path, Machine)
    return Testbed(Conditions(path=path, machine=machine), seeds).network


def trial(name: str, seeds: Seeds = Seeds(), **options: Any) -> list[Row]:
    """A row as `compare` gives, from any of its options, or one for each of a file's pages."""
    comparison = Comparison([name], options | {"seed": seeds.seed})
    return [trial.run().outcome.row for trial in comparison.chosen(seeds.trial)]


def protocol(name: str, seeds: Seeds = Seeds(), **options: Any) -> Contender:
    """One to `serve`, `prepare` and `connect`, from the keys of `[options]`, and `option`."""
    name = choose_protocol(name)
    (own,) = read_options([name], own_options(options.pop(OWN, None)))
    (common,) = parse_flags(options, Options)
    return contender(name)(common.with_own(own), seeds)
