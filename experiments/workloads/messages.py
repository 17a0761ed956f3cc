"""Numbered messages of one size, with the times at which each was written, left and arrived."""

from collections import deque
from dataclasses import dataclass, replace
from functools import partial
from math import ceil, inf
from typing import Annotated, Any, ClassVar

from pydantic import Field

from experiments.config import keys
from experiments.config.readers import quantity, whole
from experiments.config.tables import key
from experiments.config.units import SIZE, show_duration, show_size
from experiments.workloads.contender import Unsupported
from experiments.workloads.features import Features
from experiments.workloads.framing import NEEDS, Delivery, Framed, Unordered, best
from experiments.workloads.run import Run
from experiments.workloads.service import WRONG_BYTES, Program
from experiments.workloads.workload import Client, Direction, Measurement, Process, Workload
from protocols.minion import DatagramProtocol, DatagramTransport
from protocols.runtime import MS, SECOND
from protocols.streams import StreamProtocol
from sim import Host, Seeds

MessageSize = Annotated[int, quantity(SIZE, "4B", "64KiB")]
Count = Annotated[int, whole(1, 5_000_000)]
Streams = Annotated[int, whole(1, 100)]
_NUMBER = 4  # bytes, at the start of a message
_GREETING = b"\xff" * _NUMBER  # in place of a number
_DRAIN = 2 * SECOND  # the wait for the last messages, where some may never come


def number_of(message: bytes) -> int:
    return int.from_bytes(message[:_NUMBER])


@dataclass(frozen=True, kw_only=True)
class Arrivals(Measurement):
    """By message, in nanoseconds of the clock."""

    count: int
    written: list[int]
    left: dict[int, int]
    """When its first byte first left the host, if the protocol said."""
    arrived: dict[int, int]
    """In the order in which the application had them."""
    deadline: int
    """The longest delay that is not late."""

    def results(self) -> dict[str, Any]:
        """The percentiles are by nearest rank, of the messages that arrived."""
        delays = sorted(delay for delay in self.delays if delay < inf)
        ranks = {percent: ceil(percent * len(delays) / 100) - 1 for percent in (50, 95, 99)}
        return {
            "delivery": self.delivery,
            **{f"delay_p{p}_s": delays[at] / SECOND if delays else None for p, at in ranks.items()},
            "deadline_s": self.deadline / SECOND,
            "late_share": sum(delay > self.deadline for delay in delays) / self.count,
            "lost_share": (self.count - len(delays)) / self.count,
        }

    @property
    def delays(self) -> list[float]:
        """From the write. Infinite for one that never came."""
        arrived = self.arrived
        return [arrived[n] - self.written[n] if n in arrived else inf for n in range(self.count)]

    def on_time(self, deadline: int) -> list[bool]:
        return [delay <= deadline for delay in self.delays]

    def held_back(self, deadline: int) -> list[bool]:
        """Which crossed quickly enough, but were late because they waited to leave."""
        return [
            not on_time and self.arrived.get(number, inf) - self.left.get(number, 0) <= deadline
            for number, on_time in enumerate(self.on_time(deadline))
        ]


@dataclass(frozen=True, kw_only=True)
class MessageService(Program):
    host: Host
    delivery: str
    is_lossy: bool
    filling: bytes
    """What follows each message's number."""
    runs: list["_Run"]
    """The server's applications belong to the last."""


