"""Which parts of a byte stream are present, for anything that reassembles one."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

Range = tuple[int, int]
"""From the first offset up to, and without, the second."""


class Ranges:
    """A set of integers, kept as sorted ranges that neither overlap nor touch."""

    def __init__(self) -> None:
        self._edges: list[int] = []  # start, end, start, end...

    def __len__(self) -> int:
        return len(self._edges) // 2

    def __iter__(self) -> Iterator[Range]:
        return zip(self._edges[::2], self._edges[1::2], strict=True)

    def __reversed__(self) -> Iterator[Range]:
        return zip(self._edges[-2::-2], self._edges[::-2], strict=True)

    @property
    def end(self) -> int:
        """Where the last range ends, or 0."""
        return self._edges[-1] if self._edges else 0

    @property
    def last(self) -> Range:
        return self._edges[-2], self._edges[-1]

    def add(self, start: int, end: int) -> list[Range]:
        """Add a range, and return the parts of it that are new."""
        if start >= end:
            return []
        edges = self._edges
        if edges and edges[-2] <= start <= edges[-1] < end:  # as when all comes in order
            new = (edges[-1], end)
            edges[-1] = end
            return [new]
        first, last = bisect_left(edges, start), bisect_right(edges, end)
        opens = [] if first % 2 else [start]
        closes = [] if last % 2 else [end]
        gaps = opens + edges[first:last] + closes
        edges[first:last] = opens + closes
        return [gap for gap in zip(gaps[::2], gaps[1::2], strict=True) if gap[0] < gap[1]]

    def around(self, point: int) -> Range | None:
        """The range that holds `point`."""
        index = bisect_right(self._edges, point)
        return (self._edges[index - 1], self._edges[index]) if index % 2 else None

    def forget_below(self, point: int) -> None:
        index = bisect_right(self._edges, point)
        self._edges[:index] = [point] if index % 2 else []
