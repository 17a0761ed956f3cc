from collections import defaultdict
from random import Random

import pytest

from netmodels.loss import RandomLoss, ScriptedLoss
from protocols.minion import Mstcp, MultistreamProtocol, cobs, sequencing
from protocols.minion.mstcp import HEADER
from protocols.tcp import Settings
from tests.protocols.minion.bench import UTCP, Courier, Ends, mistreat
from tests.support import FAST

CHUNK = 1424


class Streams(MultistreamProtocol):
    def __init__(self):
        self.order, self.messages, self.partial = [], defaultdict(list), defaultdict(bytes)
        self.eof, self.error = False, None

    def chunk_received(self, stream, data, last):
        assert not self.error
        self.order.append(stream)
        self.partial[stream] += data
        if last:
            self.messages[stream].append(self.partial.pop(stream))

    def eof_received(self):
        self.eof = True
        super().eof_received()

    def connection_lost(self, error):
        self.error = error


def multistream(ends):
    """The client's msTCP, and the server's application. The inboxes pass everything on."""
    streams = Streams()
    sender, receiver = Mstcp(ends.client, Streams()), Mstcp(ends.server, streams)
    for inbox, layer in ((ends.outbox, sender), (ends.inbox, receiver)):
        layer.connection_made(inbox.transport)
        for call in ("datagram_received", "eof_received", "connection_lost"):
            setattr(inbox, call, getattr(layer, call))
    return sender, streams


def chunk(stream, number, data=b"x"):
    return HEADER.pack(stream, number % 65536, number // 65536, True) + data


@pytest.mark.conformance
def test_a_chunk_has_a_16_byte_header_that_begins_with_its_stream_and_number():
    ends = Ends("ucobs")
    sender, _ = multistream(ends)
    sender.send(0x0102, b"one")
    sender.send(0x0102, b"two")
    datagram = cobs.decode(ends.capture.packets[-1].data[53:-1])
    assert datagram == bytes.fromhex("0102 0001 00000000 01 00000000000000") + b"two"


@pytest.mark.parametrize("protocol", ["ucobs", "utls"])
@pytest.mark.parametrize("settings", [UTCP, Settings()])
def test_each_stream_keeps_its_order_through_loss(protocol, settings):
    ends = Ends(protocol, FAST.with_faults(up=(RandomLoss(0.05),)), settings, settings)
    (sender, streams), random, sent = multistream(ends), Random(2), defaultdict(list)
    for _ in range(100):
        stream = random.choice([0, 1, 2, 65535])
        sent[stream].append(random.randbytes(random.choice([1, CHUNK, CHUNK + 1, 9000])))
        sender.send(stream, sent[stream][-1])
    sender.close()
    ends.run(300)
    assert streams.messages == sent and streams.eof and not streams.error
    assert ends.server.memory.used == ends.client.memory.used == 0


@pytest.mark.parametrize("seed", range(30))
def test_the_messages_out_are_the_messages_in_however_the_stream_is_cut(seed):
    ends, random, sent, written = Ends("ucobs"), Random(seed), defaultdict(list), []
    sender, streams = multistream(ends)
    ends.outbox.transport.transport.write = lambda record, *_: written.append(record)
    for stream in random.choices(range(4), k=20):
        pieces = random.choices([b"\0", b"\xff", b"\x17\x03\x03\0\x20"], k=random.randint(1, 900))
        sent[stream].append(b"".join(pieces))
        sender.send(stream, sent[stream][-1])
    courier = Courier(ends.receiver, b"".join(written))
    for start, end in mistreat(random, len(courier.stream)):
        courier.bring(start, end)
    assert streams.messages == sent and not streams.partial


def test_a_loss_holds_up_only_its_own_stream():
    ends = Ends("ucobs", FAST.with_faults(up=(ScriptedLoss(frozenset([1]), data_only=True),)))
    sender, streams = multistream(ends)
    for stream in (1, 2, 1, 2):
        sender.send(stream, b"x")
    ends.run(0.06)
    assert streams.order == [2, 2]
    ends.run(1)
    assert streams.order == [2, 2, 1, 1]


def test_streams_take_turns_and_a_latecomer_has_saved_none():
    ends = Ends("ucobs")
    sender, streams = multistream(ends)
    sender.send(1, b"x" * CHUNK * 20)  # ten leave at once
    sender.send(2, b"x" * CHUNK * 3)
    ends.run(1)
    assert streams.order[:17] == [1] * 10 + [2, 1, 2, 1, 2, 1, 1]


def test_sequence_numbers_wrap_even_beyond_a_hole():
    ends = Ends("ucobs")
    (sender, streams), sent = multistream(ends), []
    ends.outbox.transport.send = lambda datagram, *_: sent.append(datagram)
    messages = [b"%d" % number for number in range(65_540)]
    for message in messages:
        sender.send(7, message)
    assert sent[0][:4] == sent[65_536][:4]
    for datagram in sent[1:] + sent[:1]:
        ends.inbox.datagram_received(datagram)
    assert streams.messages == {7: messages}


@pytest.mark.parametrize(
    ("datagrams", "reason"),
    [
        ([b"short"], "bad stream datagram"),
        ([chunk(1, 0, b"")], "bad stream datagram"),
        ([chunk(1, 0), chunk(2, 0), chunk(1, 0)], "bad stream datagram"),
        ([chunk(1, 0), chunk(2, 1)], "the stream ended with a gap"),
        ([chunk(stream, 1) for stream in range(500)], "no memory to reorder"),
    ],
)
def test_a_broken_stream_ends_the_connection_with_its_reason(datagrams, reason, monkeypatch):
    monkeypatch.setattr(sequencing, "MAX_HELD", 10_000)
    ends = Ends("ucobs")
    _, streams = multistream(ends)
    for datagram in datagrams:
        ends.send(datagram)
    ends.outbox.transport.close()
    ends.run(2)
    assert str(streams.error) == f"minion: {reason}" and ends.server.memory.used == 0


def test_nothing_is_delivered_after_an_abort():
    ends = Ends("ucobs")
    _, streams = multistream(ends)
    keep = streams.chunk_received
    streams.chunk_received = lambda *call: (keep(*call), streams.transport.abort(ValueError("no")))
    for number in (2, 1, 0):
        ends.send(chunk(1, number))
    ends.run(1)
    assert streams.order == [1] and ends.server.memory.used == 0


@pytest.mark.parametrize(("stream", "message"), [(-1, b"x"), (65536, b"x"), (0, b"")])
def test_a_bad_stream_or_an_empty_message_is_refused(stream, message):
    sender, _ = multistream(Ends("ucobs"))
    with pytest.raises(ValueError, match="stream's identifier" if message else "one byte"):
        sender.send(stream, message)
