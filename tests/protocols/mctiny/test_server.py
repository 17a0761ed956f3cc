"""The server alone, with no network: a test hands it each query."""

import gc
import tracemalloc
from copy import deepcopy
from dataclasses import replace
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocols import mctiny
from protocols.codec import BadPacket
from protocols.crypto import mceliece
from protocols.crypto.symmetric import box, unbox
from protocols.mctiny import partition, wire
from protocols.mctiny.exchange import KeyExchange
from protocols.mctiny.keys import make_one_time_key
from protocols.mctiny.session import Fetch
from protocols.mctiny.wire import Phase, Query, Reply, Step
from sim import Seeds
from tests.support import Pair

SERVER_SEED, CLIENT_SEED = (Seeds().key("mceliece6960119", n) for n in ("server.example", "client"))
RESPONSE = bytes(range(250)) * 10
WITH_COOKIES = list(Phase)[1:]


class Bench(Pair):
    def __init__(self):
        super().__init__()
        self.identity, secret = mctiny.make_identity(self.server, SERVER_SEED)
        self.secret_keys = {self.identity.key_hash: secret}
        self.cookies = mctiny.CookieKeys(self.server)

    def answer(self, datagram):
        """Each query meets a server that has just started."""
        server = mctiny.Server(self.server, self.secret_keys, self.cookies, lambda _: RESPONSE)
        return server.answer(datagram)

    def begin(self, identity=None):
        self.one_time = make_one_time_key(self.client, CLIENT_SEED)
        return KeyExchange(self.client, identity or self.identity, self.one_time)

    def seal(self, stage, step, plaintext):
        nonce = step.nonce(stage.prefix, reply=False)
        return Query(step, box(self.client, stage.key.value, nonce, plaintext), stage.cookie, nonce)

    def ask(self, stage):
        query = self.seal(stage, *stage.next_query())
        reply = Reply.decode(self.answer(query.encode()))
        stage.accept(reply, unbox(self.client, stage.key.value, reply.nonce, reply.box))
        return query

    def visit(self):
        """A whole exchange and one block. Return the last query of each phase."""
        self.exchange, queries = self.begin(), []
        while not self.exchange.session:
            queries.append(self.ask(self.exchange))
        self.fetch = Fetch(self.client, self.exchange.session, guess=1)
        self.fetch.request = b"ping"
        return {query.step.phase: query for query in [*queries, self.ask(self.fetch)]}

    def refuses(self, datagram, reason):
        with pytest.raises(BadPacket, match=reason):
            self.answer(datagram)


@pytest.fixture(scope="module")
def bench():
    bench = Bench()
    bench.strangers, bench.queries = bench.visit(), bench.visit()
    return bench


def flip(data, index):
    changed = bytearray(data)
    changed[index] ^= 1
    return bytes(changed)


@pytest.mark.conformance
def test_the_piecewise_ciphertext_and_key_are_classic_mcelieces(bench):
    last, exchange = bench.queries[Phase.DECAPSULATION], bench.exchange
    seed = bench.cookies.open(exchange.prefix + b"\1\0", last.cookie)[32:]
    reply = bench.answer(last.encode())
    plaintext = unbox(bench.client, exchange.key.value, reply[-24:], reply[:-24])
    error = partition.error_vector(bench.server, seed)
    key, ciphertext = mceliece.encapsulate_error(bench.one_time.public_key, error)
    assert plaintext[49:] == ciphertext
    assert bench.cookies.open(reply[-24:], plaintext[:49]) == key == exchange.session.key.value


def test_the_server_keeps_nothing(bench):
    keys = bench.server.keys.seize()
    for query in bench.queries.values():
        bench.answer(query.encode())
    assert bench.server.keys.seize() == keys
    assert len(keys) == 1 + 8 and bench.server.memory.peak == 0


@pytest.mark.conformance
def test_the_servers_python_allocations_are_flat_from_100_to_10_000_clients(bench, monkeypatch):
    """From the UDP socket up: the IP layer below has a cache of headers, with a fixed bound."""
    host, replies = bench.server, count()
    monkeypatch.setattr(host.ip, "send", lambda *_: next(replies))
    server = mctiny.Server(host, bench.secret_keys, bench.cookies, lambda _: RESPONSE)
    listener = mctiny.Listener(host.udp, 6960, server)
    phases = [0, 2, 3, *[1, 4] * 1000]  # few of the dear ones, to be quick
    seed = partition.draw_seed(host)

    def from_a_new_client(phase):
        """With its own key, prefix and cookie, so that a table by any of them would grow."""
        key, prefix = host.random(32), host.random(22)
        if phase == Phase.PARTIAL_ENCRYPTION:
            cookie, plaintext = bench.cookies.seal(prefix + b"\1\0", key + seed), bytes(1105)
        elif phase == Phase.SESSION:
            cookie = bench.cookies.seal(prefix + b"\xff\xff", key) + prefix
            plaintext = wire.Request(prefix).encode()
        else:
            return bench.queries[phase]
        step = Step(Phase(phase))
        nonce = step.nonce(prefix, reply=False)
        return Query(step, box(host, key, nonce, plaintext), cookie, nonce)

    def allocated_after(clients):
        for number in clients:
            query = from_a_new_client(phases[number % len(phases)])
            listener.datagram_received(query.encode(), (number.to_bytes(4), 1024))
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        few, many = allocated_after(range(100)), allocated_after(range(100, 10_000))
    finally:
        tracemalloc.stop()
        listener.close()
    assert next(replies) == 10_000
    assert many - few < 9_900  # under a byte for each further client


