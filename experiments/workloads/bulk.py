"""One long transfer, of a size or for a time, on one ordered stream."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count, pairwise
from math import inf
from typing import Any, Self

from pydantic import model_validator

from experiments.config import InputError, keys
from experiments.config.tables import key
from experiments.config.units import show_size
from experiments.workloads.features import Features
from experiments.workloads.flows import BulkSource
from experiments.workloads.run import Run
from experiments.workloads.service import WRONG_BYTES, Service
from experiments.workloads.workload import Client, Direction, Measurement, Process, Workload
from protocols.runtime import MS, SECOND
from protocols.streams import StreamProtocol, Transport
from sim import Host, Seeds

_ASK = b"?"
_CONFIRM = b"!"
_BLOCK = 65_521  # a prime, so that no run of lost or repeated packets is likely to match it
_DEFAULT_SIZE = 1_000_000
_MOST_STEPS = 100


@dataclass(frozen=True, kw_only=True)
class Transfer(Measurement):
    direction: str
    goodput_bps: float | None
    """Over the whole run, with its handshake. An upload lasts until the client hears of its end."""
    step_s: float
    goodputs_bps: list[int]
    """At the receiver, in each step of time. The last step may be a shorter one."""

    def results(self) -> dict[str, Any]:
        return {
            "goodput_bps": self.goodput_bps,
            "goodput_step_s": self.step_s,
            "goodput_over_time_bps": self.goodputs_bps,
        }

    def as_flow(self) -> tuple[str, float | None]:
        return self.direction, self.goodput_bps or 0


@dataclass
class _Progress:
    """How many bytes the receiver had, at each time."""

    host: Host
    times: list[int] = field(default_factory=list)
    totals: list[int] = field(default_factory=lambda: [0])

    def add(self, size: int) -> None:
        self.times.append(self.host.now)
        self.totals.append(self.totals[-1] + size)

    def rate(self, start: int, end: int) -> float:
        before, after = (self.totals[bisect_right(self.times, time)] for time in (start, end))
        return 8 * (after - before) * SECOND / (end - start)


@dataclass(frozen=True, kw_only=True)
class BulkService(Service):
    """The client asks for a download with one byte, and the server confirms an upload with one."""

    size: int | None
    block: bytes
    uploads: list[_Progress]
    """What arrives is counted in the last."""

    @property
    def needs(self) -> Features:
        upload = len(self.request) or self.size or inf
        return Features(stream=self.size is None, reliable=True, upload=upload)

    def accept(self) -> StreamProtocol:
        return _Asked(self.size, self.block) if self.request else _Confirming(self)

    def respond(self, request: bytes) -> bytes:
        assert self.size
        content = (self.block * (self.size // _BLOCK + 1))[: self.size]
        if self.request or request != content:
            return content if request == self.request else b""
        self.uploads[-1].add(self.size)
        return _CONFIRM


class Bulk(Workload[BulkService, Transfer]):
    """With a `duration`, the `timeout` has no part."""

    size: keys.Size | None = key("The bytes to transfer.  [default: 1 MB]")
    duration: keys.Duration | None = key("In place of a size.")
    direction: Direction = key("down or up.", "down")

    shown = ("goodput_bps", "first_byte_s", "complete_s")

    @model_validator(mode="after")
    def _has_one_end(self) -> Self:
        if self.size and self.duration:
            raise InputError("bulk ends at a size or after a duration. Give only one")
        return self

    @property
    def limit(self) -> int | None:
        """In bytes."""
        return None if self.duration else self.size or _DEFAULT_SIZE

    @property
    def longest(self) -> int:
        return self.duration or self.timeout

    def describe(self) -> str:
        extent = show_size(self.limit) if self.limit else f"{(self.duration or 0) / SECOND:g} s"
        return f"{extent} {self.direction}load"

    def service(self, server: Host, seeds: Seeds, offered: Features) -> BulkService:
        return BulkService(
            _ASK if self.direction == "down" else b"",
            b"",
            size=self.limit,
            block=seeds.stream("payload").randbytes(_BLOCK),
            uploads=[_Progress(server)],
        )

    def run_earlier(self, client: Client, service: BulkService, patience: int) -> Process[Transfer]:
        if self.duration:
            return self.run(client, service, patience)
        return super().run_earlier(client, service, patience)

    def run(self, client: Client, service: BulkService, patience: int = 0) -> Process[Transfer]:
        """While nothing has arrived, it doubles its time until that is past `patience`."""
        run = Run(client)
        start = run.clock.now
        sent: list[int] = []

        def on_send() -> None:
            sent.append(client.host.now)

        application: StreamProtocol
        if self.direction == "down":
            progress = _Progress(client.host)
            application = _Downloader(run, service, progress, on_send)
        else:
            service.uploads.append(progress := _Progress(service.uploads[0].host))
            application = _Uploader(run, service, on_send)
        client.host.run(lambda: client.connect(application))
        yield run.ended | run.clock.timeout(self.longest)
        while not (progress.times or run.is_over) and run.clock.now - start < patience:
            yield run.ended | run.clock.timeout(run.clock.now - start)
        is_whole = bool(progress.times) if self.duration else run.is_over
        end = max(run.ended_at or run.clock.now, start + 1)
        so_far = f"{progress.totals[-1]:,} bytes arrived in {self.longest / SECOND:g} s"
        times = [*progress.times, end] if is_whole and self.duration else progress.times
        ending = run.ending(start, sent, times, is_whole, so_far)
        is_ok = ending["status"] == "ok"
        if is_ok:
            ending["complete_s"] = (end - start) / SECOND
        step = _step(end - start)
        return Transfer(
            **ending,
            direction=self.direction,
            goodput_bps=progress.rate(start, end) if is_ok else None,
            step_s=step / SECOND,
            goodputs_bps=[
                round(progress.rate(*s)) for s in pairwise([*range(start, end, step), end])
            ],
        )


def _step(length: int) -> int:
    steps = (digit * 10**power * MS for power in count() for digit in (1, 2, 5))
    return next(int(step) for step in steps if step * _MOST_STEPS >= length)


class _Asked(BulkSource):
    def connection_made(self, transport: Transport) -> None:
        self.transport = transport
        self._is_asked = False

    def data_received(self, data: bytes) -> None:
        self._is_asked = True
        self.resume_writing()

    def resume_writing(self) -> None:
        if self._is_asked:
            super().resume_writing()


class _Sink(StreamProtocol):
    """Checks each byte."""

    def __init__(self, service: BulkService, progress: _Progress) -> None:
        self._size = service.size or inf
        self._block = service.block
        self._progress = progress
        self._received = 0

    def data_received(self, data: bytes) -> None:
        received = self._received
        offset = received % _BLOCK
        end = offset + len(data)
        expected = self._block if end <= _BLOCK else self._block * (end // _BLOCK + 1)
        self._received += len(data)
        if self._received > self._size or not expected.startswith(data, offset):
            self.transport.abort(ValueError(f"{WRONG_BYTES} after the first {received}"))
            return
        self._progress.add(len(data))
        if self._received == self._size:
            self._on_whole()

    def _on_whole(self) -> None:
        raise NotImplementedError


class _Confirming(_Sink):
    def __init__(self, service: BulkService) -> None:
        super().__init__(service, service.uploads[-1])

    def _on_whole(self) -> None:
        self.transport.write(_CONFIRM)


class _Downloader(_Sink):
    def __init__(
        self, run: Run, service: BulkService, progress: _Progress, on_send: Callable[[], None]
    ) -> None:
        super().__init__(service, progress)
        self._run = run
        self._on_send = on_send

    def connection_made(self, transport: Transport) -> None:
        super().connection_made(transport)
        transport.write(_ASK, self._on_send)
        self._run.opened(transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._run.end(error or EOFError("the connection closed before the transfer's end"))

    def _on_whole(self) -> None:
        self._run.end()


class _Uploader(BulkSource):
    def __init__(self, run: Run, service: BulkService, on_send: Callable[[], None]) -> None:
        super().__init__(service.size, service.block, on_send)
        self._run = run

    def connection_made(self, transport: Transport) -> None:
        super().connection_made(transport)
        self._run.opened(transport)

    def resume_writing(self) -> None:
        if not self._run.is_over:
            super().resume_writing()

    def data_received(self, data: bytes) -> None:
        self._run.end(None if data == _CONFIRM else ValueError(f"{WRONG_BYTES} in the reply"))

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        self._run.end(error or EOFError("the connection closed before the transfer's end"))
