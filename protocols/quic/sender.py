"""What goes into each packet (RFC 9000 §13). When it goes is for the shared recovery to decide."""

from collections.abc import Callable
from itertools import takewhile

from protocols.congestion.pto import PtoPolicy, PtoRecovery
from protocols.quic.coalescer import Coalescer
from protocols.quic.datagrams import Datagrams
from protocols.quic.frames import ConnectionClose, Crypto, Frame, Ping, ResetStream, StreamData
from protocols.quic.keys import Keyring
from protocols.quic.paths import Paths
from protocols.quic.spaces import SentPacket, Space
from protocols.quic.streams import Streams
from protocols.quic.wire import INITIAL, LEAST_DATAGRAM, ONE_RTT, ZERO_RTT, PacketType
from protocols.runtime import Runtime

_MOST_BARE_ACKS = 19
"""§13.2.4: then a PING, whose acknowledgment lets us forget old gaps. The number is quic-go's."""
_LEAST_ROOM = 16
"""Less than this is left empty, as a frame's own fields would take most of it."""


class Sender:
    """The source of a connection's packets. `spaces` are those with keys, and the last one."""

    def __init__(
        self,
        runtime: Runtime,
        policy: PtoPolicy,
        spaces: list[Space],
        keyring: Keyring,
        paths: Paths,
        coalescer: Coalescer,
        streams: Streams,
        datagrams: Datagrams,
        wake: Callable[[], None],
    ) -> None:
        self.wake = wake
        self.has_sent = False
        """Whether an ack-eliciting packet has left since its owner last cleared this."""
        self._runtime = runtime
        self._policy = policy
        self._spaces = spaces
        self._keys = keyring.writing
        self._paths = paths
        self._coalescer = coalescer
        self._streams = streams
        self._datagrams = datagrams
        self._bare_acks = 0
        self.recovery = self._new_recovery()

    def send(self) -> None:
        for space in self._spaces:
            if self._has_frames(space) or not self.recovery.is_idle:
                self.recovery.send()
                break
        for space in self._spaces:  # RFC 9002 §7: no window holds back an acknowledgment
            if space.acks.is_due:
                self._send_ack(space)
        self._coalescer.send()
        self.recovery.report_wait()  # now that the last datagram has left

    def send_close(self, frame: ConnectionClose) -> bytes:
        """§10.2.3: under each key that the peer may be reading with. Return the datagram."""
        coalescer = self._coalescer
        payload = frame.encode()
        datagram = b""
        for space in self._spaces:
            overhead = coalescer.overhead(space, space.kind)
            if space.kind in self._keys and len(payload) <= coalescer.room(overhead):
                datagram = coalescer.add(space, space.kind, payload, overhead, elicits=False)
        return datagram or coalescer.send()

    def send_again(self, space: Space) -> None:
        """Nothing that is in flight in this space will be acknowledged."""
        for packet in self.recovery.abandon(space):
            self.on_lost(packet)

    def restart(self) -> None:
        """After a Retry, or on a new route: with no packet in flight, and nothing measured."""
        old = self.recovery
        for space in self._spaces:
            self.send_again(space)
        old.stop()
        self.recovery = self._new_recovery()
        self.recovery.report_after(old)
        self.recovery.peer_may_be_blocked = old.peer_may_be_blocked

    # For the recovery

    @property
    def is_blocked(self) -> bool:
        return self._paths.current.credit < LEAST_DATAGRAM

    @property
    def has_more(self) -> bool:
        streams = self._streams.open.values()  # of which flow control may hold some back
        return any(map(self._has_frames, self._spaces)) or any(s.has_data for s in streams)

    @property
    def has_handshake_data(self) -> bool:
        return any(space.queue for space in self._spaces if space.kind is not ONE_RTT)

    def next_packet(self) -> SentPacket | None:
        for space in self._spaces:
            if self._has_frames(space) and (packet := self._build(space)):
                return packet
            if space.acks.is_due and space.kind is not ONE_RTT:  # in its place in the datagram
                self._send_ack(space)
        return None

    def next_probe(self, space: Space) -> SentPacket | None:
        """RFC 9002 §6.2.4: new data, or else the oldest that is unacknowledged, or else a PING.

        Lost data of an earlier space goes first, if none is in flight there. The peer needs it for
        this space's keys, so the packets that fill the window would never be acknowledged.
        """
        for earlier in takewhile(lambda each: each is not space, self._spaces):
            if earlier.queue and not earlier.sent and (packet := self._build(earlier)):
                return packet
        if self._has_frames(space) and (packet := self._build(space)):
            return packet
        while not space.queue and (old := next((p for p in space.sent if p.frames), None)):
            self.on_lost(old)
            self.recovery.on_probed(space, old)
        if not space.queue:
            space.queue.append(Ping())
        return self._build(space)

    def transmit(self, packet: SentPacket) -> None:
        payload = packet.payload
        packet.payload = b""
        self.has_sent = True
        self._bare_acks = 0
        self._coalescer.add(packet.space, packet.kind, payload, packet.size - len(payload), True)

    def end_datagram(self) -> None:
        self._coalescer.send()

    def on_acked(self, packet: SentPacket) -> None:
        if packet.largest_reported:
            packet.space.acks.forget_below(packet.largest_reported)
        for frame in packet.frames:
            if isinstance(frame, (StreamData, ResetStream)):
                self._streams.on_acked(frame)
            elif isinstance(frame, Crypto):
                packet.space.hold_crypto(-len(frame.data))

    def on_lost(self, packet: SentPacket) -> None:
        """§13.3"""
        if frames := [frame for frame in packet.frames if not self._streams.is_obsolete(frame)]:
            self._runtime.counters["retransmissions"] += 1
            packet.space.queue.extend(frames)
        packet.frames = []

    def give_up(self) -> None:
        """Never called: the idle timeout is what ends a run of probes (RFC 9002 §6.2.1)."""

    def _new_recovery(self) -> PtoRecovery[SentPacket]:
        return PtoRecovery(self._runtime, self, self._policy, self._coalescer.size, self._spaces)

    def _has_frames(self, space: Space) -> bool:
        if space.queue:
            return True
        return space.kind is ONE_RTT and bool(self._streams.turns or self._datagrams.waiting)

    def _build(self, space: Space) -> SentPacket | None:
        kind = space.kind
        if kind is ONE_RTT and kind not in self._keys:
            kind = ZERO_RTT
        if kind not in self._keys or (kind is INITIAL and self.is_blocked):  # §14.1
            return None
        if (packet := self._fill(space, kind)) or not self._has_frames(space):
            return packet
        if space.acks.unreported:  # the next frame needs a datagram to itself
            self._send_ack(space)
        self._coalescer.send()
        return None if kind is INITIAL and self.is_blocked else self._fill(space, kind)

    def _fill(self, space: Space, kind: PacketType) -> SentPacket | None:
        overhead = self._coalescer.overhead(space, kind)
        acks = space.acks
        ack = acks.frame(self._runtime.now).encode() if acks.unreported else b""
        room = self._coalescer.room(overhead) - len(ack)
        payload = b""
        frames: list[Frame] = []
        while room >= _LEAST_ROOM and (encoded := self._next_frame(space, room, frames)):
            payload += encoded
            room -= len(encoded)
        if not payload:
            return None
        payload = ack + payload
        packet = SentPacket(space, kind, overhead + len(payload), payload, frames)
        if ack:
            packet.largest_reported = acks.expected - 1
            acks.on_sent()
        return packet

    def _next_frame(self, space: Space, room: int, reliable: list[Frame]) -> bytes:
        """Its encoding, or nothing. A frame that must arrive is added to `reliable`."""
        if space.queue:
            if not (taken := space.take(room)):
                return b""
            if not isinstance(taken[0], Ping):
                reliable.append(taken[0])
            return taken[1]
        if space.kind is not ONE_RTT:
            return b""
        on_send = self._coalescer.on_send
        if self._datagrams.waiting:
            message = self._datagrams.next_frame(room, on_send)
            return message.encode() if message else b""
        if frame := self._streams.next_frame(room, on_send):
            reliable.append(frame)
            return frame.encode()
        return (
            self._next_frame(space, room, reliable) if space.queue else b""
        )  # a stream is blocked

    def _send_ack(self, space: Space) -> None:
        coalescer = self._coalescer
        kind = space.kind
        if kind not in self._keys:
            return
        payload = space.acks.frame(self._runtime.now).encode()
        overhead = coalescer.overhead(space, kind)
        if len(payload) > coalescer.room(overhead):
            coalescer.send()
            if len(payload) > coalescer.room(overhead):
                return
        space.acks.on_sent()
        coalescer.add(space, kind, payload, overhead, elicits=False)
        self._bare_acks += 1
        if self._bare_acks > _MOST_BARE_ACKS and space.acks.has_gaps and not space.queue:
            space.queue.append(Ping())
