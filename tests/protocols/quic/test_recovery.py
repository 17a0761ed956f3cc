"""RFC 9002 on the shared recovery, and RFC 9000's acknowledgments."""

from math import inf

import pytest

from experiments.config import Options
from netmodels.delay import Reordering
from netmodels.loss import Outage, RandomLoss, ScriptedLoss
from netmodels.path import Path
from protocols.congestion.reno import Reno
from protocols.congestion.rtt import AckDelayEstimator
from protocols.quic.acks import MAX_RANGES, PendingAcks
from protocols.runtime import MS
from tests.protocols.quic.bench import Bench
from tests.support import FAST, exchange


def times(packets, up, least=0):
    return [round(each.time / MS) for each in packets if each.up == up and len(each.data) > least]


def quiet():
    """A connection whose server no longer echoes, and a capture that starts now."""
    bench = Bench(policy={"controller": Reno})
    application = bench.established()
    bench.accepted[0].transport = type("Mute", (), {"write": lambda self, data: None})()
    bench.capture.packets.clear()
    return bench, application.transport, bench.connection.sender.recovery


@pytest.mark.parametrize(
    ("own", "first"), [({}, 999), ({"stack": "quic-go"}, 200), ({"initial_rtt": 10 * MS}, 30)]
)
def test_two_probes_follow_each_timeout_and_the_timeout_doubles(own, first):
    path = FAST.with_faults(up=(RandomLoss(1),))
    outcome, _, packets = exchange("quic", path, options=Options(own=own))
    assert times(packets, True)[:7] == [0, *(first * n for n in (1, 1, 3, 3, 7, 7))]
    assert "idle timeout" in outcome.reason


def test_the_estimator_takes_off_a_delay_unless_that_would_go_below_the_minimum():
    estimator = AckDelayEstimator()
    estimator.sample(800, ack_delay=100)
    assert (estimator.srtt, estimator.rttvar, estimator.min_rtt) == (800, 400, 800)
    estimator.sample(1000, ack_delay=120)
    assert (estimator.srtt, estimator.rttvar) == (810, 320)
    estimator.sample(890, ack_delay=120)
    assert (estimator.srtt, estimator.rttvar) == (820, 260)


@pytest.mark.parametrize(("packets", "acked_at"), [(1, [1125]), (2, [1100]), (3, [1100, 1125])])
def test_every_second_packet_is_acknowledged_and_an_odd_one_after_25_ms(packets, acked_at):
    bench, stream, recovery = quiet()
    stream.write(bytes(1400 * packets))
    bench.run(1)
    assert times(bench.capture.packets, False) == acked_at
    assert recovery.flight.rtt.srtt == pytest.approx(100 * MS, abs=0.1 * MS)


@pytest.mark.parametrize(("behind", "resent_at"), [(3, 1100), (1, 1113)])
def test_a_loss_is_found_by_three_packets_or_nine_eighths_of_a_round_trip(behind, resent_at):
    bench, stream, recovery = quiet()
    bench.lose[True] = 1
    stream.write(bytes(1400 * (1 + behind)))
    bench.run(1)
    assert times(bench.capture.packets, True, 1000) == [1000] * (1 + behind) + [resent_at]
    assert recovery.controller.ssthresh == 5 and len(bench.accepted[0].data) > 1400 * (1 + behind)


@pytest.mark.parametrize(("outage", "collapses"), [(0.4, False), (3, True)])
def test_only_a_long_run_of_losses_is_persistent_congestion(outage, collapses):
    bench, stream, recovery = quiet()
    bench.lose[True] = inf
    stream.write(bytes(5000))
    bench.run(outage)
    assert recovery.controller.cwnd == 10  # a probe timeout is no sign of congestion
    bench.lose[True] = 0
    least = 10
    for _ in range(500):
        bench.run(0.01)
        least = min(least, recovery.controller.cwnd)
    assert bench.client.counters["persistent congestion"] == collapses
    assert len(bench.accepted[0].data) == 5005 and (least == 2 or not collapses)


def test_a_client_probes_for_a_server_that_the_anti_amplification_limit_has_stopped():
    path = FAST.with_faults(up=(ScriptedLoss(frozenset(range(2, 5))),))
    outcome, run, _ = exchange("quic", path, options=Options(issuers=15))
    assert outcome.first_byte_s == pytest.approx(0.6, abs=0.01)  # 1 + 3 + 2 round trips
    assert (run.client.counters["probe timeouts"], run.server.counters["probe timeouts"]) == (1, 0)


