from dataclasses import replace
from random import Random

import pytest

from netmodels.delay import Duplication, Reordering
from netmodels.loss import RandomLoss, ScriptedLoss
from protocols.minion import UnorderedProtocol, unordered
from protocols.minion.utcp import PrioritySendQueue
from protocols.runtime import MS
from protocols.tcp import Settings
from tests.protocols.minion.bench import UTCP
from tests.support import FAST, Pair, Recorder

DATA = Random(0).randbytes(300_000)
LOSE_THE_SECOND = FAST.with_faults(up=(ScriptedLoss(frozenset([2]), data_only=True),))


class Segments(UnorderedProtocol):
    def __init__(self, greeting=b""):
        self.greeting, self.calls = greeting, []

    def connection_made(self, transport):
        super().connection_made(transport)
        self.transport.write(self.greeting)

    def segment_received(self, offset, data, in_order):
        self.calls.append((offset, data, in_order))


def connect(path, client, client_settings, server, server_settings):
    pair = Pair(path)
    pair.server.tcp.listen(80, lambda: server, server_settings)
    pair.client.tcp.connect((pair.server.address, 80), client, client_settings)
    return pair


@pytest.mark.conformance
def test_figure_5():
    receiver = Segments()
    connect(LOSE_THE_SECOND, Recorder(DATA[: 3 * 1448]), Settings(), receiver, UTCP).run(2)
    assert receiver.calls == [
        (0, DATA[:1448], True),
        (2896, DATA[2896:4344], False),
        (1448, DATA[1448:4344], True),
    ]


@pytest.mark.conformance
@pytest.mark.parametrize("buffer", [20_000, 10_000_000])
def test_the_packets_are_exactly_those_of_tcp(buffer):
    faults = (RandomLoss(0.05), Duplication(0.05), Reordering(0.05, 20 * MS))
    path, receiver = FAST.with_faults(faults, faults), Segments()
    tcp, utcp = (replace(settings, receive_buffer=buffer) for settings in (Settings(), UTCP))
    pairs = [
        connect(path, Recorder(DATA), tcp, Recorder(), tcp),
        connect(path, Recorder(DATA), tcp, receiver, utcp),
        connect(path, Segments(DATA), utcp, Recorder(), tcp),
    ]
    for pair in pairs:
        pair.run(60)
    assert pairs[0].capture.packets == pairs[1].capture.packets == pairs[2].capture.packets
    assert b"".join(data for _, data, in_order in receiver.calls if in_order) == DATA
    early = [(offset, data) for offset, data, in_order in receiver.calls if not in_order]
    assert early and all(DATA.startswith(data, offset) for offset, data in early)


def test_a_write_passes_lower_priorities_but_never_one_that_has_begun():
    queue, began = PrioritySendQueue(), []
    queue.push(b"aaaa")
    queue.push(b"bb", lambda: began.append("b"))
    assert queue.take(1) == (b"a", [])
    queue.push(b"C", priority=1)
    queue.push(b"e", priority=-1)
    queue.push(b"D", priority=1)
    assert queue.take(5) == (b"aaaCD", [])
    queue.push(b"F", priority=2)  # the last segment ended just where "bb" would have begun
    payload, (callback,) = queue.take(100)
    callback()
    assert (payload, began, queue.size) == (b"Fbbe", ["b"], 0)


@pytest.mark.parametrize(("settings", "place"), [(UTCP, 20_000), (Settings(), 40_000)])
def test_a_plain_peer_gets_the_urgent_write_on_a_write_boundary(settings, place):
    sender, receiver = Segments(), Recorder()
    pair = connect(LOSE_THE_SECOND, sender, settings, receiver, Settings())
    pair.run(0.2)
    for start in range(0, 40_000, 10_000):  # the first window ends inside the second write
        sender.transport.write(DATA[start : start + 10_000])
    sender.transport.write(b"urgent", priority=1)
    sender.transport.close()
    sender.transport.write(b"too late", priority=2)
    pair.run(2)
    assert receiver.eof and receiver.data == DATA[:place] + b"urgent" + DATA[place:40_000]


def test_an_application_that_takes_no_offsets_is_an_error():
    with pytest.raises(TypeError, match="UnorderedProtocol"):
        connect(FAST, Recorder(b"x"), Settings(), Recorder(), UTCP).run(1)


def test_squash_discards_only_the_waiting_writes_of_its_own_priority():
    queue, began = PrioritySendQueue(), []
    queue.push(b"aaaa", priority=1)
    queue.take(1)
    queue.push(b"old", lambda: began.append("old"), 1)
    queue.push(b"low")
    queue.push(b"HIGH", priority=2)
    queue.push(b"stale", priority=3)
    for priority in (1, 3, 7):
        queue.squash(priority)
    queue.push(b"new", priority=1)
    assert queue.size == 13
    assert (queue.take(100), began, queue.size) == ((b"aaaHIGHnewlow", []), [], 0)


@pytest.mark.parametrize(("settings", "updates"), [(UTCP, b"9"), (Settings(), b"0123456789")])
def test_a_plain_peer_gets_only_the_freshest_update(settings, updates):
    sender, receiver = Segments(), Recorder()
    pair = connect(FAST, sender, settings, receiver, Settings())
    pair.run(0.2)
    sender.transport.write(DATA[:20_000], priority=1)  # begun, so it cannot be squashed
    for number in range(10):
        sender.transport.write(b"%d" % number, priority=1, squash=True)
    sender.transport.close()
    pair.run(200)
    assert receiver.data == DATA[:20_000] + updates and pair.client.memory.used == 0


@pytest.mark.parametrize(("count_buffers", "first_flight"), [(False, 14_480), (True, 7500)])
def test_counting_buffers_spends_the_window_on_short_segments(count_buffers, first_flight):
    sender, receiver = Segments(), Recorder()
    settings = unordered(Settings(), count_buffers=count_buffers)
    pair = Pair()
    pair.server.tcp.listen(80, lambda: receiver)
    connection = pair.client.tcp.connect((pair.server.address, 80), sender, settings)
    for start in range(0, 30_000, 1500):
        connection.write(DATA[start : start + 1500])
    connection.close()
    pair.run(0.2)
    assert len(receiver.data) == first_flight  # ten segments: with the option, five writes
    pair.run(2)
    assert receiver.eof and receiver.data == DATA[:30_000]


@pytest.mark.parametrize("lost_syns", [0, 2])
def test_without_congestion_control_all_leaves_at_once_and_loss_is_repaired(lost_syns):
    faults = ScriptedLoss(frozenset(range(1, lost_syns + 1))), LOSE_THE_SECOND.up.before[0]
    sender, receiver = Segments(DATA[:60_000]), Recorder()
    settings = unordered(Settings(), congestion_control=False)
    pair = connect(FAST.with_faults(up=faults), sender, settings, receiver, Settings())
    pair.run(10)
    assert receiver.data == DATA[:60_000]
    sender.transport.write(DATA)  # after a loss, and after an idle time
    pair.run(0.06)
    assert receiver.data == DATA[:60_000] + DATA
    times = [packet.time for packet in pair.capture.packets if len(packet.data) == 1500]
    assert times.count(times[0]) == 60_000 // 1448
