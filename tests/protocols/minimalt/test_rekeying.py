from dataclasses import replace
from hashlib import sha256
from itertools import pairwise
from random import Random

import pytest

from netmodels.delay import Duplication, Reordering
from netmodels.loss import Outage, RandomLoss
from netmodels.middleboxes import MIDDLEBOXES
from protocols.ip.wire import Datagram
from protocols.ip.wire import Packet as IpPacket
from protocols.minimalt.wire import Body, Function, Packet, Rpc
from protocols.runtime import MS, SECOND
from tests.protocols.minimalt.bench import Bench, Scripted, data, labels, ports, tids
from tests.support import FAST, Tamper, exchange

SLOW = FAST.symmetric(40 * MS, rate=2 * 10**6)
CONTENT = Random(0).randbytes(300_000)


def tunnel_keys(host):
    return [value for label, value in host.keys.seize() if label == "minimalt: tunnel key"]


def rekey(peer, boxed_key=None):
    """The scripted client's next session, and its rekey packet."""
    session, public_key = peer.session.successor(0), bytes(range(32))
    next_tid = Rpc(Function.NEXT_TID, ((7).to_bytes(8), boxed_key or public_key))
    return session, session.seal(Body(1, 0, (next_tid,)), public_key, 1024)


def test_the_client_rekeys_by_hashing_and_both_ends_erase():
    bench = Bench()
    client = bench.connect()
    bench.run(1)
    (key,) = tunnel_keys(bench.client)
    for _ in range(3):
        bench.run(58)
        key = sha256(key).digest()
        assert tunnel_keys(bench.client) == tunnel_keys(bench.server) == [key]
    client.transport.write(b"!")
    bench.run(0.06)
    assert bench.accepted[0].data == b"ping!" and len(tids(bench)) == 4


def test_the_server_asks_for_a_rekey_and_ends_a_tunnel_that_gives_none():
    bench = Bench(client={"erasure_interval": 3600 * SECOND})
    client, peer = bench.connect(), Scripted(bench)
    peer.send(peer.first())
    old = set(tunnel_keys(bench.server))
    for number in range(1, 7):
        client.transport.write(b"!")
        peer.send(peer.later(number, data(b"!"), acknowledgment=peer.bodies[0].sequence + 1))
        bench.run(100)
    assert len(old) == 2 and not old & set(tunnel_keys(bench.server))
    peer.session.erase()
    assert tunnel_keys(bench.server) == tunnel_keys(bench.client) and not client.lost
    assert "did not rekey" in str(bench.accepted[1].error)


