"""Puzzles (§5.7): the server hides the last w bits of r, and the client tries them all.

r is the secretbox of C′ and S′ under the server's puzzle key, and H is SHA-512. So a solution is
good only for its own C′.
"""

from dataclasses import dataclass

from protocols.codec import BadPacket, Reader
from protocols.crypto.symmetric import box, digest, unbox
from protocols.minimalt import wire
from protocols.minimalt.wire import Function, Packet, Rpc
from protocols.runtime import SECOND, Machine, Runtime

HARDEST = 20
"""The most bits that a server hides, and that a client will search for."""
WINDOW = 10 * SECOND
"""How long a solution is good for."""


@dataclass(frozen=True)
class Puzzle:
    q: bytes
    digest: bytes
    """H(r)."""
    w: int
    nonce: int
    """n′, the time at which it was posed."""

    def packet(self, tid: int) -> Packet:
        return Packet(tid, self.nonce, b"", puzzle=self.q + self.digest + self.w.to_bytes(4))

    @classmethod
    def from_packet(cls, packet: Packet) -> "Puzzle":
        reader = Reader(packet.puzzle, "minimalt")
        q = reader.take(wire.SOLUTION_SIZE)
        hashed = reader.take(wire.DIGEST_SIZE)
        return cls(q, hashed, reader.uint(4), packet.nonce)

    def rpc(self) -> Rpc:
        nonce = self.nonce.to_bytes(wire.NONCE_SIZE)
        return Rpc(Function.PUZZ, (self.q, self.digest, self.w.to_bytes(4), nonce))

    @classmethod
    def from_rpc(cls, rpc: Rpc) -> "Puzzle":
        q, hashed, w, nonce = rpc.arguments
        return cls(q, hashed, int.from_bytes(w), int.from_bytes(nonce))

    def solve(self, machine: Machine) -> bytes | None:
        """r, unless the puzzle is too hard or has no solution."""
        if self.w > HARDEST:
            return None
        known = int.from_bytes(self.q)
        candidates = ((known | bits).to_bytes(len(self.q)) for bits in range(1 << self.w))
        return next((r for r in candidates if self.is_solved_by(machine, r)), None)

    def is_solved_by(self, machine: Machine, r: bytes) -> bool:
        return digest(machine, "sha512", r) == self.digest

    def solution(self, r: bytes) -> bytes:
        """The puzzle field of the first packet that answers it."""
        return (r + self.nonce.to_bytes(wire.NONCE_SIZE)).ljust(wire.PUZZLE_SIZE, b"\0")


class Puzzles:
    """The server's side. It keeps nothing for a puzzle that it has posed."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._key = runtime.keys.put("minimalt: puzzle key", runtime.random(wire.KEY_SIZE))
        self._nonce = 0
        self._spent: set[int] = set()
        self._sweep_timer = runtime.timer(self._sweep)

    def pose(self, client_key: bytes, server_key: bytes, w: int) -> Puzzle:
        runtime = self._runtime
        nonce = self._nonce = max(self._nonce + 1, runtime.now)
        r = box(runtime, self._key.value, _widen(nonce), client_key + server_key)
        q = (int.from_bytes(r) >> w << w).to_bytes(len(r))
        return Puzzle(q, digest(runtime, "sha512", r), w, nonce)

    def redeem(self, solution: bytes, client_key: bytes, server_keys: list[bytes]) -> None:
        """Raise `BadPacket` unless this is a new solution for `client_key`.

        It is then spent, or one solution could buy a key exchange for any number of bad boxes.
        """
        runtime = self._runtime
        reader = Reader(solution, "minimalt")
        r = reader.take(wire.SOLUTION_SIZE)
        nonce = reader.uint(wire.NONCE_SIZE)
        if runtime.now - nonce > WINDOW:
            raise BadPacket("minimalt: stale solution")
        if nonce in self._spent:
            raise BadPacket("minimalt: spent solution")
        if any(reader.rest()):
            raise BadPacket("minimalt: wrong solution")
        try:
            keys = unbox(runtime, self._key.value, _widen(nonce), r)
        except BadPacket:
            raise BadPacket("minimalt: wrong solution") from None
        if keys not in [client_key + server_key for server_key in server_keys]:
            raise BadPacket("minimalt: borrowed solution")
        self._spent.add(nonce)
        self._account()

    def _sweep(self) -> None:
        now = self._runtime.now
        self._spent = {nonce for nonce in self._spent if now - nonce <= WINDOW}
        self._account()

    def _account(self) -> None:
        if not self._spent:
            self._runtime.memory.release(self)
            return
        memory = self._runtime.memory
        memory.enter(self, memory.sizes["minimalt.spent-solution"] * len(self._spent))
        if self._sweep_timer.deadline is None:
            self._sweep_timer.start(self._runtime.now + WINDOW)


def _widen(nonce: int) -> bytes:
    return nonce.to_bytes(wire.BOX_NONCE_SIZE)
