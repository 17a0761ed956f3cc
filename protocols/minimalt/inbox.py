"""Puts a tunnel's packets back in order, so that each RPC runs once and in its turn (§7.2)."""

from protocols.minimalt.wire import SEQUENCE_SPACE, Body, Rpc, size_of
from protocols.runtime import Ledger

REORDER_WINDOW = 4096
"""How far, in packets, a sender may run ahead of what has been acknowledged."""
HELD_BYTES = 64
"""The ledger's size for a packet that waits, beside its RPCs."""


class Inbox:
    def __init__(self, memory: Ledger) -> None:
        self.expected: int | None = None
        """The next sequence number; None until the peer's first packet shows where they start."""
        self._memory = memory
        self._held: dict[int, tuple[Rpc, ...]] = {}

    def add(self, body: Body) -> tuple[Rpc, ...]:
        """Return the RPCs whose turn has come."""
        if body.sequence != self.expected:
            self._hold(body)
            return ()
        self.expected = (body.sequence + 1) % SEQUENCE_SPACE
        if not self._held:
            return body.rpcs
        due = list(body.rpcs)
        while rpcs := self._held.pop(self.expected, None):
            due += rpcs
            self._memory.add(self, -_cost(rpcs))
            self.expected = (self.expected + 1) % SEQUENCE_SPACE
        return tuple(due)

    def release(self) -> None:
        self._memory.release(self)

    def _hold(self, body: Body) -> None:
        """What is not held is not acknowledged, so the peer sends it again."""
        ahead = 0 if self.expected is None else (body.sequence - self.expected) % SEQUENCE_SPACE
        fits = max(ahead, len(self._held)) < REORDER_WINDOW
        if fits and body.sequence not in self._held and self._memory.has_room(_cost(body.rpcs)):
            self._held[body.sequence] = body.rpcs
            self._memory.add(self, _cost(body.rpcs))


def _cost(rpcs: tuple[Rpc, ...]) -> int:
    return HELD_BYTES + size_of(rpcs)
