"""What uCOBS and uTLS both promise, over a network."""

from dataclasses import replace
from random import Random

import pytest

from netmodels.loss import RandomLoss, ScriptedLoss
from protocols.minion import OrderedStream, sequencing
from protocols.tcp import Settings
from tests.protocols.minion.bench import UTCP, Ends
from tests.support import FAST, RTT, Recorder, exchange

both = pytest.mark.parametrize("protocol", ["ucobs", "utls"])
TEN = [bytes([number]) * 1000 for number in range(10)]


def losing(number, protocol):
    handshake = 2 if protocol == "utls" else 0
    return FAST.with_faults(up=(ScriptedLoss(frozenset([handshake + number]), data_only=True),))


@both
@pytest.mark.parametrize("sending", [Settings(), UTCP])
@pytest.mark.parametrize(("receiving", "late"), [(UTCP, TEN[2:3]), (Settings(), TEN[2:])])
def test_on_utcp_only_the_lost_datagram_is_late(protocol, sending, receiving, late):
    ends = Ends(protocol, losing(3, protocol), sending, receiving)
    start = ends.client.now
    for datagram in TEN:
        ends.send(datagram)
    ends.run(0.051)
    prompt = [datagram for datagram in TEN if datagram not in late]
    assert ends.inbox.datagrams == prompt
    ends.run(1)
    assert ends.inbox.datagrams == prompt + late
    assert ends.inbox.times[len(prompt)] - start > 1.5 * RTT


@both
def test_datagrams_of_every_size_arrive_once_through_loss(protocol):
    ends, random = Ends(protocol, FAST.with_faults(up=(RandomLoss(0.05),))), Random(1)
    limit = ends.outbox.transport.max_size
    sent = [random.randbytes(size) for size in [1, limit, *random.choices(range(1, 3000), k=200)]]
    for datagram in sent:
        ends.send(datagram)
    ends.outbox.transport.close()
    ends.run(200)
    assert ends.inbox.datagrams != sent and sorted(ends.inbox.datagrams) == sorted(sent)
    assert ends.inbox.eof and ends.inbox.lost and not ends.inbox.error
    assert ends.server.memory.used == ends.client.memory.used == 0


@both
def test_a_datagram_outside_the_limits_is_refused(protocol):
    ends = Ends(protocol)
    for size in (0, ends.outbox.transport.max_size + 1):
        with pytest.raises(ValueError, match=f"not {size}"):
            ends.send(bytes(size))


@both
def test_without_memory_datagrams_wait_for_their_turn(protocol):
    ends = Ends(protocol, losing(3, protocol))
    ends.server.memory.limit = ends.server.memory.used
    for datagram in TEN:
        ends.send(datagram)
    ends.run(30)
    assert ends.inbox.datagrams == TEN


@both
def test_nothing_is_delivered_after_an_abort(protocol):
    ends = Ends(protocol, losing(12, protocol))
    keep = ends.inbox.datagram_received

    def abort_at_the_first_early_one(data):
        keep(data)
        if data[0] >= len(ends.inbox.datagrams):
            ends.inbox.transport.abort(ValueError("enough"))

    ends.inbox.datagram_received = abort_at_the_first_early_one
    for number in range(200):  # past the first window, many share a segment
        ends.send(bytes([number]) * 50)
    ends.run(5)
    assert str(ends.inbox.error) == "enough" and ends.server.memory.used == 0


@pytest.mark.parametrize(("protocol", "place"), [("ucobs", 10), ("utls", 30)])
def test_priority_skips_the_queue_on_ucobs_alone(protocol, place):
    ends = Ends(protocol)
    for datagram in TEN * 3:
        ends.send(datagram)
    ends.send(b"urgent", priority=1)
    ends.run(1)
    assert ends.inbox.datagrams.index(b"urgent") == place


@both
@pytest.mark.parametrize("ipv6", [False, True])
def test_the_default_response_fits_the_first_window(protocol, ipv6):
    outcome, _, _ = exchange(protocol, replace(FAST, ipv6=ipv6))
    assert outcome.complete_s - outcome.first_byte_s < 0.001


@pytest.mark.parametrize(("protocol", "added"), [("ucobs", 12), ("utls", 26)])
def test_a_full_datagram_of_the_stream_is_one_full_segment(protocol, added):
    _, _, packets = exchange(protocol, response=5 * (1448 - added))
    sizes = [len(packet.data) for packet in packets if not packet.up]
    assert sizes[-6] < 1500 and sum(sizes[-5:]) in range(7495, 7501)  # a zero can save a byte


@both
@pytest.mark.parametrize(
    ("mtu", "size"), [(576, 1), (576, 300_000), (9000, 300_000), (65535, 99_999)]
)
def test_the_stream_at_other_sizes(protocol, mtu, size):
    outcome, _, _ = exchange(protocol, replace(FAST, mtu=mtu), request=size, response=size)
    assert outcome.status == "ok"


def stream_on(ends):
    application = Recorder()
    stream = ends.receiver.application = OrderedStream(ends.server, application)
    stream.connection_made(ends.receiver)
    return application


def test_the_stream_is_put_in_order():
    ends = Ends("ucobs")
    application = stream_on(ends)
    for number in (2, 0, 3, 1):
        ends.send(number.to_bytes(4) + b"abcd"[number : number + 1])
    ends.run(1)
    assert application.data == b"abcd"


@pytest.mark.parametrize(
    ("numbers", "payload", "reason"),
    [
        ([0], b"", "bad stream datagram"),
        ([0, 0], b"x", "bad stream datagram"),
        ([1, 1], b"x", "bad stream datagram"),
        ([1], b"x", "the stream ended with a gap"),
        (range(1, 20), bytes(1000), "no memory to reorder"),
    ],
)
def test_a_broken_stream_ends_with_its_reason(numbers, payload, reason, monkeypatch):
    monkeypatch.setattr(sequencing, "MAX_HELD", 10_000)
    ends = Ends("ucobs")
    application = stream_on(ends)
    for number in numbers:
        ends.send(number.to_bytes(4) + payload)
    ends.outbox.transport.close()
    ends.run(1)
    assert str(application.error) == f"minion: {reason}" and ends.server.memory.used == 0


def test_a_close_from_inside_a_write_comes_after_all_of_it():
    ends = Ends("ucobs")
    application, stream = stream_on(ends), OrderedStream(ends.client, Recorder())
    stream.connection_made(ends.outbox.transport)
    stream.write(b"x" * 5000, on_send=stream.close)
    ends.run(1)
    assert application.eof and application.data == b"x" * 5000
