"""Simulated time, in integer nanoseconds."""

from collections.abc import Callable
from typing import TypeVar

import simpy

T = TypeVar("T")


class Stalled(Exception):
    """A timer keeps firing while time stands still."""


class Clock(simpy.Environment):
    """A simpy environment, so workloads can be processes. Packets use the cheaper callbacks."""

    _now: int

    @property
    def now(self) -> int:
        return self._now

    def call_at(self, time: int, callback: Callable[[T], object], argument: T) -> None:
        def fire(_: simpy.Event) -> None:
            callback(argument)

        simpy.Timeout(self, time - self._now).callbacks.append(fire)
