"""The incoming half of a connection: reassembly, the window, and when and what to acknowledge.

An ACK leaves at once for the first 16 segments, after a hole or a pause, and while the window
grows. Otherwise it waits for a second segment, or for 40 ms.
"""

from collections.abc import Callable

from protocols.ranges import Range, Ranges
from protocols.runtime import MS, Runtime
from protocols.streams import StreamProtocol

_DELAYED_ACK = 40 * MS
_QUICK_ACKS = 16
_MAX_SACK_BLOCKS = 4  # RFC 2018 §3


class ReceiveQueue:
    """Holds data until the application may have it. TCP puts in each byte exactly once."""

    def __init__(self) -> None:
        self.pieces: dict[int, bytes] = {}
        self.delivered = 0
        """The position of the first byte that has not been delivered in order."""
        self.size = 0

    def put(self, position: int, data: bytes) -> None:
        """`position` counts from 0 at the stream's first byte."""
        self.pieces[position] = data
        self.size += len(data)

    def deliver(self, application: StreamProtocol) -> None:
        if data := self.take():
            application.data_received(data)

    def take(self) -> bytes:
        """Remove and return all that is in order."""
        if len(self.pieces) == 1 and (piece := self.pieces.pop(self.delivered, None)):
            self.delivered += self.size
            self.size = 0
            return piece
        ready = []
        while piece := self.pieces.pop(self.delivered, None):
            self.delivered += len(piece)
            self.size -= len(piece)
            ready.append(piece)
        return b"".join(ready)


