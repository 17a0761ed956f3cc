"""What a workload may ask of a protocol. `experiments.contenders` has an adapter for each."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from math import inf
from typing import ClassVar

from dns.rdata import Rdata

from experiments.config import Options
from experiments.config.readers import Reader
from experiments.workloads.features import Features
from experiments.workloads.service import Service
from protocols import dns
from protocols.congestion import CONTROLLERS, Policy
from protocols.ip import Address
from protocols.streams import StreamProtocol
from protocols.tcp import Settings
from protocols.tcp.kernels import KERNELS
from sim import Host, Seeds

SERVER_NAME = "server.example"
TTL = 300


class Unsupported(Exception):
    """The protocol cannot run as asked. The message is the trial's reason."""


class Contender(ABC):
    """One protocol in one trial: a server, and any number of clients."""

    title: ClassVar[str]
    summary: ClassVar[str] = ""
    layers: ClassVar[str | None] = None
    """The module with its scapy layers, and a `describe(packet)` that names what they hold. On UDP
    it may have a `Decoder(machine, key_log)` instead, whose `read(packet)` gives a `Reading`."""
    default_policy: ClassVar[Policy] = Policy()
    offers: ClassVar[Features] = Features(stream=True, reliable=True, upload=inf)
    lacks: ClassVar[Mapping[str, str]] = {}
    """Why it does not offer a feature, where there is more to say than that it does not."""
    knobs: ClassVar[Mapping[str, Reader]] = {}
    """The attributes that a user may set as options, each with its reader."""
    takes_suite: ClassVar[bool] = False
    """Whether `Options.suite` is meant for it."""
    stateless: ClassVar[bool] = False
    """Whether its server keeps nothing for a client, and so cannot know a repeated packet."""

    suite: str | None = None
    """The public-key algorithms, or None where nothing is encrypted."""
    authenticated = False
    """Whether the client learns who the server is."""
    post_quantum = False
    """Whether a recording stays secret from a quantum computer."""
    post_quantum_auth = False
    """Whether such a computer cannot pose as the server."""
    chain: str | None = None
    chain_bytes: int | None = None
    """What a protocol on TLS sends of its chain in a full handshake."""
    fallback_reason: str | None = None
    restarts = 0
    """How often the client has left its connections, and its look-ups, for a new address."""

    def __init_subclass__(cls) -> None:
        """So that a plug-in is never shown under the title of the protocol that it builds on."""
        if "title" not in vars(cls):
            cls.title = cls.__name__

    def __init__(self, options: Options, seeds: Seeds) -> None:
        self.options = options
        self.seeds = seeds
        for name in options.own.keys() & self.knobs.keys():
            setattr(self, name, options.own[name])
        default = self.default_policy
        self.policy = replace(
            default,
            controller=CONTROLLERS[options.cc] if options.cc else default.controller,
            initial_window=options.first_window or default.initial_window,
        )
        self.tcp_settings = Settings(congestion=self.policy, kernel=KERNELS[options.kernel])
        self.fallback: str | None = None
        """What a connection fell back to."""
        self.key_log: list[str] = []
        self.names: dns.Server

    @property
    def cc(self) -> str:
        return self.policy.controller.__name__.lower()

    def require(self, needs: Features) -> None:
        for feature, want in needs.beyond(self.offers).items():
            raise Unsupported(self.lacks.get(feature, f"{self.title} {want}"))

    @abstractmethod
    def serve(self, host: Host, service: Service) -> None:
        """Start the server, or raise `Unsupported`. Nothing here is timed."""

    def prepare(self, host: Host, server: Address) -> None:  # noqa: B027
        """Do what a client can do ahead of a connection. Nothing here is timed."""

    @abstractmethod
    def connect(self, host: Host, server: Address, application: StreamProtocol) -> None:
        """One that offers `unordered` carries an `Unordered` application's messages so."""

    def open_stream(self, host: Host, application: StreamProtocol) -> None:
        """Add a stream to the host's last connection. Only for one that offers `streams`."""
        raise NotImplementedError

    def migrate(self, host: Host) -> bool:
        """The client has a new address. Return whether its connections go on from there."""
        return False

    # For a client that knows only the server's name

    def serve_name(self, resolver: Host, server: Host) -> None:
        """Start a resolver that has the server's records. It follows `serve`, and is not timed."""
        self.names = dns.Server(resolver.udp)
        self.names.publish(SERVER_NAME, TTL, dns.address_record(server.address))

    def prepare_cold(self, host: Host, resolver: Address) -> None:
        """In place of `prepare`. What it sends has time to be answered, and is not timed."""
        self.prepare(host, b"")

    def connect_by_name(self, host: Host, resolver: Address, application: StreamProtocol) -> None:
        restarts = self.restarts

        def on_answer(records: list[Rdata]) -> None:
            if restarts != self.restarts:  # or new streams would join a connection that nobody has
                application.connection_lost(ConnectionAbortedError("the client has moved on"))
            elif records:
                self.connect(host, records[0].to_wire() or b"", application)
            else:
                application.connection_lost(ConnectionError(f"{SERVER_NAME} has no address"))

        kind = dns.address_type(resolver)
        dns.look_up(host.udp, resolver, SERVER_NAME, kind, on_answer, application.connection_lost)