@pytest.mark.parametrize("phase", Phase)
def test_no_reply_to_a_wrong_length(bench, phase):
    datagram = bench.queries[phase].encode()
    for wrong in (datagram[1:], b"\0" + datagram, datagram[-24:], datagram[-2:]):
        bench.refuses(wrong, "wrong length")


@pytest.mark.parametrize("phase", Phase)
def test_no_reply_to_a_changed_box(bench, phase):
    bench.refuses(flip(bench.queries[phase].encode(), 20), "bad tag")


@pytest.mark.parametrize("phase", WITH_COOKIES)
def test_no_reply_to_a_forged_cookie(bench, phase):
    query = bench.queries[phase]
    for index in range(len(query.cookie)):
        bench.refuses(replace(query, cookie=flip(query.cookie, index)).encode(), "bad cookie")


@pytest.mark.parametrize("phase", WITH_COOKIES)
def test_no_reply_to_another_clients_cookie(bench, phase):
    query = replace(bench.queries[phase], cookie=bench.strangers[phase].cookie)
    bench.refuses(query.encode(), "bad tag" if phase is Phase.SESSION else "bad cookie")


def test_no_reply_to_products_from_another_position_or_client(bench):
    query = bench.queries[Phase.COMBINATION]
    products = unbox(bench.client, bench.exchange.key.value, query.nonce, query.box)
    bench.answer(bench.seal(bench.exchange, query.step, products).encode())
    swapped = products[19:38] + products[:19] + products[38:]
    bench.refuses(bench.seal(bench.exchange, query.step, swapped).encode(), "bad cookie")
    other_batch = Step(Phase.COMBINATION, 0)
    bench.refuses(bench.seal(bench.exchange, other_batch, products).encode(), "bad cookie")
    other = KeyExchange(bench.client, bench.identity, bench.one_time)
    bench.ask(other)
    bench.refuses(bench.seal(other, query.step, products).encode(), "bad cookie")


@pytest.mark.parametrize(
    ("size", "position"),
    [(1105, (238, 64)), (1105, (0, 72)), (1105, (0, 63)), (1105, (1, 64)), (1064, (34, 96))],
)
def test_no_reply_to_a_position_out_of_range(bench, size, position):
    exchange = bench.exchange
    nonce = exchange.prefix + bytes(position)
    sealed = box(bench.client, exchange.key.value, nonce, bytes(size))
    bench.refuses(sealed + exchange.cookie + nonce, "no such step")


def test_no_reply_to_a_request_that_overruns_its_query(bench):
    plaintext = b"\xff\xff" + wire.Request(b"").encode()[2:]
    bench.refuses(bench.seal(bench.fetch, Step(Phase.SESSION), plaintext).encode(), "truncated")


@given(st.sampled_from(Phase), st.randoms())
def test_no_reply_to_noise(bench, phase, random):
    datagram = bench.queries[phase].encode()
    bench.refuses(random.randbytes(len(datagram) - 2) + datagram[-2:], None)
    bench.refuses(random.randbytes(random.randrange(30)), None)


@pytest.mark.conformance
def test_a_cookie_works_for_seven_minutes_and_never_after_eight():
    bench = Bench()
    mctiny.Rotation(bench.server, bench.cookies)
    bench.run(59.9)
    queries, old_keys = bench.visit(), set(bench.server.keys.seize())
    bench.run(420)
    for phase in WITH_COOKIES:
        bench.answer(queries[phase].encode())
    bench.ask(bench.fetch)
    bench.run(0.2)
    for phase in WITH_COOKIES:
        bench.refuses(queries[phase].encode(), "bad cookie")
    bench.ask(bench.fetch)  # with the cookie that it was given last
    assert [label for label, _ in old_keys & set(bench.server.keys.seize())] == [
        "mctiny: long-term key"
    ]


def test_the_key_index_is_greased(bench):
    indices = {bench.cookies.seal(bytes(24), b"")[-1] for _ in range(400)}
    assert indices == set(range(0, 256, 8))


def test_identities_are_found_by_their_hash():
    bench = Bench()
    second, secret = mctiny.make_identity(bench.server, CLIENT_SEED)
    exchange = bench.begin(second)
    bench.refuses(bench.seal(exchange, wire.FIRST, wire.EXTENSION).encode(), "unknown identity")
    bench.secret_keys[second.key_hash] = secret
    for identity in (bench.identity, second):
        exchange = bench.begin(identity)
        assert [bench.ask(exchange).step.phase for _ in "01"] == [0, 1]
    exchange = bench.begin(replace(second, key_hash=bench.identity.key_hash))
    bench.refuses(bench.seal(exchange, wire.FIRST, wire.EXTENSION).encode(), "bad tag")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"fetch_id": bytes(18)}, "not our fetch"),
        ({"total": 9999}, "length changed"),
        ({"data": b"short"}, "wrong length"),
    ],
)
def test_a_block_that_does_not_belong_changes_nothing(bench, change, reason):
    fetch, step = bench.fetch, Step(Phase.SESSION, 1)
    block = wire.ResponseBlock(bytes(49), fetch.prefix, len(RESPONSE), bytes(wire.DATA_SIZE))
    before = deepcopy({**vars(fetch), "key": None})
    with pytest.raises(BadPacket, match=reason):
        fetch.accept(Reply(step, b"", bytes(24)), replace(block, **change).encode())
    assert {**vars(fetch), "key": None} == before
