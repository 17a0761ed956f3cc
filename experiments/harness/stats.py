"""Summaries in which a failure counts."""

from collections.abc import Iterable
from math import ceil, inf, isnan


def percentile(times: Iterable[float | None], percent: float) -> float | None:
    """By nearest rank, so it is a time that was measured. A time never reached ranks last."""
    ranked = sorted(inf if time is None or isnan(time) else time for time in times)
    found = ranked[max(ceil(percent * len(ranked) / 100), 1) - 1] if ranked else inf
    return None if found == inf else found