class Messages(Workload[MessageService, Arrivals]):
    """Its `timeout` is for the connection, and again for what is left when the last one is due."""

    size: MessageSize = key("Of each message.", 200)
    count: Count = key("How many.", 100)
    interval: keys.Moment = key("Between them. With 0, as fast as they are taken.", 20 * MS)
    direction: Direction = key("down or up.", "down")
    streams: Streams | None = key("Keep order in each of so many. A message's is drawn at random.")
    delivery: Delivery | None = key("ordered, streams or unordered.  [default: the best offered]")
    deadline: keys.Duration | None = key("A longer delay is late.  [default: the path's RTT]")
    urgent_every: Count | None = Field(default=None, exclude=True)
    """One in so many passes those that wait, where it can."""
    established: bool = Field(default=False, exclude=True)
    """Whether the handshake is over before the start."""

    bears_loss = True
    shown = ("delay_p99_s", "delay_p95_s", "delay_p50_s", "late_share", "lost_share")
    lead: ClassVar[int] = 0
    """The least time from the start to the first message."""
    is_live: ClassVar[bool] = False
    """Whether messages that are still missing at the end are lost, and no failure."""

    @property
    def longest(self) -> int:
        return self.timeout + self.count * self.interval

    def describe(self) -> str:
        words = [f"{self.count:,} messages of {show_size(self.size)} {self.direction}"]
        words += [f"one each {show_duration(self.interval)}"] * bool(self.interval)
        words += [f"{self.streams} streams"] * bool(self.streams)
        words += [f"late after {show_duration(self.deadline)}"] if self.deadline else []
        return ", ".join(words)

    def frame(self, application: DatagramProtocol) -> Framed:
        return Framed(application, self.size)

    def is_urgent(self, number: int) -> bool:
        return self.urgent_every is not None and (number + 1) % self.urgent_every == 0

    def service(self, server: Host, seeds: Seeds, offered: Features) -> MessageService:
        useful = ["streams"] if self.streams else ["unordered"] * (self.size <= offered.message)
        delivery = self.delivery or best(offered, useful if offered.stream else ["unordered"])
        is_down = self.direction == "down"
        needs = replace(NEEDS[delivery], upload=self.size * (1 if is_down else self.count))
        runs = list[_Run]()
        return MessageService(
            lambda: runs[-1].application(is_sender=is_down),
            needs,
            host=server,
            delivery=delivery,
            is_lossy=delivery == "unordered" and not offered.reliable_unordered,
            filling=server.random(self.size - _NUMBER),
            runs=runs,
        )

    def run(self, client: Client, service: MessageService) -> Process[Arrivals]:
        service.runs.append(run := _Run(self, client, service))
        if self.established:
            client.host.run(run.connect)
            client.network.run_until_quiet()
        return run.measure()


