"""The type of each key that more than one table has, so that it has one syntax and one limit."""

import re
from operator import attrgetter
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from experiments.config.chains import choose_chain
from experiments.config.errors import InputError
from experiments.config.profiles import choose_profile
from experiments.config.readers import Reader, number, one_of, quantity, share, whole
from experiments.config.suites import read_suite
from experiments.config.units import DURATION, RATE, SIZE
from protocols.congestion import CONTROLLERS
from protocols.crypto.chains import Chain
from protocols.tcp.kernels import KERNELS
from sim import Profile

T = TypeVar("T")
_DECIMAL_COMMA = re.compile(r"(?:^|,)\s*(\d+),(\d+)(\s*(?:%|[^\W\d][a-z/]*))\s*(?:,|$)", re.I)

STATES = ("cold", "known", "resumed")
"""The client has only the server's name; or knows the server; or has connected to it before."""


def split(key: str, value: object) -> list[Any]:
    """A list, from one or from text with commas."""
    if not isinstance(value, str):
        return list(value) if isinstance(value, list | tuple | range) else [value]
    if match := _DECIMAL_COMMA.search(value):
        whole, part, unit = match.groups()
        raise InputError(
            f"{key} is {value!r}, which is ambiguous: write {whole}.{part}{unit} for one value, "
            f"or {whole}{unit},{part}{unit} for two"
        )
    return [item.strip() for item in value.split(",")]


Several = Annotated[
    tuple[T, ...],
    BeforeValidator(lambda value, info: split(info.field_name, value)),
    Field(min_length=1),
    AfterValidator(lambda values: tuple(dict.fromkeys(values))),
]
"""A list, which `--set` takes with commas."""

read_delay = quantity(DURATION, "0ms", "60s")
read_rate = quantity(RATE, "1kbit", "1Tbit")

Delay = Annotated[int, read_delay]
"""A round-trip time, jitter or a wait."""
Duration = Annotated[int, quantity(DURATION, "1us", "24h")]
Moment = Annotated[int, quantity(DURATION, "0s", "24h")]
Rate = Annotated[int, read_rate]
Size = Annotated[int, quantity(SIZE, "1B", "500MB")]
Memory = Annotated[int, quantity(SIZE, "1kB", "1TB")]
Share = Annotated[float, share]
Queue = Annotated[int, whole(0, 1_000_000)]
Mtu = Annotated[int, whole(576, 65_535)]
Cores = Annotated[int, whole(1, 64)]
InitialWindow = Annotated[int, whole(1, 10_000)]
MAX_TRIALS = 100_000
Trials = Annotated[int, whole(1, MAX_TRIALS)]
Seed = Annotated[int, whole(-(2**63), 2**64)]
Speed = Annotated[float, number(1e-4, 1e4)]
State = Annotated[str, one_of(STATES, "state")]
Controller = Annotated[str, one_of(CONTROLLERS, "controller")]
KernelName = Annotated[str, one_of(KERNELS, "kernel")]
SuiteName = Annotated[str, Reader("NAME", read_suite)]
Cpu = Annotated[
    Profile, Reader("PROFILE", lambda _, name: choose_profile(name), attrgetter("name"))
]
"""Given by name or file, and held whole, so that a worker needs no file."""
ServerChain = Annotated[
    Chain, Reader("NAME|FILE", lambda _, name: choose_chain(name), attrgetter("name"))
]
"""Likewise."""
