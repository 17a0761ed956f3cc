"""One connection: its state, the path of an arriving segment, and the application's calls."""

from collections.abc import Callable

from protocols.codec import BadPacket
from protocols.runtime import SECOND
from protocols.streams import Backpressure, OnSend, StreamProtocol
from protocols.tcp import screen
from protocols.tcp.channel import Channel
from protocols.tcp.handshake import Handshake
from protocols.tcp.sender import Sender
from protocols.tcp.states import (
    CLOSED,
    ESTABLISHED,
    SYN_RECEIVED,
    SYN_SENT,
    TRANSITIONS,
    Event,
    State,
)
from protocols.tcp.wire import ACK, FIN, PSH, RST, SYN, Segment, unwrap

_STAGES = {SYN_RECEIVED: "tcp.half-open", State.TIME_WAIT: "tcp.time-wait"}
"""The states whose size in the ledger is not a whole connection's. Buffered data is extra."""

_LINGER = {State.TIME_WAIT: 60 * SECOND, State.FIN_WAIT_2: 1800 * SECOND}
"""How long a silent peer is waited for. One that still has data gives up within the half hour."""


class Connection:
    """The `Transport` of a TCP application. It takes writes before the handshake ends."""

    def __init__(
        self,
        channel: Channel,
        application: StreamProtocol,
        on_state: Callable[["Connection"], None],
    ) -> None:
        self.channel = channel
        self.runtime = channel.runtime
        self.receiver = channel.receiver
        self.state = CLOSED
        self.sender = Sender(channel, self.finish)
        self.handshake = Handshake(self)
        self.on_progress: Callable[[Connection], None] | None = None
        """Is called when data arrives, or some is acknowledged."""
        self.framed = False
        """Set by an extension that encrypts above TCP, and fills the send queue itself."""
        self._on_state = on_state
        self._timer = self.runtime.timer(self._on_linger_over)
        self._idle_timer = self.runtime.timer(self._check_idle)
        self._progress = 0
        self._backpressure = Backpressure()
        self._fixed_size = self._buffered = 0
        self._made = self._told_eof = self._lost = False
        extension = channel.extension
        self.application = extension.attach(self, application) if extension else application

    def write(self, data: bytes, on_send: OnSend = None) -> None:
        if self.framed:
            raise RuntimeError("write to the transport that connection_made gives, which encrypts")
        if not (self.sender.closing or self._lost):
            self.sender.queue.push(data, on_send)
            self.flush()

    def flush(self) -> None:
        """Send what the windows allow. For use after putting data straight in the send queue."""
        self._account()
        self.sender.send()
        if not self._lost:  # a proxy, or TurboTLS, writes before the connection is made
            self._backpressure.update(self.sender.queue.size, self.application)

    def close(self) -> None:
        self.sender.closing = True
        self._step(Event.CLOSE)
        self.flush()

    def abort(self, error: Exception) -> None:
        if self.state not in (CLOSED, SYN_SENT, State.TIME_WAIT):
            self.channel.emit(RST | ACK, self.channel.snd_nxt)
        self.finish(error)

    def handshake_pending(self) -> bool:
        return self.application.handshake_pending()

    def pause_reading(self) -> None:
        self.receiver.paused = True

    def resume_reading(self) -> None:
        self.receiver.paused = False
        self._deliver()
        if self.sender.open and not (self._lost or self.receiver.finished):
            self.channel.send_ack()  # the window has opened

    def receive(self, segment: Segment) -> None:
        """Jacobson's header prediction: the next segment of an open connection needs few checks."""
        channel = self.channel
        offset = self.receiver.rcv_nxt
        acked = segment.ack - channel.iss
        stamps = segment.timestamps
        if (
            self.state is ESTABLISHED
            and segment.flags | PSH == ACK | PSH
            and segment.seq - channel.irs == offset
            and self.sender.snd_una <= acked <= channel.snd_nxt
            and stamps
            and 0 <= stamps[0] - channel.ts_recent < 0x8000_0000
            and not channel.extension
        ):
            if offset == self.receiver.last_ack_sent:
                channel.ts_recent = stamps[0]
            self._take(segment, offset, acked)
            self.respond()
        else:
            self._receive_any(segment)

    def _receive_any(self, segment: Segment) -> None:
        state = self.state
        if state is SYN_SENT:
            self.handshake.receive_in_syn_sent(segment)
            return
        channel = self.channel
        flags = segment.flags
        extension = channel.extension
        offset = unwrap(segment.seq - channel.irs, self.receiver.rcv_nxt)
        acked = unwrap(segment.ack - channel.iss, channel.snd_nxt)
        if extension:
            extension.open(segment, offset, acked)
        if flags & (SYN | RST | ACK) != ACK:
            screen.check_flags(channel, state, segment, offset)
            if flags & RST:
                self.finish(ConnectionResetError("the peer reset the connection"))
                return
            if not flags & ACK:
                self.handshake.on_repeated_syn()
                raise BadPacket("tcp: duplicate")
        if self._timer.deadline and (segment.payload or flags & FIN):
            self._linger()
        screen.check_sequence(channel, segment, offset)
        if state is SYN_RECEIVED or not self.sender.snd_una <= acked <= channel.snd_nxt:
            screen.check_ack(channel, state, self.sender, segment, acked)
        if extension:
            extension.observe(segment, offset)
        if segment.timestamps and offset <= self.receiver.last_ack_sent:  # RFC 7323 §4.3
            channel.ts_recent = segment.timestamps[0]
        if state is SYN_RECEIVED:
            self.handshake.complete(segment)
        if not flags & SYN:
            self._take(segment, offset, acked)
        self.respond()

    def respond(self) -> None:
        """As in a kernel, the reply leaves before the application hears of the segment."""
        receiver = self.receiver
        if receiver.ack_due and receiver.has_sack_blocks:
            self.channel.send_ack()  # a data segment has no room for SACK blocks
        self.sender.send()
        if receiver.ack_due:
            self.channel.send_ack()
        if not self._made:
            self.announce()
        if receiver.queue.size or receiver.finished:
            self._deliver()
        if self._backpressure.paused and not self._lost:
            self._backpressure.update(self.sender.queue.size, self.application)
        if self._buffered or receiver.queue.size:
            self._account()

    def announce(self) -> None:
        if not self._lost:
            self._made = True
            if self.state is SYN_RECEIVED:  # Fast Open
                self._fixed_size = self.runtime.memory.sizes["tcp.connection"]
                self._account()
            self.application.connection_made(self)

    def finish(self, error: Exception | None) -> None:
        """Forget the connection, without a word to the peer."""
        if self.state is not CLOSED:
            self.enter(CLOSED)
        self._say_lost(error)

    def enter(self, state: State) -> None:
        self.state = state
        if state is CLOSED:
            for part in (self.handshake, self.sender, self.receiver, self._timer, self._idle_timer):
                part.stop()
            if self.channel.extension:
                self.channel.extension.detach()
        elif state is ESTABLISHED:
            self._check_idle()
        self._linger()
        self._fixed_size = self.runtime.memory.sizes[_STAGES.get(state, "tcp.connection")]
        self._account()
        self._on_state(self)
        if state is ESTABLISHED and self.sender.closing:
            self._step(Event.CLOSE)

    def _take(self, segment: Segment, offset: int, acked: int) -> None:
        sender = self.sender
        receiver = self.receiver
        fin = bool(segment.flags & FIN)
        if self.on_progress and (segment.payload or acked > sender.snd_una):
            self.on_progress(self)
        sender.on_ack(segment, offset, acked)
        if sender.finished:
            self._step(Event.FIN_ACKED)
        if (segment.payload or fin) and not receiver.finished:
            receiver.on_data(offset, segment.payload, fin, sender.recovery.flight.rtt.rto)
            if receiver.finished:
                self._step(Event.FIN_RECEIVED)

    def _deliver(self) -> None:
        receiver = self.receiver
        if not (receiver.paused or self._lost):
            receiver.queue.deliver(self.application)
        if not receiver.finished:
            return
        if not (receiver.paused or self._told_eof or self._lost):
            self._told_eof = True
            self.application.eof_received()
        if self._told_eof and self.state in (State.TIME_WAIT, CLOSED):
            self._say_lost(None)

    def _say_lost(self, error: Exception | None) -> None:
        if not self._lost:
            self._lost = True
            self.application.connection_lost(error)
            self.application = StreamProtocol()  # TIME-WAIT must not keep its ciphers alive

    def _step(self, event: Event) -> None:
        if state := TRANSITIONS.get((self.state, event)):
            self.enter(state)

    def _linger(self) -> None:
        if wait := _LINGER.get(self.state):
            self._timer.start(self.runtime.now + wait)

    def _on_linger_over(self) -> None:
        if self.state is State.TIME_WAIT:
            self.enter(CLOSED)
        else:
            self.finish(TimeoutError("the peer never closed its half"))

    def _check_idle(self) -> None:
        before = self._progress
        self._progress = self.receiver.rcv_nxt + self.sender.snd_una
        if before == self._progress:
            self.abort(TimeoutError("the connection was idle for too long"))
        elif wait := self.channel.settings.idle_check:
            self._idle_timer.start(self.runtime.now + wait)

    def _account(self) -> None:
        unacknowledged = self.sender.queue.size + self.channel.snd_nxt - self.sender.snd_una
        self._buffered = unacknowledged + self.receiver.queue.size
        if self.state is not CLOSED:
            self.runtime.memory.enter(self, self._fixed_size + self._buffered)
        else:
            self.runtime.memory.release(self)
