from dataclasses import replace
from random import Random

import pytest

from netmodels.delay import Duplication, Reordering
from netmodels.loss import RandomLoss, ScriptedLoss
from protocols.minion import UnorderedProtocol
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
