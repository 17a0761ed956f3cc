"""uTLS's third challenge (§6.1): a record's number, when a hole hides the records before it."""

from bisect import bisect_right, insort
from collections.abc import Iterator
from typing import NamedTuple

_REACH = 8  # either side of an estimate
_GAIN = 1 / 16


class Known(NamedTuple):
    """A record that its MAC or tag has confirmed."""

    start: int
    end: int
    number: int


class Predictor:
    """For the records under one key. It counts on from the nearest record that it knows."""

    def __init__(self, start: int, number: int, shortest: int) -> None:
        """The next record in order begins at `start`, and has this number."""
        self._shortest = shortest
        self._known = [Known(start, start, number - 1)]
        self._average = 0.0

    def confirm(self, record: Known) -> None:
        insort(self._known, record)
        size = record.end - record.start
        self._average += (size - self._average) * (_GAIN if self._average else 1)

    def forget_below(self, point: int) -> None:
        """Keep, of the records that begin before `point`, only the last."""
        del self._known[: self._before(point - 1)]

    def guesses(self, start: int, size: int) -> Iterator[int]:
        """The numbers that a record at `start` could have, the likeliest first."""
        known = self._known[self._before(start)]
        hidden = start - known.end
        if not hidden:
            yield known.number + 1
        if hidden < self._shortest:  # no record fits between, or this is the inside of one
            return
        # The hidden records may be like those of the past, or like this one.
        estimates = [max(round(hidden / each), 1) for each in (self._average or size, size)]
        counts = (
            estimate + sign * distance
            for distance in range(_REACH + 1)
            for estimate in estimates
            for sign in (1, -1)
        )
        for count in dict.fromkeys(counts):
            if 1 <= count <= hidden // self._shortest:
                yield known.number + 1 + count

    def _before(self, point: int) -> int:
        return max(bisect_right(self._known, point, key=lambda known: known.start) - 1, 0)
