"""Runs take turns, so that a machine whose speed varies favours none."""

from collections.abc import Callable, Mapping


def race(runs: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """The least time that each run reports."""
    times = [[run() for run in runs.values()] for _ in range(rounds)]
    return dict(zip(runs, map(min, zip(*times, strict=True)), strict=True))
