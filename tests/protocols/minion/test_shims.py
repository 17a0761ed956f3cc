"""The datagram interface on length-prefixed TCP and on UDP."""

from random import Random

import pytest

from protocols.minion.shims import LengthPrefixed, UdpShim
from protocols.runtime import MS
from protocols.tcp import Settings
from tests.protocols.minion.bench import UTCP, Courier, Inbox, mistreat
from tests.support import FAST, Pair, Recorder, Tamper

PORT = 1000


def losing(marked):
    """A path that loses the first packet with these bytes."""
    lost = []

    def change(packet):
        if marked in packet and not lost:
            lost.append(packet)
            return []
        return [packet]

    return FAST.with_faults(up=(Tamper(change),))


def on_tcp(path=FAST, settings=Settings(), sender=None):
    pair = Pair(path)
    pair.outbox, pair.inbox = Inbox(pair.client), Inbox(pair.server)
    pair.receiver = LengthPrefixed(pair.server, pair.inbox)
    pair.server.tcp.listen(PORT, lambda: pair.receiver, settings)
    sender = sender or LengthPrefixed(pair.client, pair.outbox)
    pair.client.tcp.connect((pair.server.address, PORT), sender, settings)
    pair.run(0.5)
    return pair


def on_udp(path=FAST):
    pair = Pair(path)
    pair.outbox, pair.inbox = Inbox(pair.client), Inbox(pair.server)
    UdpShim(pair.client.udp, PORT, (pair.server.address, PORT), pair.outbox)
    UdpShim(pair.server.udp, PORT, (pair.client.address, PORT), pair.inbox)
    return pair


@pytest.mark.parametrize("ends", [on_tcp, on_udp])
def test_datagrams_keep_their_bounds_and_their_limit(ends):
    pair, left = ends(), []
    transport = pair.outbox.transport
    datagrams = [b"\0", bytes(300), b"x" * transport.max_size, b"last"]
    for datagram in datagrams:
        transport.send(datagram, lambda datagram=datagram: left.append(datagram))
    for size in (0, transport.max_size + 1):
        with pytest.raises(ValueError, match=f"not {size}"):
            transport.send(bytes(size))
    pair.run(2)
    assert pair.inbox.datagrams == left == datagrams


@pytest.mark.parametrize("ends", [on_tcp, on_udp])
def test_segment_room_fills_one_packet_exactly(ends):
    pair, sent = ends(), []
    pair.network.clients.on_send.append(sent.append)
    pair.outbox.transport.send(bytes(pair.outbox.transport.segment_room))
    assert list(map(len, sent)) == [1500]


@pytest.mark.parametrize("seed", range(20))
def test_any_cutting_of_the_stream_gives_the_datagrams_in_order(seed):
    random, pair = Random(seed), on_tcp()
    datagrams = [random.randbytes(random.choice([1, 2, 255, 256, 900])) for _ in range(20)]
    stream = b"".join(len(datagram).to_bytes(2, "big") + datagram for datagram in datagrams)
    courier = Courier(pair.receiver, stream)
    for start, end in mistreat(random, len(stream)):
        courier.bring(start, end)
    assert pair.inbox.datagrams == datagrams
    assert pair.server.memory.entries[pair.receiver] == 0


@pytest.mark.parametrize("settings", [Settings(), UTCP])
def test_on_tcp_a_loss_holds_up_what_follows(settings):
    pair = on_tcp(losing(b"first"), settings)
    start = pair.client.now
    for datagram in (b"first", b"second"):
        pair.outbox.transport.send(datagram)
    pair.run(2)
    assert pair.inbox.datagrams == [b"first", b"second"]
    assert min(pair.inbox.times) - start >= 150 * MS


def test_on_udp_a_loss_is_final_and_holds_up_nothing():
    pair = on_udp(losing(b"first"))
    for datagram in (b"first", b"second"):
        pair.outbox.transport.send(datagram)
    pair.run(2)
    assert pair.inbox.datagrams == [b"second"]
    assert pair.inbox.times[0] < 51 * MS


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        (b"\0\0\0\1b", "empty datagram"),
        (b"\0\5abc", "the stream ended inside a datagram"),
        (b"\0", "the stream ended inside a datagram"),
    ],
)
def test_a_malformed_stream_ends_the_connection_with_its_reason(rest, reason):
    peer = Recorder(b"\0\1a" + rest)
    pair = on_tcp(sender=peer)
    peer.transport.close()
    pair.run(1)
    assert pair.inbox.datagrams == [b"a"] and not pair.inbox.eof
    assert reason in str(pair.inbox.error)
    assert pair.server.counters[f"length-prefixed: {reason}"] == 1
    assert pair.server.memory.used == 0


def test_a_stream_that_ends_between_datagrams_closes_cleanly():
    pair = on_tcp()
    pair.outbox.transport.send(b"a")
    pair.outbox.transport.close()
    pair.run(1)
    assert pair.inbox.datagrams == [b"a"] and pair.inbox.eof
    assert pair.inbox.lost and pair.inbox.error is None


def test_udp_drops_and_counts_what_is_not_its_peer_s_datagram():
    pair = on_udp()
    pair.client.udp.bind(None).sendto(b"stranger", (pair.server.address, PORT))
    pair.outbox.transport.close()
    pair.client.udp.bind(None, PORT).sendto(b"", (pair.server.address, PORT))
    pair.run(1)
    assert not pair.inbox.datagrams
    assert pair.server.counters == {"udp shim: not our peer": 1, "udp shim: empty datagram": 1}


def test_a_closed_udp_shim_says_so_once_and_sends_nothing():
    pair, error = on_udp(), ConnectionError()
    pair.outbox.transport.abort(error)
    pair.outbox.transport.close()
    pair.outbox.transport.send(b"late")
    assert pair.outbox.error is error and pair.network.clients.packets == 0
