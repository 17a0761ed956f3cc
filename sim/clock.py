"""Simulated time, in integer nanoseconds."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from heapq import heappop, heappush
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import simpy
from simpy.core import SimTime
from simpy.events import NORMAL

if TYPE_CHECKING:
    from sim.causes import Step
    from sim.log import EventLog

T = TypeVar("T")
_THRESHOLDS = (50_000, 10, 2)
"""Python 3.11's are 700, 10 and 10. The last bounds how many dead networks can pile up."""


class Stalled(Exception):
    """A timer keeps firing while time stands still."""


@contextmanager
def rare_collections() -> Iterator[None]:
    """Packets and calls die young and in no cycle, so the collector's usual rounds find nothing."""
    usual = gc.get_threshold()
    gc.set_threshold(*_THRESHOLDS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


class Clock(simpy.Environment):
    """A simpy environment, so workloads can be processes.

    Packets and timers put bare calls in simpy's queue, among its events. This is the only use of
    simpy's private parts; benchmarks/private_apis.py measures the gain.
    """

    now: int = 0  # in place of simpy's property, which is slower
    _queue: list[Any]
    _eid: Iterator[int]  # type: ignore[assignment]

    def __init__(self) -> None:
        super().__init__()
        self.log: EventLog | None = None
        self.cause: Step | None = None
        """While there is a log: what led to the call that runs now."""
        self._causes: dict[int, Step] = {}

    def call_at(self, time: int, callback: Callable[[T], object], argument: T) -> None:
        if time < self.now:
            raise ValueError(f"{time} ns is in the past")
        heappush(self._queue, (time, NORMAL, next(self._eid), None, callback, argument))

    def pending_calls(self) -> list[Callable[[Any], object]]:
        return [entry[4] for entry in self._queue if entry[3] is None]

    def pending_arguments(self) -> list[object]:
        return [entry[5] for entry in self._queue if entry[3] is None]

    def keep_causes(self, log: "EventLog") -> None:
        """From now on, a call or an event has the `cause` that there was when it was scheduled."""

        def note(eid: int) -> int:
            if self.cause:
                self._causes[eid] = self.cause
            return eid

        self.log = log
        self._eid = map(note, self._eid)

    def ration(self, events: int, error: Exception) -> None:
        """Raise `error` at whatever schedules more than so many further events."""

        def refuse() -> NoReturn:
            raise error

        self._eid = chain(islice(self._eid, events), iter(refuse, None))

    @rare_collections()
    def run(self, until: SimTime | simpy.Event | None = None) -> Any:
        return super().run(until)

    def step(self) -> None:
        """Make the calls up to the next event, and process that. With no event, make them all."""
        queue = self._queue
        if self.log and queue:
            self.cause = self._causes.pop(queue[0][2], None)
            if queue[0][3] is None:  # then only one, as the next has another cause
                time, _, _, _, callback, argument = heappop(queue)
                self.now = self._now = time
                callback(argument)
                return
        while queue and queue[0][3] is None:
            time, _, _, _, callback, argument = heappop(queue)
            self.now = self._now = time
            callback(argument)
        if queue:
            self.now = queue[0][0]
        super().step()