def test_a_rekey_has_the_clear_fields_of_a_first_packet():
    bench = Bench()
    bench.connect()
    bench.run(200)
    datagrams = [each for each in bench.datagrams(up=True) if Packet.decode(each).public_key]
    packets = [Packet.decode(datagram) for datagram in datagrams]
    assert {(len(d), p.nonce, p.puzzle) for d, p in zip(datagrams, packets, strict=True)} == {
        (1024, 1, b"")
    }
    assert len({p.tid for p in packets}) == len({p.public_key for p in packets}) == 4
    prime = 2**255 - 19
    for x in (int.from_bytes(packet.public_key, "little") for packet in packets):
        assert x < prime and pow(x**3 + 486662 * x**2 + x, prime // 2, prime) == 1  # on the curve


def test_a_rekey_that_is_altered_or_replayed_changes_nothing():
    bench = Bench()
    peer = Scripted(bench)
    peer.send(peer.first())
    before, (session, good) = tunnel_keys(bench.server), rekey(peer)
    packet = Packet.decode(good)
    forgeries = [
        rekey(peer, boxed_key=bytes(32))[1],
        replace(packet, puzzle=bytes(148)).encode(),
        replace(packet, box=bytes(len(packet.box))).encode(),
        session.seal(Body(1, 0, (data(b"early"),))),
    ]
    peer.send(*forgeries)
    assert len(bench.server.counters) == 4 and tunnel_keys(bench.server) == before
    stale, peer.session = peer.later(1, data(b"stale")), session
    peer.send(good, good, stale, peer.later(1, data(b"!")))
    assert bench.accepted[0].data == b"ping!" and bench.server.counters.total() == 6


def test_a_rekey_in_mid_transfer_loses_nothing():
    bench = Bench(FAST.symmetric(40 * MS, 10**6), CONTENT, client={"erasure_interval": 4 * SECOND})
    client = bench.connect(CONTENT)
    bench.run(5)
    assert client.data == bench.accepted[0].data == CONTENT and len(tids(bench)) == 3
    assert not bench.client.counters and not bench.server.counters


def test_the_old_key_goes_on_time_though_the_rekey_is_lost():
    bench = Bench(FAST.with_faults(up=(Outage(57 * SECOND, 70 * SECOND),)))
    client = bench.connect()
    bench.run(1)
    (key,) = tunnel_keys(bench.client)
    bench.run(59.001)
    assert tunnel_keys(bench.client) == [sha256(key).digest()]
    client.transport.write(b"!")
    bench.run(150)
    assert bench.accepted[0].data == b"ping!"


def test_a_move_in_mid_transfer_needs_no_timeout_and_shows_no_link():
    bench = Bench(SLOW, CONTENT)
    client = bench.connect(CONTENT[:100_000])
    bench.run(0.3)
    old, count = tids(bench), len(bench.datagrams(up=True))
    bench.move()
    bench.run(3)
    assert (client.data, bench.accepted[0].data) == (CONTENT, CONTENT[:100_000])
    after = [Packet.decode(datagram) for datagram in bench.datagrams(up=True)[count:]]
    assert after[0].nonce == 1 and not old & {packet.tid for packet in after}
    assert len(ports(bench)) == 2 and "retransmission timeouts" not in bench.server.counters


@pytest.mark.parametrize("tell", [True, False])
@pytest.mark.parametrize("seed", range(12))
def test_moves_at_any_moment_survive_every_fault(seed, tell):
    faults = (RandomLoss(0.05), Duplication(0.05), Reordering(0.05, 20 * MS))
    bench = Bench(SLOW.with_faults(faults, faults), CONTENT[:40_000], seed)
    client, random = bench.connect(CONTENT[:20_000]), Random(seed)
    client.transport.close()
    for _ in range(4):
        bench.run(random.choice([0.001, 0.01, 0.03, 0.05, 0.2]))
        bench.move(tell)
    bench.run(1000)
    assert (client.data, bench.accepted[0].data) == (CONTENT[:40_000], CONTENT[:20_000])
    assert labels(bench.client) == [] and not bench.listener.tunnels


def test_a_move_to_a_victims_address_draws_no_more_than_it_sent():
    victim, spoofing, sent, drawn = bytes([240, 0, 0, 1]), [], [], []

    def spoof(packet):
        if not spoofing:
            return [packet]
        sent.append(len(packet))
        inner = IpPacket.decode(packet)
        payload = Datagram.decode(inner.payload).encode()
        return [IpPacket(victim, inner.destination, inner.protocol, payload).encode()]

    def watch(packet):
        if IpPacket.decode(packet).destination == victim:
            drawn.append(len(packet))
            assert sum(drawn) <= sum(sent)

    bench = Bench(FAST.with_faults(up=(Tamper(spoof),)), bytes(1_000_000))
    bench.network.servers.on_send.append(watch)
    peer = Scripted(bench)
    peer.send(peer.first())
    peer.send(peer.later(1, acknowledgment=peer.bodies[0].sequence + 1))
    spoofing.append(True)
    for step in range(12):  # it knows the sequence numbers, but not the challenge
        guess = Rpc(Function.ECHO, (bytes([step]) * 8,))
        acknowledgment = peer.bodies[0].sequence + 1 + step
        peer.send(*(peer.later(1, *rpcs, acknowledgment=acknowledgment) for rpcs in ([guess], [])))
        bench.run(1)
    assert len(drawn) >= 12


@pytest.mark.parametrize(("up", "down"), [(100, 300_000), (300_000, 100)])
def test_it_survives_a_nat_that_keeps_rebinding(up, down):
    path = replace(FAST, middleboxes=(MIDDLEBOXES["nat-rebinding"][0],))
    outcome, run, _ = exchange("minimalt", path, request=up, response=down)
    assert outcome.status == "ok" and run.network.counters["nat: no mapping"]


def test_a_client_that_hears_nothing_probes_ever_more_rarely():
    bench = Bench()
    bench.connect()
    bench.run(50)
    times = [packet.time for packet in bench.capture.packets if packet.up][2:]
    gaps = [later - earlier for earlier, later in pairwise(times)]
    assert len(gaps) > 3 and all(later == 2 * earlier for earlier, later in pairwise(gaps))


def test_too_short_an_interval_is_refused():
    with pytest.raises(ValueError, match="at least 4 s"):
        Bench(client={"erasure_interval": SECOND})
