"""What the harness needs to know of a protocol."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

from experiments.workloads.request import Service
from protocols.congestion import CONTROLLERS, Policy
from protocols.ip import Address
from protocols.streams import StreamProtocol
from protocols.tcp import Settings
from sim import Host, Seeds

SERVER_NAME = "server.example"


class Unsupported(Exception):
    """The protocol cannot run as asked. The message is the trial's reason."""


@dataclass(frozen=True)
class Options:
    cc: str | None = None
    """None is each protocol's own default."""
    initial_window: int | None = None
    """In packets. None is each protocol's own default."""
    suite: str = "p256"
    issuers: int = 1
    """How many authorities stand above the server's certificate. With none, it is self-signed."""


class Contender(ABC):
    """One protocol in one trial: a server, and any number of clients."""

    title: ClassVar[str]
    summary: ClassVar[str]
    layers: ClassVar[str | None] = None
    """The module with its scapy layers, and a `describe(packet)` that names what they hold."""
    default_policy: ClassVar[Policy] = Policy()
    resumes: ClassVar[bool] = False
    """Whether a second connection uses all that the protocol could keep from the first."""

    suite: str | None = None
    """The public-key algorithms, or None where nothing is encrypted."""
    authenticated = False
    """Whether the client learns who the server is."""
    post_quantum = False

    def __init__(self, options: Options, seeds: Seeds) -> None:
        self.options, self.seeds = options, seeds
        default = self.default_policy
        self.policy = replace(
            default,
            controller=CONTROLLERS[options.cc] if options.cc else default.controller,
            initial_window=options.initial_window or default.initial_window,
        )
        self.tcp_settings = Settings(congestion=self.policy)
        self.fallback: str | None = None
        """What a connection fell back to."""
        self.key_log: list[str] = []

    @property
    def cc(self) -> str:
        return self.policy.controller.__name__.lower()

    @abstractmethod
    def serve(self, host: Host, service: Service) -> None:
        """Start the server, or raise `Unsupported`. Nothing here is timed."""

    def prepare(self, host: Host, server: Address) -> None:  # noqa: B027
        """Do what a client can do ahead of a connection. Nothing here is timed."""

    @abstractmethod
    def connect(self, host: Host, server: Address, application: StreamProtocol) -> None: ...
