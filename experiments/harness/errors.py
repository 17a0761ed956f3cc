"""Input that a user can correct."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import TypeVar

N = TypeVar("N", int, float)


class InputError(ValueError):
    """The command prints the message, and nothing else, and exits with status 2."""


def choose(kind: str, name: str, known: Collection[str]) -> str:
    """The known name, whatever its case; or an error that suggests the nearest."""
    wanted = name.strip().lower()
    if wanted in known:
        return wanted
    nearest = get_close_matches(wanted, known, n=1)
    hint = f"Did you mean {nearest[0]}? " if nearest else ""
    raise InputError(f"unknown {kind} {name!r}. {hint}Choose from: {', '.join(known)}")


def within(key: str, value: N, least: N, most: N) -> N:
    if not least <= value <= most:
        raise InputError(f"{key} is {value}, but must be from {least:,} to {most:,}")
    return value
