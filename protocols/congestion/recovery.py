"""Sends each packet until it is acknowledged, as fast as the controller allows.

Where acknowledgments name any packet, losses are found by RACK and tail loss probes (RFC 8985).
Where they are only cumulative, by NewReno (RFC 6582). The retransmission timer (RFC 6298) backs
up both, and a response to loss that proves spurious is undone (RFCs 3522, 3708 and 5682).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Protocol

from protocols.congestion.controller import Ack, Controller
from protocols.congestion.cubic import Cubic
from protocols.congestion.fack import Fack
from protocols.congestion.flight import FAST_RECOVERY, OPEN, Flight, P, Phase
from protocols.congestion.rack import DUP_THRESH, TIMER_SLACK, Rack
from protocols.congestion.report import Report
from protocols.congestion.rtt import RTO_MIN
from protocols.runtime import MS, SECOND, Runtime

ECHO_TICK = MS
"""The resolution of an echoed send time."""
RTO_MAX = 120 * SECOND


@dataclass(frozen=True)
class Policy:
    """The defaults are Linux's."""

    controller: type[Controller] = Cubic
    initial_window: int = 10
    min_cwnd: int = 4
    max_rto: int = RTO_MAX
    """A lower one only stops the doubling: a path whose round trip needs longer still gets it."""
    max_retries: int = 15
    loss_detection: type[Rack[Any] | Fack[Any]] = Rack
    """For acknowledgments that name any packet."""
    unpaced: int | None = None
    """How many packets leave before pacing begins. None is the initial window."""


class Source(Protocol[P]):
    """The protocol whose packets these are."""

    @property
    def has_more(self) -> bool:
        """Whether anything waits to be sent."""

    def next_packet(self) -> P | None:
        """A new packet, if there is one. It is transmitted at once."""

    def transmit(self, packet: P) -> None:
        """Put it on the wire, for the first time or again."""

    def give_up(self) -> None:
        """The peer has stopped answering."""


