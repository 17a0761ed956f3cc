"""Readers for a protocol's own options. Each turns what a user wrote into an attribute's value."""

from collections.abc import Callable
from typing import Any

from experiments.harness.errors import InputError, choose, within
from experiments.harness.units import SHARE, Dimension

Knob = Callable[[str, Any], object]
"""From the option's name and the user's value. A bad value raises `InputError`."""

_SWITCH = {"on": True, "true": True, "yes": True, "off": False, "false": False, "no": False}


def switch(key: str, value: object) -> bool:
    if (found := _SWITCH.get(str(value).strip().lower())) is None:
        raise InputError(f"{key} is {value!r}, but must be on or off")
    return found


def whole(least: int, most: int) -> Knob:
    def read(key: str, value: Any) -> int:
        written = isinstance(value, str) and value.strip().isdecimal() and len(value) < 30
        return within(key, int(value) if written else value, least, most)

    return read


def quantity(dimension: Dimension, least: str, most: str) -> Knob:
    """In nanoseconds, bytes or bits a second."""
    return lambda key, value: round(dimension.parse(key, value, least, most))


def share(key: str, value: str) -> float:
    return float(SHARE.parse(key, value, "0%", "100%"))


def one_of(*names: str) -> Knob:
    return lambda key, value: choose(key, value, names)


def or_off(read: Knob) -> Knob:
    """For a limit that can be lifted: `off` is None."""
    return lambda key, value: (
        None if _SWITCH.get(str(value).strip().lower()) is False else read(key, value)
    )