class _Run(Run):
    """To be sent messages, the client greets the server on each stream with one of the same size.

    A connection on which nothing of the run's has come is a stranger's, and is left alone.
    Where messages may be lost, a client that has moved may connect again, and start over so.
    """

    def __init__(self, plan: Messages, client: Client, service: MessageService) -> None:
        super().__init__(client)
        self._plan = plan
        self._service = service
        self._is_up = plan.direction == "up"
        self.greeting = _GREETING + service.filling
        self._sender = client.host if self._is_up else service.host
        self._receiver = service.host if self._is_up else client.host
        self._streams = plan.streams if plan.streams and service.delivery == "streams" else 1
        self._rng = client.network.seeds.stream("streams")
        self._lanes: deque[_End] = deque(maxlen=self._streams)  # the sender's latest
        self._near: deque[DatagramTransport] = deque(maxlen=self._streams)  # the client's
        self._is_heard = False  # since the client's last greeting on a new connection
        self._timer = self._sender.timer(self._tick)
        self._due: int | None = None  # the first message, once the measurement has started
        self._begun = self.clock.event()
        self._written: list[int] = []
        self._left: dict[int, int] = {}
        self._arrived: dict[int, int] = {}

    def measure(self) -> Process[Arrivals]:
        plan = self._plan
        start = self.clock.now
        rtt = self.client.network.path.rtt
        self._due = start + plan.lead
        if plan.established:
            self._sender.run(self._begin, self._receiver.address)
        else:
            self.client.host.run(self.connect)
        if not self._is_up and self._service.is_lossy:
            self.clock.process(self._keep_greeting())
        yield self._begun | self.ended | self.clock.timeout(plan.lead + plan.timeout)
        bears_loss = plan.is_live or self._service.is_lossy
        if self._begun.triggered:
            length = self._due + plan.count * plan.interval - self.clock.now
            yield self.ended | self.clock.timeout(length + (_DRAIN if bears_loss else plan.timeout))
        if isinstance(self.error, Unsupported):
            raise self.error
        is_whole = len(self._arrived) >= (1 if bears_loss else plan.count)
        progress = f"{len(self._arrived)} of {plan.count} messages arrived"
        sent = [self._left[0]] if 0 in self._left else []
        return Arrivals(
            **self.ending(start, sent, self._arrived.values(), is_whole, progress, self._last_due),
            delivery=self._service.delivery,
            count=plan.count,
            written=self._written,
            left=self._left,
            arrived=self._arrived,
            deadline=plan.deadline or max(rtt, self.client.network.path.rtt),
        )

    def connect(self) -> None:
        self.client.connect(self.application(self._is_up))

    def application(self, is_sender: bool) -> StreamProtocol:
        end = _End(self, is_sender, is_client=is_sender == self._is_up)
        return Unordered(end) if self._service.delivery == "unordered" else self._plan.frame(end)

    def on_made(self, end: "_End") -> None:
        if (most := end.transport.max_size) < self._plan.size:
            self.end(Unsupported(f"an unordered message has at most {most:,} bytes here"))
            end.transport.close()
            return
        if end.is_client:
            self._near.append(end.transport)
            self.opened(end.transport)
            if len(self._near) == 1 < self._streams:  # once `connect` has returned
                self.clock.call_at(self.client.host.now, self.client.host.run, self._open_others)
            if not self._is_up:
                self._is_heard = False
                end.transport.send(self.greeting)
        if end.is_sender:
            self._lanes.append(end)
            (self.fill if self._begun.triggered else self._begin)()

    def on_message(self, message: bytes) -> None:
        number = number_of(message)
        if number >= len(self._written) or message[_NUMBER:] != self._service.filling:
            self.end(ValueError(f"{WRONG_BYTES} after {len(self._arrived)} messages"))
        elif not self.is_over:
            self._is_heard = True
            self._arrived.setdefault(number, self._receiver.now)
            if len(self._arrived) == self._plan.count:
                self.end()

    def on_lost(self, end: "_End", error: Exception | None) -> None:
        """Where messages may be lost, the server's end may be one that the client moved from."""
        if end.is_client or not self._service.is_lossy:
            self.end(error or EOFError("the connection closed before the last message"))

    def fill(self) -> None:
        """A paced sender keeps its own time, whatever becomes of its messages."""
        if self._begun.triggered and not self._plan.interval:
            while self._has_more and not any(lane.is_paused for lane in self._lanes):
                self._send()

    @property
    def _last_due(self) -> int:
        """When the last message would have come, had it been as quick as any."""
        if len(self._written) < self._plan.count:
            return self.clock.now
        delays = (time - self._written[number] for number, time in self._arrived.items())
        return self._written[-1] + min(delays, default=0)

    @property
    def _has_more(self) -> bool:
        return len(self._written) < self._plan.count and not self.is_over

    def _open_others(self) -> None:
        for _ in range(1, self._streams):
            self.client.open_stream(self.application(self._is_up))

    def _keep_greeting(self) -> Process[None]:
        yield self.clock.timeout(SECOND)
        while not self.is_over:
            for transport in () if self._is_heard else self._near:
                self.client.host.run(partial(transport.send, self.greeting))
            yield self.clock.timeout(SECOND)

    def _begin(self) -> None:
        if self._due is None or len(self._lanes) != self._streams or self._begun.triggered:
            return
        self._begun.succeed()
        if self._due > self._sender.now:
            self._timer.start(self._due)
        else:
            self._due = self._sender.now
            self._tick()

    def _tick(self) -> None:
        self.fill()
        if self._plan.interval and self._has_more:
            self._send()
            self._timer.start(self._written[-1] + self._plan.interval)

    def _send(self) -> None:
        number = len(self._written)
        self._written.append(self._sender.now)
        message = number.to_bytes(_NUMBER) + self._service.filling
        lane = self._rng.choice(self._lanes).transport
        lane.send(message, partial(self._on_send, number), self._plan.is_urgent(number))

    def _on_send(self, number: int) -> None:
        self._left[number] = self._sender.now


class _End(DatagramProtocol):
    """Of one stream, at either host."""

    def __init__(self, run: _Run, is_sender: bool, is_client: bool) -> None:
        self.is_sender = is_sender
        self.is_client = is_client
        self._is_ours = is_client
        self.is_paused = False
        self._run = run

    def connection_made(self, transport: DatagramTransport) -> None:
        super().connection_made(transport)
        self.is_paused = False
        if self.is_client:
            self._run.on_made(self)

    def datagram_received(self, data: bytes) -> None:
        if not self.is_sender:
            self._is_ours = True
            self._run.on_message(data)
        elif data == self._run.greeting:
            self._is_ours = True
            self._run.on_made(self)

    def pause_writing(self) -> None:
        self.is_paused = True

    def resume_writing(self) -> None:
        self.is_paused = False
        self._run.fill()

    def connection_lost(self, error: Exception | None) -> None:
        if self._is_ours:
            self._run.on_lost(self, error)