class Receiver:
    def __init__(
        self,
        runtime: Runtime,
        queue: ReceiveQueue,
        first_window: int,
        buffer: int,
        send_ack: Callable[[], None],
    ) -> None:
        self.queue = queue
        self.rcv_nxt = 0
        self.window_end = 0
        """The first offset beyond the window that we have offered."""
        self.last_ack_sent = 0
        self.ack_due = False
        self.has_sack_blocks = False
        """Whether there is a hole or a duplicate to tell the peer about."""
        self.paused = False
        self.finished = False
        """Whether the peer's FIN has arrived, and everything before it."""
        self.rcv_wnd = min(first_window, buffer)
        self._runtime = runtime
        self._buffer = buffer
        self._rcv_wscale = 0
        self._full_size = 0
        self._rcv_mss = 536  # the peer's segment size, as seen
        self._fin: int | None = None
        self._out_of_order = Ranges()
        self._recent: list[int] = []  # a point in each SACK block, newest first
        self._dsack: Range | None = None
        self._quick_acks = _QUICK_ACKS
        self._pingpong = False
        self._last_data_at = -_DELAYED_ACK
        self._send_ack = send_ack
        self._timer = runtime.timer(self._on_delayed_ack)

    def start(self, scale: int, full_size: int) -> None:
        """The peer's SYN has arrived."""
        self.rcv_nxt = 1
        self._rcv_wscale = scale
        self._full_size = full_size
        self._buffer = min(self._buffer, 0xFFFF << scale)
        self.rcv_wnd = min(self.rcv_wnd, self._buffer)
        self.window_end = self.rcv_nxt + self.rcv_wnd
        self.last_ack_sent = self.rcv_nxt

    def stop(self) -> None:
        self._timer.stop()

    def on_data(self, offset: int, payload: bytes, fin: bool, idle_after: int) -> None:
        now = self._runtime.now
        if now - self._last_data_at > idle_after:
            self._quick_acks = _QUICK_ACKS  # the sender is in slow start again
        self._last_data_at = now
        end = offset + len(payload)
        limit = self.window_end if self._fin is None else self._fin
        if end > limit:
            payload = payload[: max(limit - offset, 0)]
            end = max(limit, offset)
            fin = False
            self.ack_due = True
        if fin and self._fin is None and end >= max(self._out_of_order.end, self.rcv_nxt):
            self._fin = end
        if offset == self.rcv_nxt and not self._recent:
            self._on_in_order(payload, now)
        else:
            self._on_out_of_order(offset, payload)
        if self.rcv_nxt == self._fin:
            self.rcv_nxt += 1
            self.finished = self.ack_due = True

    def on_duplicate(self, offset: int, end: int) -> None:
        """RFC 2883: the next ACK names what came twice."""
        self._dsack = (offset, end)
        self._quick_acks = _QUICK_ACKS
        self.ack_due = self.has_sack_blocks = True

    def on_data_sent(self) -> None:
        """An application that answers promptly can carry the ACKs, so they wait for it."""
        if not self._pingpong and self._runtime.now - self._last_data_at < _DELAYED_ACK:
            self._pingpong = True

    def advertise(self) -> int:
        """The window field of a segment that is leaving, which settles any ACK that we owe."""
        if self.last_ack_sent != self.rcv_nxt:
            self.last_ack_sent = self.rcv_nxt
            self._timer.stop()
            if self._quick_acks:
                self._quick_acks -= 1
        self.ack_due = False
        room = self.rcv_wnd
        if self.paused:
            room -= self.rcv_nxt - 1 - self.queue.delivered
        # RFC 9293 §3.8.6.2.2: open by a whole segment or not at all, and never shrink.
        offered = self.window_end - self.rcv_nxt
        if room > offered and (room >= self._full_size or 2 * room >= self.rcv_wnd):
            self.window_end = self.rcv_nxt + room
            offered = room
        return offered >> self._rcv_wscale if offered > 0 else 0

    def take_blocks(self) -> list[Range]:
        """For a SACK option, most urgent first. A duplicate is reported once."""
        blocks = [block for point in self._recent if (block := self._out_of_order.around(point))]
        if self._dsack:
            blocks.insert(0, self._dsack)
            self._dsack = None
            self.has_sack_blocks = bool(self._recent)
        return blocks

    def _on_delayed_ack(self) -> None:
        self._pingpong = False
        self._send_ack()

    def _on_in_order(self, payload: bytes, now: int) -> None:
        if not payload:
            return
        size = len(payload)
        self.queue.put(self.rcv_nxt - 1, payload)
        self.rcv_nxt += size
        if size > self._rcv_mss:
            self._rcv_mss = size
        if self.rcv_wnd < self._buffer and not self.paused:
            # As Linux does, open by two segments for each that arrives, and say so at once.
            self.rcv_wnd = min(self.rcv_wnd + 2 * self._full_size, self._buffer)
            self._quick_acks |= 1
        unacknowledged = self.rcv_nxt - self.last_ack_sent
        if unacknowledged > self._rcv_mss or (self._quick_acks and not self._pingpong):
            self.ack_due = True
        elif self._timer.deadline is None:
            self._timer.start(now + _DELAYED_ACK)

    def _on_out_of_order(self, offset: int, payload: bytes) -> None:
        """RFC 5681 §4.2: acknowledge at once whatever leaves, fills or repeats part of a hole."""
        end = offset + len(payload)
        self.ack_due = True
        if offset > self.rcv_nxt and not self._runtime.memory.has_room(len(payload)):
            self._runtime.counters["tcp: no memory to reorder"] += 1
            return
        if not self._recent:
            self._quick_acks = _QUICK_ACKS
        elif payload and self._out_of_order.last == (self._recent[0], offset):
            self._out_of_order.add(offset, end)  # the newest block grows, and nothing else changes
            self.queue.put(offset - 1, payload)
            return
        fresh = self._out_of_order.add(max(offset, self.rcv_nxt), end)
        for start, stop in fresh:
            self.queue.put(start - 1, payload[start - offset : stop - offset])
        if payload and (not fresh or fresh[0][0] > offset):
            self.on_duplicate(offset, fresh[0][0] if fresh else end)
        if filled := self._out_of_order.around(self.rcv_nxt):
            self.rcv_nxt = filled[1]
            self._out_of_order.forget_below(self.rcv_nxt)
        blocks = [self._out_of_order.around(point) for point in (offset, *self._recent)]
        self._recent = [block[0] for block in dict.fromkeys(blocks) if block][:_MAX_SACK_BLOCKS]
        if self._out_of_order and not self._recent:
            self._recent = [self._out_of_order.end - 1]
        self.has_sack_blocks = bool(self._recent or self._dsack)
