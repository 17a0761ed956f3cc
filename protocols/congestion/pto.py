"""`Recovery` for packets that are never sent twice, with the loss detection of RFC 9002.

The window, the controller and the phases of a recovery are the same. Packet and time thresholds
take the place of RACK, and the probe timeout (PTO) that of both tail loss probes and the
retransmission timer. What a lost packet held goes back to its source, for some later packet.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, Protocol

from protocols.congestion.controller import Ack
from protocols.congestion.flight import FAST_RECOVERY, OPEN, Phase
from protocols.congestion.numbered import ByteFlight, N, NumberSpace
from protocols.congestion.pacer import GRANULARITY, Pacer
from protocols.congestion.recovery import Policy, Recovery, Source
from protocols.ranges import Range
from protocols.runtime import MS, Runtime

MINIMUM_WINDOW = 2  # §7.2
_PACKET_THRESHOLD = 3  # §6.1.1
_TIME_THRESHOLD = 9 / 8  # §6.1.2
_MOST_TIME_THRESHOLD = 2  # as RACK's window is at most a round trip
_PROBES = 2  # §6.2.4
_PERSISTENT_CONGESTION_THRESHOLD = 3  # §7.6.1


@dataclass(frozen=True)
class PtoPolicy(Policy):
    """The defaults are those that RFC 9002 recommends."""

    initial_rtt: int = 333 * MS  # §6.2.2
    first_pto: int = 3
    """In initial round trips. §5.3 starts the variation at half of one, which makes three."""
    pacing: bool = True
    pacing_gain: float = 1.25  # §7.7
    slow_start_pacing_gain: float = pacing_gain
    pacing_burst: int | None = None
    """In packets. None is the initial window (§7.7)."""
    probes_every_space: bool = True
    """§6.2.4: beside the space whose timer expired, each other that has packets in flight."""
    adapts_to_reordering: bool = True
    """§6.1: a loss that proves spurious raises the thresholds and is undone, as it is for TCP."""
    forgets_probed: bool = False
    """Whether a packet whose content a probe repeats leaves the flight, and is never found lost."""


class NumberedSource(Source[N], Protocol[N]):
    @property
    def is_blocked(self) -> bool:
        """Whether it could not send a probe now."""

    @property
    def has_handshake_data(self) -> bool:
        """Whether any waits to be sent."""

    def next_probe(self, space: Any) -> N | None:
        """A packet in this one of its spaces that elicits an acknowledgment."""

    def end_datagram(self) -> None:
        """What was transmitted so far must not share its fate with what follows."""

    def on_acked(self, packet: N) -> None: ...

    def on_lost(self, packet: N) -> None: ...

    def wake(self) -> None:
        """A timer has expired. The source calls `send`."""


class PtoRecovery(Recovery[N]):
    """`spaces` are those that have keys, in order. Their owner keeps the list up to date."""

    # Past 30 other attributes, Python gives each instance a table of its own, at 1.5 kB.
    __slots__ = (
        "_first_sample_at",
        "_pacer",
        "_packet_threshold",
        "_probes",
        "_spaces",
        "_suspects",
        "_time_threshold",
        "_was_blocked",
        "peer_may_be_blocked",
        "pto",
    )

    _flight_type = ByteFlight
    flight: ByteFlight[N]
    _source: NumberedSource[N]
    _policy: PtoPolicy

    def __init__(
        self,
        runtime: Runtime,
        source: NumberedSource[N],
        policy: PtoPolicy,
        packet_size: int,
        spaces: Sequence[NumberSpace[N]],
    ) -> None:
        super().__init__(runtime, source, policy, packet_size, selective=True)
        self.flight.paced = policy.pacing
        self.peer_may_be_blocked = False
        """§6.2.2.1: the peer may need a datagram from us, so probe even with none in flight."""
        self.pto = policy.first_pto * policy.initial_rtt
        """Without backoff, or the peer's delay."""
        self._spaces = spaces
        self._pacer = Pacer(policy.pacing_burst or policy.initial_window)
        self._probes: list[list[NumberSpace[N]]] = []  # the spaces of each datagram that is due
        self._first_sample_at: int | None = None
        self._was_blocked = False
        self._packet_threshold: float = _PACKET_THRESHOLD
        self._time_threshold = _TIME_THRESHOLD
        self._suspects: set[N] = set()  # the latest recovery's losses, less those that arrived

    @property
    def is_idle(self) -> bool:
        """Whether `send` would do nothing, if the source has nothing new."""
        timed = self._loss_timer.deadline is not None or self.peer_may_be_blocked
        return not (timed or self._probes or self.flight.bytes_in_flight)

    def send(self) -> None:
        if self._was_blocked and not self._source.is_blocked:
            self._was_blocked = False
            # §6.2.2.1: a probe that is overdue goes ahead of new data.
            if (due := self._next_probe()) and due[0] <= self._runtime.now:
                self._on_pto(due[1])
        while self._probes:
            for space in self._probes.pop():
                if not self._stopped and (packet := self._source.next_probe(space)):
                    self._transmit(packet)
            self._source.end_datagram()
        super().send()

    def on_ranges(
        self, space: NumberSpace[N], ranges: Sequence[Range], ack_delay: int, arrived_at: int
    ) -> None:
        """An acknowledgment of these packet numbers, highest first."""
        if space.lost:
            self._review_losses(space, ranges, arrived_at)
        largest = ranges[0][1] - 1
        is_news = largest > space.largest_acked  # even of a packet that was never in flight
        acked = space.take_acked(ranges)
        if not (acked or is_news):
            return
        now = self._probe_at = self._runtime.now
        rtt = None
        if acked and acked[-1].packet_number == largest:  # §5.1
            rtt = arrived_at - acked[-1].sent_at
            self._sample(now, rtt, ack_delay)
        delivered = self.flight.acknowledge(acked)
        if self.flight.phase is not OPEN and acked and acked[-1].number >= self._recover:  # §7.3.2
            self._end_recovery()
        is_overtaken = space.sent and space.sent[0].packet_number < space.largest_acked
        lost = self._detect(space, now) if is_overtaken or space.loss_time else 0
        self.controller.on_ack(Ack(now, acked, delivered, lost, bool(acked), rtt))
        self._settle_window()
        # §6.2.1. A timeout that is too short must keep doubling until a packet outlives it.
        if acked and not self.peer_may_be_blocked:
            self._backoff = 0
        if self._runtime.log:
            self._report.on_acked(acked)
        for packet in acked:
            self._source.on_acked(packet)

    def abandon(self, space: NumberSpace[N]) -> list[N]:
        """§6.4: its packets can no longer be acknowledged, which says nothing of congestion."""
        packets = space.take_all()
        self.flight.remove(packets)
        self._settle_window()
        self._backoff = 0
        return packets

    def on_probed(self, space: NumberSpace[N], packet: N) -> None:
        """A probe will repeat what this packet holds."""
        if self._policy.forgets_probed:
            space.sent.remove(packet)
            self.flight.remove([packet])

    def _limit_reached(self) -> str | None:
        return "anti-amplification limit" if self._source.is_blocked else super()._limit_reached()

    def _on_pacing_timer(self) -> None:
        self._report_timer("pacing")
        self._source.wake()

    def _transmit(self, packet: N) -> None:
        flight = self.flight
        controller = self.controller
        packet.space.sent.append(packet)
        super()._transmit(packet)
        now = packet.space.last_sent_at = packet.sent_at
        rate = controller.pacing_rate
        if not rate and flight.paced:
            policy = self._policy
            gain = policy.slow_start_pacing_gain if controller.in_slow_start else policy.pacing_gain
            rate = gain * controller.cwnd / (flight.rtt.srtt or policy.initial_rtt)
        if self._runtime.log:
            self._report.pacing_rate = rate
        self._release_at = (
            self._pacer.spend(now, packet.size / flight.packet_size, rate) if rate else 0
        )
        if self._release_at:  # §7.8: a sender that waits for its pacer is not short of data
            controller.on_stop(app_limited=False)

    def _sample(self, now: int, rtt: int, ack_delay: int) -> None:
        estimator = self.flight.rtt
        estimator.sample(rtt, ack_delay)
        self.pto = estimator.srtt + max(4 * estimator.rttvar, GRANULARITY)
        if self._first_sample_at is None:
            self._first_sample_at = now
            self._release_at = 0  # it came from a guess

    def _detect(self, space: NumberSpace[N], now: int) -> int:
        """Answer the space's losses, and return how many full packets they come to."""
        flight = self.flight
        rtt = max(flight.rtt.srtt, flight.rtt.latest_rtt) or self._policy.initial_rtt
        loss_delay = max(int(rtt * self._time_threshold), GRANULARITY)
        lost = space.take_lost(now, loss_delay, self._packet_threshold)
        if not lost:
            return 0
        size = flight.remove(lost)
        if self._runtime.log:
            self._report.on_lost(lost)
        if lost[-1].number >= self._recover:  # §7.3.2: once for each round trip
            if flight.phase is not OPEN:
                self._end_recovery()
            self.controller.on_congestion()
            self._begin(FAST_RECOVERY, now)
            self._suspects = set()
        if self._policy.adapts_to_reordering:
            self._suspects.update(lost)
            space.lost += lost
        if self._is_persistent(lost):
            self._runtime.counters["persistent congestion"] += 1
            self.controller.on_timeout(first=False)
            self._begin(Phase.TIMEOUT, now)
            flight.rtt.min_rtt = flight.rtt.latest_rtt  # §5.2
        for packet in lost:
            self._source.on_lost(packet)
        return -(-size // flight.packet_size)

    def _review_losses(self, space: NumberSpace[N], ranges: Sequence[Range], now: int) -> None:
        """Once the path is known to reorder, only time tells a loss, as in RACK."""
        for packet in space.take_late(ranges):
            self._packet_threshold = inf
            rtt = self.flight.rtt.srtt or self._policy.initial_rtt
            needed = min((now - packet.sent_at) / rtt + 1 / 8, _MOST_TIME_THRESHOLD)
            self._time_threshold = max(self._time_threshold, needed)
            if packet in self._suspects:
                self._suspects.remove(packet)
                if not self._suspects:
                    self._undo()
        while (
            space.lost and space.lost[0].sent_at + _PERSISTENT_CONGESTION_THRESHOLD * self.pto < now
        ):
            del space.lost[0]

    def _is_persistent(self, lost: Sequence[N]) -> bool:
        """§7.6.2: an unbroken run of them spans several probe timeouts."""
        if self._first_sample_at is None:
            return False
        pto = self.pto + self._spaces[-1].max_ack_delay
        first = last = None
        for packet in lost:
            if packet.sent_at <= self._first_sample_at:
                continue
            if not (first and last and packet.number == last.number + 1):
                first = packet
            last = packet
            if last.sent_at - first.sent_at > _PERSISTENT_CONGESTION_THRESHOLD * pto:
                return True
        return False

    def _end_recovery(self) -> None:
        self.controller.on_recovered()
        self.flight.phase = OPEN

    def _settle_window(self) -> None:
        # With nothing in flight, no acknowledgment will come to open the window that PRR has shut.
        if self.flight.phase is FAST_RECOVERY and not self.flight.bytes_in_flight:
            self._end_recovery()
        if self.controller.cwnd < MINIMUM_WINDOW:
            self.controller.cwnd = MINIMUM_WINDOW

    def _next_probe(self) -> tuple[int, NumberSpace[N]] | None:
        """§6.2.1: when, and in which space."""
        due = None
        for space in self._spaces:
            if space.sent and space.may_probe:
                time = space.last_sent_at + (self.pto + space.max_ack_delay << self._backoff)
                if not due or time < due[0]:
                    due = time, space
        if not due and (self.peer_may_be_blocked or self._is_handshake_stuck):
            latest = [space for space in self._spaces if space.may_probe][-1]
            return self._probe_at + (self.pto << self._backoff), latest
        return due

    @property
    def _is_handshake_stuck(self) -> bool:
        """Early data fills the window, and has no timer until the handshake is confirmed."""
        is_full = self.flight.packets_in_flight >= self.controller.cwnd
        return is_full and self._source.has_handshake_data

    def _next_loss(self) -> tuple[int, NumberSpace[N]] | None:
        due = None
        for space in self._spaces:
            if space.loss_time and (not due or space.loss_time < due[0]):
                due = space.loss_time, space
        return due

    def _arm(self) -> None:
        self._was_blocked = self._source.is_blocked
        due = self._next_loss() or (None if self._was_blocked else self._next_probe())
        if due and not self._stopped:
            self._loss_timer.start(due[0])
        else:
            self._loss_timer.stop()

    def _on_loss_timer(self) -> None:
        if due := self._next_loss():
            self._report_timer("reordering window")
            self._detect(due[1], self._runtime.now)
            self._settle_window()
        elif due := self._next_probe():
            self._on_pto(due[1])
        self._source.wake()

    def _on_pto(self, expired: NumberSpace[N]) -> None:
        self._runtime.counters["probe timeouts"] += 1
        self._report_timer("probe timeout")
        self._backoff += 1
        others = self._policy.probes_every_space
        spaces = [space for space in self._spaces if space is expired or (others and space.sent)]
        self._probes = [spaces] * (_PROBES if expired.sent else 1)
