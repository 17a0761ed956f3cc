"""A session's keys over time. Each direction moves to a new generation at an offset of its choice.

REKEY names the generation and that offset. It is on every segment of the new generation until the
peer has acknowledged a byte of it. Earlier bytes keep their key when they are resent.

These rules are ours. If an ACK with REKEY is lost on an idle connection, the old keys stay until
the next segment.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from protocols.codec import BadPacket
from protocols.tcp import Connection
from protocols.tcp.wire import MASK, Segment, unwrap
from protocols.tcpcrypt import schedule, wire
from protocols.tcpcrypt.protection import MAC_OPTION_SIZE, Protection
from protocols.tcpcrypt.schedule import Role

_MOST_HELD = 8  # of both directions; honest ends need 6
_REKEY_OPTION_SIZE = 8


@dataclass
class _Generation:
    number: int
    protection: Protection
    start: float = inf
    """The first offset under these keys. The peer's is unknown until its REKEY comes."""


class Keyring:
    """`reserve` is told how much option space a segment needs, whenever that changes."""

    def __init__(
        self, connection: Connection, role: Role, secret: bytes, reserve: Callable[[int], None]
    ) -> None:
        self._connection = connection
        self._runtime = connection.runtime
        self._role = role
        self._reserve = reserve
        self._peer_role = Role.SERVER if role is Role.CLIENT else Role.CLIENT
        master = schedule.master_key(self._runtime, secret)
        self._master = self._runtime.keys.put("tcpcrypt: master key", master)
        self._outgoing = [_Generation(0, self._protection(master, role), -inf)]
        self._incoming = [_Generation(0, self._protection(master, self._peer_role), -inf)]
        self._timer = self._runtime.timer(self._retire)
        self._announcing = False

    def rekey(self) -> None:
        if len(self._outgoing) == len(self._incoming) == 1:
            master = schedule.master_key(self._runtime, self._master.value)
            self._advance(master, self._protection(master, self._peer_role))
            self._connection.channel.send_ack()

    def seal(self, segment: Segment, offset: int, acked: int) -> None:
        generation = _at(self._outgoing, offset) or self._outgoing[0]
        if generation.start >= self._connection.sender.snd_una:
            body = bytes([generation.number]) + (int(generation.start) & MASK).to_bytes(4)
            segment.options += (wire.Suboption(wire.REKEY, body).encode(),)
        generation.protection.seal(segment, offset, acked)

    def open(self, segment: Segment, tag: bytes, offset: int, acked: int) -> None:
        # Most segments have the MAC's option alone.
        if len(segment.options) > 1 and (rekey := wire.suboptions(segment).get(wire.REKEY)):
            generation = self._open_announced(rekey.body[0], segment, tag, offset, acked)
            generation.start = unwrap(int.from_bytes(rekey.body[1:]), offset)
        elif current := _at(self._incoming, offset):
            current.protection.open(segment, tag, offset, acked)
        else:
            raise self._retired()
        if self._announcing or len(self._outgoing) + len(self._incoming) > 2:
            self._timer.start(self._runtime.now)  # once TCP has acted on the segment

    def erase(self) -> None:
        for generation in self._outgoing + self._incoming:
            generation.protection.erase()
        self._master.erase()
        self._timer.stop()
        self._runtime.memory.release(self)

    def _open_announced(
        self, number: int, segment: Segment, tag: bytes, offset: int, acked: int
    ) -> _Generation:
        for generation in self._incoming:
            if generation.number == number:
                generation.protection.open(segment, tag, offset, acked)
                return generation
        if number != self._next_number:
            raise self._retired()
        if len(self._outgoing) + len(self._incoming) >= _MOST_HELD:
            raise BadPacket("tcpcrypt: too many generations")
        master = schedule.master_key(self._runtime, self._master.value)
        protection = self._protection(master, self._peer_role)
        try:
            protection.open(segment, tag, offset, acked)
        except BadPacket:
            protection.erase()
            raise
        self._advance(master, protection)
        self._connection.receiver.ack_due = True  # which carries our own REKEY
        return self._incoming[-1]

    @property
    def _next_number(self) -> int:
        return (self._incoming[-1].number + 1) % 256

    def _advance(self, master: bytes, incoming: Protection) -> None:
        number = self._next_number
        start = self._connection.channel.snd_nxt
        self._master.erase()
        self._master = self._runtime.keys.put(self._master.label, master)
        self._incoming.append(_Generation(number, incoming))
        self._outgoing.append(_Generation(number, self._protection(master, self._role), start))
        self._announcing = True
        self._reserve(MAC_OPTION_SIZE + _REKEY_OPTION_SIZE)
        self._account()

    def _retire(self) -> None:
        """Erase each generation whose bytes have all arrived."""
        acked = self._connection.sender.snd_una
        received = self._connection.receiver.rcv_nxt
        for generations, done in ((self._outgoing, acked), (self._incoming, received)):
            while any(later.start <= done for later in generations[1:]):
                generations.pop(0).protection.erase()
        if self._announcing and acked > self._outgoing[-1].start:
            self._announcing = False
            self._reserve(MAC_OPTION_SIZE)
        self._account()

    def _retired(self) -> BadPacket:
        self._connection.channel.challenge()  # if the peer sent this, it has missed our ACK
        return BadPacket("tcpcrypt: no such generation")

    def _account(self) -> None:
        extra = len(self._outgoing) + len(self._incoming) - 2
        memory = self._runtime.memory
        memory.enter(self, extra * memory.sizes["tcpcrypt.generation"])

    def _protection(self, master: bytes, sender: Role) -> Protection:
        return Protection(self._runtime, *schedule.traffic_keys(self._runtime, master, sender))


def _at(generations: list[_Generation], offset: int) -> _Generation | None:
    found = None
    for generation in generations:
        if generation.start <= offset:
            found = generation
    return found
