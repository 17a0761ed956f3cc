"""The outgoing half of a connection: cutting segments, and reading what an ACK says of them.

When to send and what to resend is for the shared `Recovery` to decide.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from operator import attrgetter

from protocols.congestion import Recovery, Sent
from protocols.ranges import Range, Ranges
from protocols.tcp.channel import Channel
from protocols.tcp.wire import ACK, FIN, PSH, SACK, Segment

_START = attrgetter("start")
_END = attrgetter("end")


class Chunk(Sent):
    """The part of the stream that one segment carries."""

    __slots__ = ("end", "flags", "on_send", "payload", "start")

    def __init__(
        self, start: int, payload: bytes, flags: int, on_send: list[Callable[[], None]]
    ) -> None:
        super().__init__(len(payload))
        self.start = start
        self.end = start + self.size + (flags & FIN)
        self.payload = payload
        self.flags = flags
        self.on_send = on_send


class Sender:
    def __init__(self, channel: Channel, fail: Callable[[Exception], None]) -> None:
        self._channel = channel
        self._settings = channel.settings
        self._fail = fail
        self.queue = channel.settings.send_queue()
        self.recovery: Recovery[Chunk] = Recovery(
            channel.runtime,
            self,
            channel.settings.policy,
            channel.negotiated.mss,
            selective=False,
        )
        self.snd_una = 1  # past our SYN, which is the handshake's to resend
        self.window_end = 0
        """The first offset beyond the peer's window."""
        self.max_window = 0
        """The largest window that the peer has offered."""
        self.syn_data = b""
        """What our SYN carried. Whatever the peer does not acknowledge of it is sent again."""
        self.open = self.closing = self.finished = False
        self._fin_sent = False
        self._mss = 0
        self._chunks: list[Chunk] = []
        self._sacked = Ranges()
        self._snd_wl1 = 0
        self._snd_sml = 0
        self._high_rxt = 0  # RFC 6675: the end of the highest data that was resent
        self._probes = self._probes_out = 0
        self._persist_timer = channel.runtime.timer(self._probe_window)

    def start(self, acked: int, window: int) -> None:
        """The peer's SYN has arrived, and `acked` is where the data begins."""
        self.syn_data = self.syn_data[acked - 1 :]
        self.snd_una = self._channel.snd_nxt = acked
        self.window_end = acked + window
        self.max_window = window
        self.fit_options()

    def fit_options(self) -> None:
        """An extension calls this if its `option_space` changes after the SYNs."""
        self._mss = self.recovery.flight.packet_size = self._channel.segment_size
        self.recovery.selective = self._channel.sack_room > 0

    def send(self) -> None:
        if self.open and (self._chunks or self.queue.size or self.closing or self.syn_data):
            self.recovery.send()

    def stop(self) -> None:
        self.recovery.stop()
        self._persist_timer.stop()

    @property
    def has_more(self) -> bool:
        return bool(self.syn_data or self.queue.size)

    def next_packet(self) -> Chunk | None:
        waiting = len(self.syn_data) or self.queue.size
        if not waiting and (self._fin_sent or not self.closing):
            return None
        size = waiting if waiting < self._mss else self._mss
        if size < self._mss and self._nagle_holds():
            return None
        room = self.window_end - self._channel.snd_nxt
        if size and size > room:
            # RFC 9293 §3.8.6.2.1: wait for room for a whole segment, unless no ACK is to come.
            if self._chunks:
                return None
            if room <= 0:
                self._persist()
                return None
            size = room
        return self._cut(size)

    def transmit(self, packet: Chunk) -> None:
        if packet.size:
            self._channel.receiver.on_data_sent()
        if packet.resent:
            self._high_rxt = max(self._high_rxt, packet.end)
        self._channel.emit(packet.flags, packet.start, packet.payload)
        while packet.on_send:
            packet.on_send.pop(0)()

    def give_up(self) -> None:
        self._fail(TimeoutError("the peer stopped acknowledging"))

    def on_ack(self, segment: Segment, offset: int, acked: int) -> None:
        channel = self._channel
        recovery = self.recovery
        self._probes_out = 0
        advanced = acked > self.snd_una
        window_end = acked + (segment.window << channel.snd_wscale)
        # Linux takes the first ACK that follows the peer's own data for a window update.
        same_window = window_end == self.window_end and offset <= self._snd_wl1
        repeated = acked == self.snd_una and same_window
        if advanced or (acked == self.snd_una and offset >= self._snd_wl1):
            self._snd_wl1 = offset
            self.window_end = window_end
            if window_end - acked > self.max_window:
                self.max_window = window_end - acked
        selective = segment.options and segment.option(SACK)
        if not (self._chunks or selective):
            return
        arrived = self._advance(acked) if advanced else []
        if selective and (blocks := channel.sack_blocks(segment)):
            self._check_dsack(acked, blocks)
            arrived += self._sack(blocks)
        if arrived:
            # Only a retransmission needs the echo to tell its round trip.
            may_be_resent = advanced and recovery.resent and arrived[0].start < self._high_rxt
            recovery.on_ack(arrived, channel.echo(segment) if may_be_resent else None)
        elif advanced:
            recovery.on_part_acked(channel.echo(segment))
        elif repeated and not recovery.selective and not segment.length:  # RFC 5681 §2
            recovery.on_duplicate_ack()
        if advanced and self._chunks and self._chunks[0].acked:
            self._renege()

    def _nagle_holds(self) -> bool:
        """In Minshall's form: one short segment at a time."""
        return self._settings.nagle and self._snd_sml > self.snd_una and not self.closing

    def _cut(self, size: int) -> Chunk:
        on_send: list[Callable[[], None]] = []
        if self.syn_data:
            payload = self.syn_data[:size]
            self.syn_data = self.syn_data[size:]
        else:
            payload, on_send = self.queue.take(size)
        flags = ACK
        if not self.queue.size and not self.syn_data:
            self._fin_sent = self.closing
            flags |= (PSH if payload else 0) | (FIN if self.closing else 0)
        chunk = Chunk(self._channel.snd_nxt, payload, flags, on_send)
        self._channel.snd_nxt = chunk.end
        if size < self._mss:
            self._snd_sml = chunk.end
        if self._persist_timer.deadline is not None:
            self._persist_timer.stop()
            self._probes = 0
        self._chunks.append(chunk)
        return chunk

    def _advance(self, acked: int) -> list[Chunk]:
        chunks = self._chunks
        count = bisect_right(chunks, acked, key=_END)
        arrived = chunks[:count]
        del chunks[:count]
        if chunks and chunks[0].start < acked:  # something on the path has split the segment
            head = chunks[0]
            head.payload = head.payload[acked - head.start :]
            head.start = acked
            head.size = len(head.payload)
        if self._sacked.end:
            arrived = [chunk for chunk in arrived if not chunk.acked]
            self._sacked.forget_below(acked)
        self.snd_una = acked
        self.finished = self._fin_sent and acked == self._channel.snd_nxt
        return arrived

    def _sack(self, blocks: list[Range]) -> list[Chunk]:
        """The chunks that the blocks now cover whole. Each is looked at once, not on every ACK."""
        chunks = self._chunks
        arrived = []
        for start, end in blocks:
            if start <= self.snd_una or end > self._channel.snd_nxt:
                continue
            for new_start, new_end in self._sacked.add(start, end):
                low, high = self._sacked.around(new_start) or (0, 0)
                first = bisect_right(chunks, new_start, key=_END)
                last = bisect_left(chunks, new_end, key=_START)
                arrived += [
                    chunk
                    for chunk in chunks[first:last]
                    if low <= chunk.start and chunk.start + chunk.size <= high and not chunk.acked
                ]
        return sorted(set(arrived), key=_START) if len(arrived) > 1 else arrived

    def _check_dsack(self, acked: int, blocks: list[Range]) -> None:
        """RFC 2883 §5: a first block below the ACK, or inside the second, came twice."""
        start, end = blocks[0]
        if end <= acked or (len(blocks) > 1 and blocks[1][0] <= start and end <= blocks[1][1]):
            for chunk in self.recovery.resent:
                if chunk.start == start and end >= start + chunk.size:
                    self.recovery.on_spurious_retransmit(chunk)
                    break

    def _renege(self) -> None:
        """RFC 2018 §8: the peer has dropped data that it had reported, so send that again."""
        self._sacked = Ranges()
        self.recovery.flight.restore([chunk for chunk in self._chunks if chunk.acked])

    def _persist(self) -> None:
        if self._persist_timer.deadline is None:
            policy = self._settings.congestion
            wait = min(self.recovery.rto << min(self._probes, 16), policy.max_rto)
            self._persist_timer.start(self._channel.runtime.now + wait)

    def _probe_window(self) -> None:
        """RFC 9293 §3.8.6.1. As in Linux, the probe is an old sequence number, with no data."""
        if self._probes_out >= self._settings.congestion.max_retries:
            self.give_up()
            return
        self._probes += 1
        self._probes_out += 1
        self._channel.emit(ACK, self.snd_una - 1)
        self._persist()
