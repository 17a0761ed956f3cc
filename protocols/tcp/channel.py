"""A connection's side of the wire: it turns offsets into segments, and echoes back into times."""

from protocols.ip import Endpoint, Ip
from protocols.ip.wire import TCP
from protocols.ranges import Range
from protocols.runtime import MS
from protocols.tcp import wire
from protocols.tcp.extension import Extension
from protocols.tcp.options import MAX_WINDOW, NegotiatedOptions
from protocols.tcp.receiver import Receiver
from protocols.tcp.settings import Settings
from protocols.tcp.wire import ACK, MASK, RST, SYN, Option, Segment, unwrap, usual_header

_CHALLENGE_INTERVAL = 500 * MS  # RFC 5961 §7
_EARLIEST_ECHO = -63  # a SYN cookie's timestamp is rounded down, even in the clock's first moments


class Channel:
    def __init__(self, ip: Ip, port: int, remote: Endpoint, settings: Settings) -> None:
        self.ip = ip
        self.runtime = ip.runtime
        self.port = port
        self.remote = remote
        self.settings = settings
        self.negotiated = self.peer_negotiated = NegotiatedOptions.ours(settings, ip.max_payload)
        self.iss = int.from_bytes(self.runtime.random(4))
        self.ts_offset = int.from_bytes(self.runtime.random(4))  # RFC 7323 §7.1
        self.irs = self.snd_wscale = 0
        self.ts_recent = 0
        self.snd_nxt = 1
        self.extension: Extension | None = None
        self.receiver = Receiver(
            self.runtime,
            settings.receive_queue(),
            settings.first_receive_window,
            settings.receive_buffer,
            self.send_ack,
        )
        self._challenged_at = -_CHALLENGE_INTERVAL

    @property
    def segment_size(self) -> int:
        return min(self.negotiated.mss, self.peer_negotiated.mss) - wire.padded(self._fixed_options)

    @property
    def sack_room(self) -> int:
        """How many SACK blocks fit beside the other options."""
        if not self.negotiated.sack:
            return 0
        return max(wire.OPTION_SPACE - self._fixed_options - 2, 0) // 8

    @property
    def _fixed_options(self) -> int:
        reserved = self.extension.option_space if self.extension else 0
        return reserved + (wire.TIMESTAMPS_SIZE if self.negotiated.timestamps else 0)

    def negotiate(self, irs: int, offer: NegotiatedOptions, segment: Segment) -> None:
        """Take the options of the peer's SYN, which `segment` is or, with a cookie, follows."""
        ours = self.negotiated
        self.negotiated = ours.shared_with(offer)
        self.peer_negotiated = offer.shared_with(ours)
        self.irs = irs
        self.snd_wscale = self.peer_negotiated.window_scale or 0
        self.ts_recent = segment.timestamps[0] if segment.timestamps else 0
        self.receiver.start(self.negotiated.window_scale or 0, self.segment_size)

    def emit(
        self, flags: int, offset: int, payload: bytes = b"", options: tuple[Option, ...] = ()
    ) -> None:
        receiver = self.receiver
        stamps = None
        window = receiver.advertise()
        if flags & SYN:
            window = min(receiver.rcv_wnd, MAX_WINDOW)
            options = self.negotiated.options()
        if self.negotiated.timestamps:
            stamps = ((self.runtime.now // MS + self.ts_offset) & MASK, self.ts_recent)
        address, port = self.remote
        seq = (self.iss + offset) & MASK
        ack = (self.irs + receiver.rcv_nxt) & MASK
        if stamps and not (options or self.extension):
            encoded = usual_header(self.port, port, seq, ack, flags, window, stamps) + payload
        else:
            segment = Segment(self.port, port, seq, ack, flags, window, stamps, options, payload)
            if self.extension:
                self.extension.seal(segment, offset, receiver.rcv_nxt)
            encoded = segment.encode()
        self.ip.send(address, TCP, encoded)

    def send_ack(self) -> None:
        options: tuple[Option, ...] = ()
        receiver = self.receiver
        if receiver.has_sack_blocks and (blocks := receiver.take_blocks()[: self.sack_room]):
            irs = self.irs
            options = (wire.sack_option([(irs + start, irs + end) for start, end in blocks]),)
        self.emit(ACK, self.snd_nxt, b"", options)

    def challenge(self) -> None:
        """Answer a segment that makes no sense with where we stand."""
        if self.may_challenge():
            self.emit(ACK, self.snd_nxt)

    def may_challenge(self) -> bool:
        """Whether it is long enough since the last such answer. If so, this counts as one."""
        if self.runtime.now - self._challenged_at < _CHALLENGE_INTERVAL:
            return False
        self._challenged_at = self.runtime.now
        return True

    def sack_blocks(self, segment: Segment) -> list[Range]:
        return [
            (unwrap(start - self.iss, self.snd_nxt), unwrap(end - self.iss, self.snd_nxt))
            for start, end in (segment.sack_blocks() if self.negotiated.sack else ())
        ]

    def echo(self, segment: Segment) -> int | None:
        """When the segment left whose timestamp this one returns."""
        if not (segment.timestamps and self.negotiated.timestamps):
            return None
        ticks = self.runtime.now // MS
        sent = unwrap(segment.timestamps[1] - self.ts_offset, ticks)
        return sent * MS if _EARLIEST_ECHO <= sent <= ticks else None


def refuse(ip: Ip, remote: Endpoint, segment: Segment) -> None:
    """Reset the sender of a segment that belongs to no connection (RFC 9293 §3.10.7.1)."""
    if segment.flags & RST:
        return
    if segment.flags & ACK:
        seq = segment.ack
        ack = 0
        flags = RST
    else:
        seq = 0
        ack = (segment.seq + segment.length) & MASK
        flags = RST | ACK
    address, port = remote
    ip.send(address, TCP, Segment(segment.destination_port, port, seq, ack, flags, 0).encode())
