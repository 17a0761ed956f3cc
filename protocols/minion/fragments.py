"""Segments fitted together into contiguous fragments of a stream (§5.2)."""

from bisect import bisect_left, bisect_right

from protocols.ranges import Range, Ranges


class Fragments:
    """Merging copies no bytes, so no order of arrival can make it costly."""

    def __init__(self) -> None:
        self.size = 0
        """How many bytes are held."""
        self._ranges = Ranges()
        self._starts: list[int] = []
        self._pieces: list[bytes] = []

    def add(self, offset: int, data: bytes) -> list[Range]:
        """Keep the parts of `data` that are new, and say which they are."""
        fresh = self._ranges.add(offset, offset + len(data))
        for start, end in fresh:
            index = bisect_left(self._starts, start)
            self._starts.insert(index, start)
            self._pieces.insert(index, data[start - offset : end - offset])
            self.size += end - start
        return fresh

    def around(self, point: int) -> Range | None:
        """The fragment that holds `point`."""
        return self._ranges.around(point)

    def read(self, start: int, end: int) -> bytes:
        """Any part of one fragment."""
        first, last = bisect_right(self._starts, start) - 1, bisect_left(self._starts, end)
        origin = self._starts[first]
        return b"".join(self._pieces[first:last])[start - origin : end - origin]

    def forget_below(self, point: int) -> None:
        count = bisect_left(self._starts, point)
        if not count:
            return
        rest = self._pieces[count - 1][point - self._starts[count - 1] :]
        self.size -= sum(map(len, self._pieces[:count])) - len(rest)
        self._starts[:count], self._pieces[:count] = ([point], [rest]) if rest else ([], [])
        self._ranges.forget_below(point)