class Recovery(Generic[P]):
    """Call `send` when there is new data, and after `on_ack`.

    With `handshake`, its first packets are the first on the path, as TCP's SYN is.

    Give `selective=False` where acknowledgments are only cumulative, and then call
    `on_duplicate_ack` too. Call `stop` at the end. `controller.cwnd` counts packets of
    `packet_size` bytes.
    """

    _flight_type: type[Flight[Any]] = Flight

    def __init__(
        self,
        runtime: Runtime,
        source: Source[P],
        policy: Policy,
        packet_size: int,
        *,
        selective: bool,
        handshake: bool = False,
    ) -> None:
        self.flight: Flight[P] = self._flight_type(packet_size)
        self.controller = policy.controller(
            self.flight, runtime, policy.initial_window, policy.min_cwnd
        )
        self.selective = selective
        self.resent: list[P] = []
        """The latest recovery's retransmissions, less those that were reported spurious."""
        self._runtime = runtime
        self._source = source
        self._policy = policy
        self._detector = policy.loss_detection(self.flight)
        self._loss_timer = runtime.timer(self._on_loss_timer)
        self._pacing_timer = runtime.timer(self._on_pacing_timer)
        self._rto_at = self._probe_at = self._release_at = self._last_sent_at = 0
        self._backoff = self._retries = 0
        self._round_end = 0
        self._recover = 0  # RFC 6582: the first packet that left after the loss was seen
        self._recovery_start = 0
        self._go_back_end = -1
        self._frto = self._frto_due = False
        self._probe: P | None = None
        self._sending = self._stopped = self._suspended = False
        self._in_handshake = handshake
        self._first_sent_at = 0

    @property
    def rto(self) -> int:
        rto = self.flight.rtt.rto << self._backoff
        most = self._policy.max_rto
        return rto if rto < most else max(most, min(self.flight.rtt.rto, RTO_MAX))

    def stop(self) -> None:
        """Send nothing more."""
        self._stopped = True
        self._loss_timer.stop()
        self._pacing_timer.stop()

    def suspend_timer(self) -> None:
        """Resend nothing for now: the peer could not take it, or acknowledge it."""
        self._suspended = True

    def resume_timer(self) -> None:
        if self._suspended:
            self._suspended = False
            # As in Linux, no probe comes first unless something is sent or acknowledged.
            self._rto_at = self._probe_at = self._runtime.now + self.rto
            self._arm()

    def send(self) -> None:
        if self._sending or self._stopped:
            return
        self._sending = True  # a callback may write more, which this same loop will send
        flight = self.flight
        controller = self.controller
        if self._frto_due:
            self._send_frto()
        while not self._stopped:
            if flight.packets_in_flight >= controller.cwnd:
                controller.on_stop(app_limited=False)
                break
            if self._release_at and self._release_at > self._runtime.now:
                self._pacing_timer.start(self._release_at)
                break
            if flight.phase is not OPEN and (packet := flight.next_lost()):
                self.resent.append(packet)
                self._resend(packet)
            elif packet := self._source.next_packet():
                self._transmit(packet)
            else:
                controller.on_stop(app_limited=True)
                break
        self._sending = False
        self._arm()
        if self._runtime.log:
            self.report_wait()

    def report_wait(self) -> None:
        if self._runtime.log:
            self._report.on_stop(self._source.has_more, self._limit_reached())

    def report_after(self, old: "Recovery[P]") -> None:
        """It takes the place of `old`, and the event log goes on counting the bytes."""
        if self._runtime.log:
            self._report.go_on_from(old._report)

    def on_ack(self, packets: Sequence[P], echo: int | None = None) -> None:
        """These packets, oldest first and at least one, are newly known to have arrived.

        `echo` is when the transmission that advanced a cumulative ACK left, if the peer says.
        """
        now = self._runtime.now
        flight = self.flight
        oldest = flight.oldest
        delivered = flight.acknowledge(packets)
        advanced = flight.oldest > oldest
        rtt = self._measure(now, packets, echo)
        self._retries = 0
        if self.selective:
            self._detector.observe(packets, now)
        if advanced:
            self._restart_timers(now)
            if flight.phase is not OPEN:
                self._on_progress(packets, echo)
            elif self._probe:
                self._settle_probe(self._probe)
            if flight.dupacks and not self._is_repairing():
                flight.reset_dupacks()
        suspect = flight.sacked_out or flight.phase is not OPEN or self._detector.deadline
        lost = self._find_losses(now, advanced) if suspect else 0
        self.controller.on_ack(Ack(now, packets, delivered, lost, advanced, rtt))
        if self._in_handshake:
            self._end_handshake(now)
        if not flight.outstanding:
            self._loss_timer.stop()
        if self._runtime.log:
            self._report.on_acked(packets)

    def on_part_acked(self, echo: int | None) -> None:
        """Some of the oldest packet has arrived, and no packet whole."""
        now = self._runtime.now
        self._retries = 0
        if echo is not None:
            self.flight.rtt.sample(now - echo)
            self._backoff = 0
        self._restart_timers(now)

    def on_duplicate_ack(self) -> None:
        """A cumulative ACK repeated itself, so some later packet has arrived."""
        flight = self.flight
        # RFC 6582 §4: those that may answer a spurious resend mean nothing.
        if flight.phase is OPEN:
            telling = flight.oldest > self._go_back_end
        else:
            sent_new = flight.next_number > self._recover
            telling = flight.oldest < self._recover and (sent_new or flight.phase is FAST_RECOVERY)
        if telling and flight.count_dupack():
            self._frto = False  # RFC 5682 step 3a: the loss was real
            now = self._runtime.now
            lost = self._find_losses(now, advanced=False)
            self.controller.on_ack(Ack(now, (), 1, lost, False, None))

    def on_spurious_retransmit(self, packet: P) -> None:
        """The peer got this one of `resent` twice."""
        self.resent.remove(packet)
        if packet is self._probe:
            self._probe = None
            return
        self._detector.on_dsack()
        if not self.resent:
            self._undo()

    @cached_property
    def _report(self) -> Report:
        return Report(self._runtime, self._source, self.controller)

    def _report_timer(self, timer: str) -> None:
        if self._runtime.log:
            self._report.on_timer(timer)

    def _report_losses(self) -> None:
        if self._runtime.log:
            self._report.on_lost(packet for packet in self.flight.outstanding if packet.lost)

    def _on_pacing_timer(self) -> None:
        self._report_timer("pacing")
        self.send()

    def _limit_reached(self) -> str | None:
        is_full = self.flight.packets_in_flight >= self.controller.cwnd
        return "congestion window" if is_full else None

    def _transmit(self, packet: P) -> None:
        now = self._runtime.now
        flight = self.flight
        controller = self.controller
        if not flight.outstanding:
            if flight.transmissions:
                controller.on_restart(now, now - self._last_sent_at)
            else:
                self._first_sent_at = now
            self._rto_at = now + self.rto
        flight.send(packet, now)
        controller.on_send(packet)
        self._last_sent_at = self._probe_at = now
        if controller.pacing_rate and flight.transmissions >= (
            self._policy.unpaced or controller.initial_window
        ):
            gap = int(packet.size / flight.packet_size / controller.pacing_rate)
            self._release_at = max(self._release_at, now - gap // 2) + gap
        if self._runtime.log:
            self._report.on_send(packet)
        self._source.transmit(packet)

    def _resend(self, packet: P) -> None:
        packet.resent = True
        self._runtime.counters["retransmissions"] += 1
        if packet.number == self.flight.oldest:
            self._rto_at = self._runtime.now + self.rto
        self._transmit(packet)

    def _measure(self, now: int, packets: Sequence[P], echo: int | None) -> int | None:
        """Feed the estimator. Return the newest packet's round trip, if that is unambiguous."""
        estimator = self.flight.rtt
        newest = None
        for packet in packets:
            if packet.resent:  # Karn's rule
                if echo is None:
                    return None
                estimator.sample(now - echo)
                break
        else:
            newest = now - packets[-1].sent_at
            estimator.sample(now - packets[0].sent_at)
            estimator.observe(newest)
        self._backoff = 0
        if self.flight.oldest > self._round_end:
            self._round_end = self.flight.next_number
            estimator.end_round()
        return newest

    def _on_progress(self, packets: Sequence[P], echo: int | None) -> None:
        """The oldest packet arrived, during a recovery."""
        original_arrived = (
            echo is not None
            and self.resent
            and packets[0] is self.resent[0]
            and echo + ECHO_TICK <= self._recovery_start
        )
        if original_arrived:
            self._detector.reordering_seen |= self.flight.phase is FAST_RECOVERY
            self._undo()
        elif self._frto and packets[0].number < self._recover and not packets[0].resent:
            self._undo()  # RFC 5682 step 3b
        # RFC 6582 §3.2: without SACK, it takes the ACK of a later packet to end a recovery.
        elif self.flight.oldest >= self._recover + (not self.selective):
            self.controller.on_recovered()
            self._detector.on_recovered()
            self.flight.phase = OPEN
            self.flight.forget_losses()
        elif self._frto and self.flight.oldest < self._recover == self.flight.next_number:
            self._frto_due = True

    def _send_frto(self) -> None:
        """RFC 5682 step 2b: new data goes first, and its ACKs tell whether anything was lost."""
        flight = self.flight
        self._frto_due = False
        while not self._stopped and flight.packets_in_flight < self.controller.cwnd:
            if not (packet := self._source.next_packet()):
                break
            self._transmit(packet)
        self._frto = flight.next_number > self._recover

    def _is_repairing(self) -> bool:
        """Whether a fast recovery still waits for a packet that left before it began."""
        return self.flight.phase is FAST_RECOVERY and self.flight.oldest < self._recover

    def _find_losses(self, now: int, advanced: bool) -> int:
        flight = self.flight
        if self.selective:
            lost = self._detector.detect(now)
        else:
            partial_ack = advanced and self._is_repairing()
            third = flight.phase is OPEN and flight.dupacks >= DUP_THRESH
            lost = int((partial_ack or third) and not flight.outstanding[0].lost)
            if lost:
                flight.lose(flight.outstanding[0])
        if lost:
            self._report_losses()
        if lost and flight.phase is OPEN:
            self.controller.on_congestion()
            self._begin(FAST_RECOVERY, now)
        return lost

    def _begin(self, phase: Phase, now: int) -> None:
        if self.flight.phase is OPEN:
            self.resent = []
            self._recovery_start = now
        self.flight.phase = phase
        self._recover = self.flight.next_number
        self._probe = None
        self._frto = self._frto_due = False

    def _undo(self) -> None:
        self._runtime.counters["recoveries undone"] += 1
        self.controller.undo()
        self.flight.forget_losses()
        self.flight.phase = OPEN

    def _end_handshake(self, now: int) -> None:
        """The first timer was a guess, and no echo says whether it fired for a loss or a long path.

        So it leaves the window whole, as QUIC's does until it has a sample (RFC 9002 §7.6.2), and
        the next timer allows for a round trip as long as the whole wait.
        """
        self._in_handshake = False
        if self._go_back_end >= 0:
            self.controller.undo()
        estimator = self.flight.rtt
        if not estimator.srtt:
            longest_rtt = min(now - self._first_sent_at, 2 * self.rto)
            estimator.rto = max(self.rto, longest_rtt + RTO_MIN)
            self._backoff = 0
            self._restart_timers(now)

    def _settle_probe(self, probe: P) -> None:
        """RFC 8985 §7.4: a resent probe that nobody called spurious has repaired a loss."""
        if self.flight.oldest > probe.number + probe.resent:
            self._probe = None
            if probe.resent:
                self.controller.on_congestion()
                self.controller.on_recovered()

    def _restart_timers(self, now: int) -> None:
        self._rto_at = now + self.rto
        self._probe_at = now

    def _may_probe(self) -> bool:
        flight = self.flight
        orderly = flight.phase is OPEN and not flight.sacked_out
        probes = self.selective and self._detector.probes
        return probes and orderly and not self._probe and flight.rtt.srtt > 0

    def _arm(self) -> None:
        if self._stopped or self._suspended or not self.flight.outstanding:
            self._loss_timer.stop()
        elif self._detector.deadline:
            self._loss_timer.start(self._detector.deadline)
        elif self._may_probe():
            # §7.2: the ACK of a lone packet may be delayed.
            slack = RTO_MIN if len(self.flight.outstanding) == 1 else TIMER_SLACK
            wait = 2 * self.flight.rtt.srtt + slack
            self._loss_timer.start(min(self._probe_at + wait, self._rto_at))
        else:
            self._loss_timer.start(self._rto_at)

    def _on_loss_timer(self) -> None:
        now = self._runtime.now
        if self._detector.deadline:
            self._report_timer("reordering window")
            self._find_losses(now, advanced=False)
        elif self._probe_at < now and self._may_probe():
            self._report_timer("tail loss probe")
            self._send_probe(now)
        elif self._retries >= self._policy.max_retries:
            self.stop()
            self._source.give_up()
        else:
            self._report_timer("retransmission timeout")
            self._time_out(now)
        self.send()

    def _send_probe(self, now: int) -> None:
        self._runtime.counters["tail loss probes"] += 1
        self._restart_timers(now)
        self._probe = self._source.next_packet()
        if self._probe:
            self._transmit(self._probe)
        else:
            self._probe = self.flight.outstanding[-1]
            self.resent = [self._probe]
            self._resend(self._probe)

    def _time_out(self, now: int) -> None:
        flight = self.flight
        self._runtime.counters["retransmission timeouts"] += 1
        flight.reset_dupacks()
        for packet in list(flight.in_flight.values()):
            flight.lose(packet)
        self._report_losses()
        progressed = flight.phase is Phase.TIMEOUT and not self._retries
        new_loss = flight.phase is OPEN or flight.oldest >= self._recover or progressed
        self.controller.on_timeout(first=new_loss)
        frto = not self.selective and (flight.phase is OPEN or self._retries > 0)
        self._begin(Phase.TIMEOUT, now)
        self._frto = frto
        self._go_back_end = flight.next_number
        self._retries += 1
        self._backoff += self.rto < self._policy.max_rto
        self._release_at = 0
        self._restart_timers(now)
