"""What a connection holds for its peer: its entry in the ledger, and bytes that came early.

A full server refuses a new connection, resets a new stream, and drops a packet that it would have
to reorder.
"""

from protocols.codec import BadPacket
from protocols.ranges import Ranges
from protocols.runtime import Ledger


class Account:
    """One entry in the ledger for a connection and all its parts."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._is_open = True
        self._fixed = 0
        self.stream_size = ledger.sizes["quic.stream"]
        """Beside the bytes that are unacknowledged or out of order."""
        self.enter("quic.handshake")

    def enter(self, stage: str) -> None:
        size = self._ledger.sizes[stage]
        self.add(size - self._fixed)
        self._fixed = size

    def has_room(self, size: int) -> bool:
        return self._ledger.has_room(size)

    def add(self, change: int) -> None:
        if self._is_open:
            self._ledger.add(self, change)

    def free_buffers(self) -> None:
        self._is_open = False
        self._ledger.enter(self, self._ledger.sizes["quic.closing"])

    def release(self) -> None:
        self._ledger.release(self)


class Reassembler:
    """Puts the pieces of one stream in order (RFC 9000 §2.2)."""

    def __init__(self, account: Account) -> None:
        self.offset = 0
        """Of the first byte that is missing."""
        self._account = account
        self._present = Ranges()
        self._pieces: dict[int, bytes] = {}

    def add(self, offset: int, data: bytes) -> bytes:
        """Return the bytes that are now next in order."""
        if offset == self.offset and not self._pieces:
            self.offset += len(data)
            return data
        if offset > self.offset and not self._account.has_room(len(data)):
            raise BadPacket("quic: no memory to reorder")  # unacknowledged, so it will come again
        held = 0
        for start, end in self._present.add(max(offset, self.offset), offset + len(data)):
            self._pieces[start] = data[start - offset : end - offset]
            held += end - start
        ready = []
        while piece := self._pieces.pop(self.offset, None):
            ready.append(piece)
            self.offset += len(piece)
            held -= len(piece)
        self._present.forget_below(self.offset)
        self._account.add(held)
        return b"".join(ready)

    def clear(self) -> None:
        self._account.add(-sum(map(len, self._pieces.values())))
        self._pieces.clear()
        self._present = Ranges()
