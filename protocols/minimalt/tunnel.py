"""What both ends of a tunnel do (§3.2, §5.9): number, acknowledge and resend packets of RPCs.

When to send and what to resend is for the shared `Recovery` to decide, for all connections at once.

Every packet with RPCs is acknowledged at once. No acknowledgment says which copy it answers, so at
the first timer a long path looks like a loss. The first acknowledgment therefore restores the
window, as in QUIC (RFC 9002 §7.6.2), and the next timer allows for the whole wait. The rest of a
first flight is then sent again, perhaps needlessly.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from itertools import islice

from protocols.congestion import Policy, Recovery
from protocols.ip import Datagrams
from protocols.minimalt.inbox import REORDER_WINDOW, Inbox
from protocols.minimalt.multiplexer import MAX_CONNECTIONS, Admit, Multiplexer
from protocols.minimalt.parcel import Parcel
from protocols.minimalt.sack import Sack
from protocols.minimalt.session import Session
from protocols.minimalt.wire import OVERHEAD, SACK, SEQUENCE_SPACE, Body, Function, Rpc
from protocols.ranges import Ranges

MAX_BACKLOG = 4 * MAX_CONNECTIONS
"""How many control RPCs a peer may cause without taking them."""
_UPKEEP = {Function.OK, Function.REKEY_NOW, Function.PUZZ, Function.PUZZ_SOLN}
"""A tunnel that carries only these is idle."""


class Tunnel(ABC):
    def __init__(
        self,
        udp: Datagrams,
        session: Session,
        policy: Policy,
        admit: Admit,
        first_sequence: int,
        on_end: Callable[[], object],
        *,
        sack: bool,
    ) -> None:
        runtime = self.runtime = udp.runtime
        self.session = session
        self._multiplexer = Multiplexer(runtime, admit, self._flush)
        self._inbox = Inbox(runtime.memory)
        self._full_room = udp.max_payload - OVERHEAD
        self._policy = policy
        self._sack = sack
        self._start_recovery()
        if runtime.log:
            runtime.log("handshake", step="MinimaLT tunnel opened", opens=True)
        self._again: deque[Parcel] = deque()  # numbered already, and due on a new path
        self._first_sequence = first_sequence
        self._on_end = on_end
        self._idle_timer = runtime.timer(self._on_idle)
        self._corked = self._ack_due = self._ended = False
        runtime.memory.enter(self, runtime.memory.sizes["minimalt.tunnel"])

    @abstractmethod
    def _room(self) -> int:
        """How many bytes of RPCs the next new packet may hold."""

    @abstractmethod
    def _output(self, body: Body) -> None: ...

    @abstractmethod
    def _execute(self, rpc: Rpc) -> None:
        """Run the RPC whose turn has come, or hand it to the multiplexer."""

    @abstractmethod
    def _postpone_idle(self) -> None:
        """The tunnel is in use."""

    @abstractmethod
    def _on_idle(self) -> None: ...

    @property
    def has_more(self) -> bool:
        return bool(self._again) or self._multiplexer.waiting

    def next_packet(self) -> Parcel | None:
        if self._again:
            return self._again.popleft()
        if len(self._flight.outstanding) >= REORDER_WINDOW:
            return None
        if parcel := self._multiplexer.fill(self._room()):
            self._note_use(parcel.rpcs)
            self.runtime.memory.add(self, parcel.size)
        return parcel

    def transmit(self, packet: Parcel) -> None:
        packet.resent |= packet.sent_before  # so that it gives no round-trip sample
        self._send(packet.number, packet.rpcs)
        while packet.on_send:
            packet.on_send.pop(0)()

    def give_up(self) -> None:
        self._end(TimeoutError("the peer stopped acknowledging"))

    def _receive(self, body: Body) -> None:
        sack = None
        if body.lead is SACK:
            sack = Sack.from_rpc(body.rpcs[0])
            body = Body(body.sequence, body.acknowledgment)
        if self._inbox.expected is None:
            # Heeding its acknowledgment would stop the first packets that pay for the server's.
            if body.rpcs:
                self._inbox.add(body)
            return
        self._corked = True  # so that all the answers to one packet share packets
        news = self._on_acknowledgment(body, sack)
        if body.rpcs:
            self._deliver(body)
        self._corked = False
        if news or self._multiplexer.waiting or self._again:
            self._recovery.send()
        if self._ack_due:
            self._acknowledge()
        if len(self._multiplexer.control) > MAX_BACKLOG:
            self._end(ConnectionError("the peer does not take the answers to its RPCs"))

    def _deliver(self, body: Body) -> None:
        due = self._inbox.add(body)
        self._ack_due = True
        if self._sack and (sack := self._inbox.take_sack()):
            self._signal(sack.rpc())
        elif not due:
            self._acknowledge()  # alone, as one that rides on data counts as no duplicate
        self._note_use(due)
        for rpc in due:
            if not self._ended:
                self._execute(rpc)

    def _note_use(self, rpcs: tuple[Rpc, ...]) -> None:
        for rpc in rpcs:
            if rpc.function not in _UPKEEP:
                self._postpone_idle()
                break

    def _on_acknowledgment(self, body: Body, sack: Sack | None = None) -> bool:
        """Return whether it tells the sender anything."""
        outstanding = self._flight.outstanding
        count = (body.acknowledgment - self._first_sequence - self._flight.oldest) % SEQUENCE_SPACE
        if count > len(outstanding) + len(self._again) or (not count and body.rpcs):
            return False
        arrived = list(islice(outstanding, count))
        for _ in range(count - len(arrived)):  # these need not leave again
            self.runtime.memory.add(self, -self._again.popleft().size)
            self._first_sequence += 1
        if self._sack:
            arrived = [parcel for parcel in arrived if not parcel.acked]
            if sack:
                arrived += self._newly_sacked(sack, self._flight.oldest + count)
        elif not count:
            self._recovery.on_duplicate_ack()
        for parcel in arrived:
            self.runtime.memory.add(self, -parcel.size)
        if arrived:
            self._note_use(arrived[-1].rpcs)
            self._recovery.on_ack(arrived)
        if self._sack and sack and sack.duplicate is not None:
            self._on_duplicate((sack.duplicate - self._first_sequence) % SEQUENCE_SPACE)
        return True

    def _newly_sacked(self, sack: Sack, origin: int) -> list[Parcel]:
        """Oldest first. `origin` is the number of the packet that the peer expects."""
        flight = self._flight
        self._sacked.forget_below(origin)
        parcels: list[Parcel] = []
        for start, end in sorted(sack.blocks):
            for first, last in self._sacked.add(
                origin + start, min(origin + end, flight.next_number)
            ):
                parcels += islice(flight.outstanding, first - flight.oldest, last - flight.oldest)
        return parcels

    def _on_duplicate(self, number: int) -> None:
        for parcel in self._recovery.resent:
            if parcel.number == number:
                self._recovery.on_spurious_retransmit(parcel)
                return

    def _start_recovery(self) -> None:
        self._recovery: Recovery[Parcel] = Recovery(
            self.runtime, self, self._policy, self._full_room, selective=self._sack, handshake=True
        )
        self._sacked = Ranges()
        self._flight = self._recovery.flight

    def _restart(self) -> None:
        """What is unacknowledged went nowhere, and what was learnt of the path no longer holds."""
        self._recovery.stop()
        self._first_sequence += self._flight.oldest
        for parcel in reversed(self._flight.outstanding):
            self._again.appendleft(parcel.again())
            if parcel.acked:
                self.runtime.memory.add(self, parcel.size)
        old = self._recovery
        self._start_recovery()
        self._recovery.report_after(old)

    def _flush(self) -> None:
        if not self._corked:
            self._recovery.send()

    def _acknowledge(self) -> None:
        self._send(self._flight.next_number, ())

    def _signal(self, rpc: Rpc) -> None:
        """Send it alone and outside the sequence, where no lost packet can hold it up."""
        self._send(self._flight.next_number, (rpc,))

    def _send(self, number: int, rpcs: tuple[Rpc, ...]) -> None:
        self._ack_due = False
        sequence = (self._first_sequence + number) % SEQUENCE_SPACE
        if not self._ended:
            self._output(Body(sequence, self._inbox.expected or 0, rpcs))

    def _end(self, error: Exception) -> None:
        self._ended = True
        self._recovery.stop()
        self._idle_timer.stop()
        self.session.erase()
        self._inbox.release()
        self.runtime.memory.release(self)
        self._on_end()
        self._multiplexer.control.clear()
        self._multiplexer.end(error)
