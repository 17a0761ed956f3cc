"""Beyond one exchange with one server: later connections, replicas, restarts, other partitions."""

from dataclasses import replace
from itertools import cycle

import pytest

from netmodels.loss import Outage
from protocols import mctiny
from protocols.ip.wire import UDP, Datagram, Packet
from protocols.mctiny import Partition, wire
from protocols.runtime import SECOND
from sim import Seeds
from tests.support import FAST, Pair, Recorder, Tamper

SERVER_SEED, CLIENT_SEED = (Seeds().key("mceliece6960119", n) for n in ("server.example", "client"))
PORT = 6960


class Site(Pair):
    def __init__(self, path=FAST, partition=mctiny.MCTINY6960119, resume=True, replicas=0):
        super().__init__(path)
        self.partition, self.keys_made = partition, 0
        self.cookies = mctiny.CookieKeys(self.server)
        identity, secret = mctiny.make_identity(self.server, SERVER_SEED)
        self.secret_keys = {identity.key_hash: secret}
        self.listener = self.listen(self.server, self.secret_keys, self.cookies)
        self.replicas = [self.network.add_server() for _ in range(replicas)]
        copies = [self.cookies.replicate(host) for host in self.replicas]
        for host, cookies in zip(self.replicas, copies, strict=True):
            self.listen(
                host, {identity.key_hash: host.keys.put(secret.label, secret.value)}, cookies
            )
        mctiny.Rotation(self.server, self.cookies, *copies)
        self.user = mctiny.Client(
            self.client.udp, identity, self.draw_seed, partition=partition, resume=resume
        )

    def draw_seed(self):
        self.keys_made += 1
        return CLIENT_SEED

    def listen(self, host, secret_keys, cookies):
        server = mctiny.Server(host, secret_keys, cookies, bytes.upper, self.partition)
        return mctiny.Listener(host.udp, PORT, server)

    def connect(self, request=b"ping"):
        application = Recorder(request)
        self.user.connect((self.server.address, PORT), application)
        return application

    def fetch(self, seconds=3):
        application = self.connect()
        self.run(seconds)
        return application.data

    def held(self):
        return [label for label, _ in self.client.keys.seize()]


def test_a_key_made_ahead_serves_one_exchange():
    site = Site(resume=False)
    site.user.prepare()
    site.user.prepare()
    assert (site.keys_made, site.held()) == (1, ["mctiny: one-time key"])
    assert (site.fetch(), site.keys_made, site.held()) == (b"PING", 1, [])
    assert (site.fetch(), site.keys_made, site.held()) == (b"PING", 2, [])


def test_each_fetch_refreshes_the_cookie_so_a_session_outlives_its_first():
    site = Site()
    assert [site.fetch(300) for _ in range(4)] == [b"PING"] * 4
    assert (site.keys_made, site.network.clients.packets) == (1, 971 + 4 * 20)


def test_an_expired_session_is_erased_and_a_new_exchange_takes_its_place():
    site = Site()
    site.fetch(360)
    ((label, old),) = site.client.keys.seize()
    site.run(2)
    assert label == "mctiny: Z" and not site.held()
    assert (site.fetch(), site.keys_made) == (b"PING", 2)
    assert site.held() == [label] and site.client.keys.seize() != [(label, old)]


def test_a_session_at_its_oldest_still_has_most_of_a_minute_to_get_through():
    site = Site(FAST.with_faults(up=(Outage(400 * SECOND, 465 * SECOND),)))
    site.run(58.5)  # the last cookie is made just before a rotation
    site.fetch(361)
    assert (site.fetch(60), site.keys_made) == (b"PING", 1)


def test_connecting_without_a_request_does_not_prolong_a_session():
    site = Site()
    site.fetch(300)
    site.connect(b"").transport.close()
    assert site.held() == ["mctiny: Z"]
    site.run(62)
    assert not site.held()


def test_a_session_that_the_server_does_not_know_fails_once():
    site = Site()
    site.fetch()
    for _ in range(8):
        site.cookies.rotate(site.server.random(32))
    application = site.connect()
    site.run(600)
    assert isinstance(application.error, TimeoutError) and not site.held()
    assert site.fetch() == b"PING"


def test_of_two_connections_at_once_one_resumes_and_one_session_is_kept():
    site = Site()
    site.fetch()
    first, second = site.connect(), site.connect()
    site.run(3)
    assert (first.data, second.data, site.keys_made) == (b"PING", b"PING", 2)
    assert site.held() == ["mctiny: Z"]


@pytest.mark.conformance
def test_replicas_take_turns_at_one_exchange_across_a_rotation():
    def balance(data):
        packet = Packet.decode(data)
        datagram = Datagram.decode(packet.payload).encode()
        return [Packet(packet.source, next(turns).address, UDP, datagram).encode()]

    site = Site(FAST.with_faults(up=(Tamper(balance),)), replicas=2)
    turns = cycle([site.server, *site.replicas])
    site.run(59.5)
    assert site.fetch() == b"PING"
    assert site.network.clients.packets == site.network.servers.packets == 971 + 20
    for host in site.replicas:
        assert set(host.keys.seize()) == set(site.server.keys.seize())


@pytest.mark.conformance
def test_a_server_that_restarts_in_mid_exchange_loses_nothing():
    site = Site()
    application = site.connect()
    site.run(0.5)
    site.listener.close()
    assert 100 < site.network.servers.packets < 900
    site.run(90)
    site.listen(site.server, site.secret_keys, site.cookies)
    site.run(20)
    assert application.data == b"PING"
    assert site.network.servers.packets == 971 + 20  # nothing was answered twice


@pytest.mark.parametrize(
    ("partition", "blocks", "batches"),
    [
        (Partition(1, 1, 60), 1547, 26),
        (Partition(3, 2, 30), 1032, 18),
        (Partition(40, 3, 1), 117, 39),
    ],
)
def test_another_partition_gives_a_key_too(partition, blocks, batches):
    site = Site(replace(FAST, mtu=10_000), partition)
    assert site.fetch() == b"PING"
    assert site.network.clients.packets == 1 + blocks + batches + 1 + 20


@pytest.mark.parametrize(
    ("numbers", "reason"),
    [
        ((0, 8, 7), "at least 1"),
        ((13, 8, 120), "1,547 rows"),
        ((13, 33, 1), "3,927 blocks"),
        ((1, 3, 20), "4,641 blocks"),
        ((1, 1, 12), "129 batches"),
    ],
)
def test_a_partition_that_cannot_be_numbered_is_refused(numbers, reason):
    with pytest.raises(ValueError, match=reason):
        Partition(*numbers)


def test_a_partition_is_checked_against_the_packet_size():
    wire.check_fit(mctiny.MCTINY6960119, 1226)
    with pytest.raises(ValueError, match="3 B too small for McTiny's 1,475-byte"):
        Site(partition=Partition(2, 1, 30))
    with pytest.raises(ValueError, match="17 B too small for McTiny's 1,489-byte"):
        mctiny.Client(Pair().client.udp, None, None, partition=Partition(13, 8, 9))
