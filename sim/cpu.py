"""A host's cores. Each runs one handler at a time, for as long as the work that it is charged."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from protocols.runtime import T
from sim.causes import Step
from sim.clock import Clock, Stalled
from sim.profile import Profile, Unpriced

_MOST_FIRINGS = 100_000  # of a host's timers at one instant


class Meter(dict[str, int]):
    """Time by operation. Adding to a `Counter` takes twice as long, and every packet adds."""

    def __missing__(self, operation: str) -> int:
        return 0

    def total(self) -> int:
        return sum(self.values())


@dataclass(slots=True)
class Core:
    free_at: int = 0
    waiting: deque[tuple[Callable[[Any], None], Any]] = field(default_factory=deque)


class Cpu:
    def __init__(self, clock: Clock, profile: Profile, cores: int) -> None:
        self.clock = clock
        self.profile = profile
        self.cores = [Core() for _ in range(cores)]
        self.current = self.cores[0]
        """The core that is running a handler, or that last did."""
        self.time_by_operation = Meter()
        self._running = False
        self._instant = self._firings = 0

    @property
    def now(self) -> int:
        """Inside a handler, its start plus the work so far."""
        now = self.clock.now
        free_at = self.current.free_at
        return now if now > free_at else free_at

    @property
    def idle_at(self) -> int:
        return max(self.clock.now, *(core.free_at for core in self.cores))

    def charge(self, operation: str, size: int = 0) -> None:
        try:
            fixed, by_byte = self.profile.costs[operation]
        except KeyError:
            raise Unpriced(
                f"CPU profile {self.profile.name} has no cost for {operation}. Give --cpu a "
                f'file with extends = "default" and, under [costs], "{operation}" = {{ ns = ... }}'
            ) from None
        if fixed or by_byte:
            cost = round(fixed + by_byte * size)
            core = self.current
            now = self.clock.now
            core.free_at = (now if now > core.free_at else core.free_at) + cost
            meter = self.time_by_operation
            meter[operation] = meter.get(operation, 0) + cost

    def charge_many(self, operation: str, size: int, times: int) -> None:
        """As so many calls of `charge`."""
        fixed, by_byte = self.profile.costs[operation]
        cost = round(fixed + by_byte * size) * times
        self.current.free_at = self.now + cost
        self.time_by_operation[operation] += cost

    def submit(self, core: Core, handler: Callable[[Any], None], argument: Any) -> None:
        """Run the handler now if the core is idle, or else in its turn."""
        clock = self.clock
        if clock.log:
            handler = clock.log.on_submit(self, core, handler, argument)
        if self._running or core.waiting or core.free_at > clock.now:
            if not core.waiting:
                clock.call_at(max(core.free_at, clock.now), self._resume, core)
            core.waiting.append((handler, argument))
        else:
            self.current = core
            self._running = True
            handler(argument)
            self._running = False

    def offload(self, work: Callable[[], T], done: Callable[[T], None]) -> None:
        home = self.current
        clock = self.clock

        def place(_: None) -> None:
            core = min(self.cores, key=lambda core: (max(core.free_at, clock.now), core is home))
            self.submit(core, run, None)

        def run(_: None) -> None:
            result = work()
            clock.call_at(self.now, partial(self.submit, home, done), result)

        clock.call_at(self.now, place, None)

    def count_firing(self) -> None:
        now = self.now
        self._firings = self._firings + 1 if now == self._instant else 0
        self._instant = now
        if self._firings > _MOST_FIRINGS:
            raise Stalled("a timer keeps firing while no time passes")

    def _resume(self, core: Core) -> None:
        while core.waiting and core.free_at <= self.clock.now:
            handler, argument = core.waiting[0]  # it stays, so that no second resume is booked
            self.current = core
            self._running = True
            handler(argument)
            self._running = False
            core.waiting.popleft()
        if core.waiting:
            self.clock.call_at(core.free_at, self._resume, core)


class CpuTimer:
    """Fires on the core that made it. Moving the deadline later costs no event until it is due."""

    cause: Step | None = None
    """While there is a log: what gave it its deadline."""

    def __init__(self, cpu: Cpu, callback: Callable[[], None]) -> None:
        self.cpu = cpu
        self._clock = cpu.clock
        self._core = cpu.current
        self.callback = callback
        self._wake_at: int | None = None
        self.deadline: int | None = None

    def start(self, deadline: int) -> None:
        clock = self._clock
        if clock.log and deadline != self.deadline:
            self.cause = clock.log.cause_at(self.cpu.now)
        self.deadline = deadline
        if self._wake_at is None or deadline < self._wake_at:
            self._wake_at = max(deadline, clock.now)
            clock.call_at(self._wake_at, self._wake, self._wake_at)

    def stop(self) -> None:
        self.deadline = None

    def _wake(self, time: int) -> None:
        if time != self._wake_at:
            return  # an earlier deadline took this event's place
        self._wake_at = None
        if self.deadline is not None and self.deadline > time:
            self.start(self.deadline)
        elif self.deadline is not None:
            self.cpu.submit(self._core, self._fire, self)

    def _fire(self, _: "CpuTimer") -> None:
        # The deadline may have moved while the timer waited for its core.
        if self.deadline is not None and self.deadline <= self.cpu.now:
            self.deadline = None
            self.cpu.count_firing()
            if self._clock.log:
                self._clock.log.on_timer(self)
            self.callback()


def running_timers(clock: Clock) -> set[CpuTimer]:
    owners = (getattr(call, "__self__", None) for call in clock.pending_calls())
    return {each for each in owners if isinstance(each, CpuTimer) and each.deadline is not None}