@pytest.mark.parametrize("window", [4, 10, 30])
def test_the_first_burst_is_the_initial_window(window):
    _, _, packets = exchange("quic", options=Options(initial_window=window), response=100_000)
    assert sum(200 <= time < 202 for time in times(packets, False, 1000)) == window


@pytest.mark.parametrize(("pacing", "spread"), [(True, 12), (False, 0)])
def test_after_a_burst_the_rest_of_a_window_is_paced(pacing, spread):
    """48 packets beyond a burst of 10, at twice a window of 200 in each 100 ms, take 12 ms."""
    options = Options(initial_window=200, own={"stack": "quic-go", "pacing": pacing})
    _, _, packets = exchange("quic", options=options, response=58 * 1250)
    flight = [time for time in times(packets, False, 1000) if time >= 200]
    assert flight[-1] - flight[0] == pytest.approx(spread, abs=1.5)


@pytest.mark.parametrize(("stack", "adapts"), [("rfc", True), ("quinn", False)])
def test_reordering_slows_only_a_stack_whose_thresholds_are_fixed(stack, adapts):
    options = Options(own={"stack": stack})
    clean, (late, run, _) = (
        exchange("quic", path, options=options, response=500_000)
        for path in (FAST, FAST.with_faults(down=(Reordering(0.03, 10 * MS),)))
    )
    assert (late.complete_s < 1.3 * clean[0].complete_s) == adapts
    assert bool(run.server.counters["recoveries undone"]) == adapts


@pytest.mark.parametrize("cc", ["reno", "cubic", "bbr"])
def test_a_long_path_takes_no_more_round_trips_than_a_short_one(cc):
    def trips(rtt):
        path = Path.symmetric(rtt * MS, 10**9)
        outcome = exchange("quic", path, options=Options(cc=cc), response=300_000)[0]
        return outcome.complete_s * 1000 / rtt

    assert trips(2100) < trips(100) + 0.5


def test_an_ack_has_a_bounded_number_of_ranges_and_no_packet_counts_twice():
    acks = PendingAcks(threshold=2)
    for number in range(0, 200, 2):
        assert not acks.is_duplicate(number)
        acks.add(number, elicits=True, now=0)
    assert acks.frame(0).ranges == [(n, n + 1) for n in range(198, 198 - 2 * MAX_RANGES, -2)]
    assert all(map(acks.is_duplicate, range(0, 200, 2))) and not acks.is_duplicate(197)


@pytest.mark.parametrize("lost", [0, 1, 2])
def test_an_ack_of_forgotten_packets_leaves_the_timeout_doubling(lost):
    """Or every packet is given up before its ACK comes, and no round trip is ever measured."""
    bench = Bench(policy={"forgets_probed": True, "initial_rtt": MS})
    bench.lose[False] = lost
    application = bench.connect()
    bench.run(2)
    sent = len(bench.capture.packets)
    bench.run(2)
    assert application.data == b"hello" and len(bench.capture.packets) == sent
    for end in (bench.connection, bench.far):
        assert end.sender.recovery.flight.rtt.srtt == pytest.approx(100 * MS, rel=0.1)


@pytest.mark.parametrize("stack", ["rfc", "quinn"])
def test_lost_handshake_packets_do_not_keep_a_long_server_hello_out_of_the_window(stack):
    """It takes four packets with HQC, and the client can acknowledge nothing else without it."""
    path = Path.symmetric(40 * MS, 10**6).with_faults((), (Outage(30 * MS, 100 * MS),))
    options = Options(suite="hqc128+mldsa44", own={"stack": stack})
    assert exchange("quic", path, options=options)[0].complete_s < 3


def test_early_data_whose_acknowledgments_were_lost_does_not_keep_finished_out():
    """It fills the window, and no probe timeout covers it before the handshake is confirmed."""
    path = Path.symmetric(100 * MS, 10**6).with_faults((), (Outage(153 * MS, 750 * MS),))
    options = Options(cc="bbr", initial_window=1, issuers=0, own={"stack": "quinn"})
    outcome, *_ = exchange("quic", path, options=options, state="resumed", request=40_000)
    assert outcome.status == "ok"
