"""Putting a flight together from fragments that come in any order (§3, Fragmentation)."""

from protocols.codec import BadPacket
from protocols.ranges import Ranges
from protocols.turbotls.wire import Fragment


class Reassembly:
    def __init__(self, total: int) -> None:
        self.buffer = bytearray(total)
        self.missing = total
        self._present = Ranges()

    def add(self, fragment: Fragment) -> None:
        """Where fragments overlap, the first stands."""
        if fragment.total != len(self.buffer):
            raise BadPacket("turbotls: the total changed")
        if fragment.is_pad:
            return
        offset = fragment.offset
        fresh = self._present.add(offset, offset + len(fragment.data))
        if not fresh:
            raise BadPacket("turbotls: duplicate")
        for start, end in fresh:
            self.buffer[start:end] = fragment.data[start - offset : end - offset]
            self.missing -= end - start
