"""What a workload is: its keys, the server's application, and the client's process."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Generic, Self, TypeVar

import simpy

from experiments.config import Table, keys
from experiments.config.readers import one_of
from experiments.config.tables import key
from experiments.workloads.features import Features
from experiments.workloads.service import Service
from protocols.runtime import SECOND
from protocols.streams import StreamProtocol
from sim import Host, Network, Seeds

T = TypeVar("T")
Process = Generator[simpy.Event, Any, T]
Connect = Callable[[StreamProtocol], object]
Direction = Annotated[str, one_of(("down", "up"), "direction")]


@dataclass(frozen=True)
class Origin:
    """How a client reaches one server, by the trial's protocol."""

    connect: Connect
    """For a cold client, after a look-up."""
    connect_again: Connect
    """For one that has looked the server up."""
    open_stream: Connect
    """In the last connection to this server."""


@dataclass(frozen=True)
class Client:
    host: Host
    network: Network
    origins: Sequence[Origin]
    """One for each of the service's `servers`."""

    def connect(self, application: StreamProtocol) -> None:
        self.origins[0].connect(application)

    def open_stream(self, application: StreamProtocol) -> None:
        self.origins[0].open_stream(application)


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """How a run ended. Times count from its start; None was never reached. A workload adds more."""

    status: str = "ok"
    reason: str | None = None
    first_send_s: float | None = None
    first_byte_s: float | None = None
    complete_s: float | None = None
    stall_s: float | None = None
    """The longest time, from the first byte on, for which the receiver waited for more."""
    delivery: str = "ordered"
    """Or "streams" or "unordered": what the protocol was asked for, and gave."""
    close: Callable[[], object] = field(default=lambda: None, repr=False, compare=False)
    """Ends the client's connection, which the run leaves open."""

    def results(self) -> dict[str, Any]:
        """The workload's own fields of the row: numbers, text, or lists of numbers."""
        return {}

    def as_flow(self) -> tuple[str, float | None] | None:
        """Its direction and goodput, if it takes all that it can of the path, as a flow does."""
        return None


S = TypeVar("S", bound=Service)
M = TypeVar("M", bound=Measurement)


class Workload(Table, Generic[S, M]):
    state: keys.State = key("cold (with a look-up), known or resumed.", "known")
    start: keys.Moment | None = key("How long the path and other traffic run first.")
    timeout: keys.Duration = key("In simulated time.", 120 * SECOND)

    bears_loss: ClassVar[bool] = False
    """Whether it can run on a protocol that repairs nothing."""
    shown: ClassVar[tuple[str, ...]] = ("complete_s", "first_byte_s")
    """The fields of its summary, from `fields.TITLES`. The first is the one to plot."""

    @property
    def longest(self) -> int:
        """About the most time that a run takes."""
        return self.timeout

    def cases(self) -> Sequence[Self]:
        """Those that get a row each, such as a file's pages."""
        return [self]

    def case(self) -> dict[str, Any]:
        """The fields that tell one of `cases` from the others, in every row."""
        return {}

    def describe(self) -> str:
        """A few words for a heading."""
        return type(self).__name__

    @abstractmethod
    def service(self, server: Host, seeds: Seeds, offered: Features) -> S:
        """The server's application. A protocol that lacks what it `needs` is `unsupported`."""

    @abstractmethod
    def run(self, client: Client, service: S) -> Process[M]:
        """The process is measured. What is done before it is returned is set-up, with no faults.

        For a client that resumes, it runs twice with one service.
        """

    def run_earlier(self, client: Client, service: S, patience: int) -> Process[M]:
        """The first of those two, which must not fail merely because a full handshake is slow."""
        return self.at(timeout=max(self.timeout, patience)).run(client, service)
