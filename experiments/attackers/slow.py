"""A slow reader: it asks for the response, and then lets its stack have a packet now and then.

That needs no flow control, so it works on any protocol. The server holds the rest of the response
for a connection that makes progress just often enough to be kept. How often that is, the attacker
must be told: it cannot see the server's defences.

It pays for its client's acknowledgments of repeats, and for its retries when it is refused. Those
cost most on MinimaLT.
"""

from collections import deque
from functools import partial

from experiments.attackers.attacker import Attempt
from experiments.attackers.bot import Bot, Socket, socket_of
from experiments.attackers.costly import Sender
from experiments.attackers.ports import Connect, client_for, on_every_port
from experiments.config.attacker import READ_GAP
from protocols.ip.wire import TCP, decode_packet
from protocols.runtime import MS
from protocols.tcp.wire import Segment


def slow(bot: Bot, gap: int = READ_GAP) -> Attempt:
    readers: dict[Socket, _Reader] = {}

    def screen(packet: bytes) -> bool:
        reader = readers.get(socket_of(packet, sent=False))
        return not reader or not reader.holds_back(packet)

    def attempt(connect: Connect) -> None:
        reader = _Reader(bot, gap)
        with bot.recording() as sent:
            bot.connect(reader, connect)
        readers.update((socket_of(packet, sent=True), reader) for packet in sent)

    bot.screen = screen
    return on_every_port(bot, lambda port: partial(attempt, client_for(bot, port)))


class _Reader(Sender):
    """Once the response has begun, its packets wait here, and one is taken in after each gap.

    A repeat would be no progress. On TCP the numbers show which segment is next. On UDP the
    application gets nothing from a repeat, and the next packet follows at once.
    """

    def __init__(self, bot: Bot, gap: int) -> None:
        super().__init__(bot.service.request)
        self._bot = bot
        self._gap = gap
        self._has_begun = False
        self._datagrams: deque[bytes] = deque()
        self._segments: dict[int, bytes] = {}
        self._taken: set[int] = set()
        self._timer = bot.timer(self._take_one)

    def data_received(self, data: bytes) -> None:
        self._has_begun = True
        self._timer.start(self._bot.now + self._gap)

    def holds_back(self, packet: bytes) -> bool:
        _, _, protocol, payload = decode_packet(packet)
        segment = Segment.decode(payload) if protocol == TCP else None
        if segment and not segment.payload:
            return False
        if not self._has_begun:
            self._taken.update([segment.seq] if segment else [])
            return False
        if not segment:
            self._datagrams.append(packet)
        elif segment.seq not in self._taken:
            self._segments[segment.seq] = packet
        if self._timer.deadline is None:
            self._timer.start(self._bot.clock.now)
        return True

    def _take_one(self) -> None:
        if self._segments:
            self._taken.add(seq := min(self._segments))
            self._bot.take_in(self._segments.pop(seq))
            self._timer.start(self._bot.now + self._gap)
        elif self._datagrams:
            self._bot.take_in(self._datagrams.popleft())
            self._timer.start(self._bot.now + MS)
