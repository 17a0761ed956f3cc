from contextlib import suppress
from itertools import accumulate, pairwise
from random import Random

import pytest
from cryptography import x509
from OpenSSL import SSL

from netmodels.loss import ScriptedLoss
from protocols.codec import xor
from protocols.crypto.exchange import p256_key
from protocols.minion import Utls
from protocols.minion.utls import MISSES_PER_SEGMENT
from protocols.tls import Client, Server
from protocols.tls.records import APPLICATION_DATA, HANDSHAKE, Protection, header
from protocols.tls.schedule import expand_label
from protocols.tls.wire import Message, frame
from sim.capture import Capture
from tests.protocols.minion.bench import (
    UTCP,
    Courier,
    Ends,
    Inbox,
    mistreat,
    spy_on_charges,
    tls_configs,
)
from tests.support import FAST, Pair, Recorder, exchange, tshark

TEN = [bytes([number]) * 1000 for number in range(10)]
RECORD = 1022


def sealed(ends, datagrams):
    return b"".join(ends.engine.writer.seal(APPLICATION_DATA, each) for each in datagrams)


def openings(charges):
    return sum(name == "aes128-gcm" for name, _ in charges)


def showing(ends, ciphertexts):
    """The datagrams that, sent next, are encrypted to these very bytes."""
    twin = Protection(ends.client, ends.engine.writer.secret.value)
    twin.number = ends.engine.writer.number
    return [xor(each, twin.seal(0, bytes(len(each)))[5 : 5 + len(each)]) for each in ciphertexts]


@pytest.mark.parametrize("seed", range(60))
def test_each_datagram_comes_once_among_false_headers(seed):
    ends, random = Ends("utls"), Random(seed)
    parts = [bytes(30), b"\x17\x03", *(header(APPLICATION_DATA, size) for size in (0, 17, 90, 999))]
    looks = [b"".join(random.choices(parts, k=random.randint(1, 30))) for _ in range(20)]
    sent = showing(ends, looks)
    courier = Courier(ends.receiver, sealed(ends, sent))
    assert all(look in courier.stream for look in looks)
    charges = spy_on_charges(ends.server)
    for start, end in mistreat(random, len(courier.stream)):
        before = openings(charges) - len(ends.inbox.datagrams)
        courier.bring(start, end)
        assert openings(charges) - len(ends.inbox.datagrams) - before <= MISSES_PER_SEGMENT
    assert sorted(ends.inbox.datagrams) == sorted(sent)
    assert ends.server.memory.entries[ends.receiver] == 0


@pytest.mark.parametrize("seed", range(20))
def test_records_of_one_size_come_with_their_last_byte_and_are_opened_once(seed):
    ends = Ends("utls")
    courier, charges = Courier(ends.receiver, sealed(ends, TEN)), spy_on_charges(ends.server)
    for start, end in mistreat(Random(seed), len(courier.stream)):
        courier.bring(start, end)
        whole = [each for n, each in enumerate(TEN) if courier.has(n * RECORD, (n + 1) * RECORD)]
        assert sorted(ends.inbox.datagrams) == whole
    assert openings(charges) == 10


@pytest.mark.parametrize(("hidden", "early"), [(5, True), (40, False)])
def test_a_hole_that_hides_too_many_records_only_delays_the_next(hidden, early):
    ends, sent = Ends("utls"), [TEN[0], *[b"x"] * hidden, TEN[1]]
    courier = Courier(ends.receiver, sealed(ends, sent))
    size = len(courier.stream)
    courier.bring(0, RECORD)
    courier.bring(size - RECORD, size)
    assert (TEN[1] in ends.inbox.datagrams) == early
    courier.bring(0, size)
    assert sorted(ends.inbox.datagrams) == sorted(sent)


def test_a_segment_of_false_headers_costs_a_bounded_number_of_tries():
    ends = Ends("utls")
    charges = spy_on_charges(ends.server)
    ends.receiver.segment_received(9000, header(APPLICATION_DATA, 20) * 280, False)
    assert openings(charges) == MISSES_PER_SEGMENT
    assert not ends.inbox.datagrams and not ends.inbox.lost


def test_a_copy_of_a_record_elsewhere_is_not_delivered_again():
    ends = Ends("utls")
    first, second, third = (sealed(ends, [each]) for each in TEN[:3])
    courier = Courier(ends.receiver, first + second + third + bytes(RECORD) + third + first)
    courier.bring(0, RECORD)
    courier.bring(4 * RECORD, 6 * RECORD)
    courier.bring(2 * RECORD, 3 * RECORD)
    courier.bring(RECORD, 2 * RECORD)
    assert ends.inbox.datagrams == [TEN[0], TEN[2], TEN[1]]
    assert "a record was moved" in str(ends.inbox.error)


def test_a_forged_record_is_never_delivered_and_fails_in_its_turn():
    ends = Ends("utls")
    stream = bytearray(sealed(ends, TEN[:3]))
    stream[RECORD + 50] ^= 1
    courier = Courier(ends.receiver, bytes(stream))
    courier.bring(RECORD, 3 * RECORD)
    assert ends.inbox.datagrams == [TEN[2]] and not ends.inbox.lost
    courier.bring(0, RECORD)
    assert ends.inbox.datagrams == [TEN[2], TEN[0]] and "bad tag" in str(ends.inbox.error)


def test_close_notify_waits_for_its_turn():
    ends = Ends("utls")
    stream = sealed(ends, TEN[:2])
    ends.engine.close()
    courier = Courier(ends.receiver, stream + ends.engine.take_output())
    courier.bring(RECORD, len(courier.stream))
    assert ends.inbox.datagrams == [TEN[1]] and not ends.inbox.eof
    courier.bring(0, RECORD)
    assert ends.inbox.datagrams == [TEN[1], TEN[0]] and ends.inbox.eof


def test_records_behind_a_key_update_come_early_once_it_is_in():
    ends = Ends("utls")
    writer = ends.engine.writer
    before = sealed(ends, TEN[:1]) + writer.seal(HANDSHAKE, frame(Message.KEY_UPDATE, b"\0"))
    secret = expand_label(ends.client, writer.secret.value, b"traffic upd")
    ends.engine.writer = Protection(ends.client, secret)
    courier = Courier(ends.receiver, before + sealed(ends, TEN[1:3]))
    _, update, lost, last = pairwise(accumulate([RECORD, 27, RECORD, RECORD], initial=0))
    for place in (last, update):
        courier.bring(*place)
    assert not ends.inbox.datagrams
    courier.bring(0, RECORD)
    courier.bring(*lost)
    assert ends.inbox.datagrams == [TEN[0], TEN[2], TEN[1]]


def test_nothing_comes_early_until_the_handshake_ends():
    pair = Pair()
    client_config, server_config = tls_configs(pair.server)
    inbox, peer, engine = Inbox(pair.server), Recorder(), Client(pair.client, client_config)
    receiver = Utls(pair.server, Server(pair.server, server_config), inbox)
    pair.server.tcp.listen(1000, lambda: receiver, UTCP)
    engine.start()
    pair.client.tcp.connect((pair.server.address, 1000), peer).write(engine.take_output())
    pair.run(1)
    list(engine.receive(bytes(peer.data)))
    finished = engine.take_output()
    for datagram in TEN[:2]:
        engine.send(datagram)
    courier = Courier(receiver, finished + engine.take_output())
    charges = spy_on_charges(pair.server)
    courier.bring(len(finished) + RECORD, len(courier.stream))
    assert not inbox.datagrams and not openings(charges)
    courier.bring(0, len(finished))
    assert inbox.datagrams == [TEN[1]]


class OpenSslServer(Recorder):
    """OpenSSL, in memory, as an application of plain TCP. It echoes each record."""

    def __init__(self, config):
        super().__init__()
        context = SSL.Context(SSL.TLS_METHOD)
        context.use_certificate(x509.load_der_x509_certificate(config.chain[0]))
        context.use_privatekey(p256_key(config.signing_key.value))
        self.ssl, self.records = SSL.Connection(context), []
        self.ssl.set_accept_state()

    def data_received(self, data):
        self.ssl.bio_write(data)
        with suppress(SSL.WantReadError):
            while True:
                self.records.append(self.ssl.recv(1 << 16))
                self.ssl.send(self.records[-1])
        with suppress(SSL.WantReadError):
            self.transport.write(self.ssl.bio_read(1 << 20))


@pytest.mark.conformance
def test_openssl_reads_our_records_and_we_read_its_out_of_order():
    pair = Pair(FAST.with_faults(down=(ScriptedLoss(frozenset([5]), data_only=True),)))
    client_config, server_config = tls_configs(pair.server)
    inbox, openssl = Inbox(pair.client), OpenSslServer(server_config)
    pair.server.tcp.listen(1000, lambda: openssl)
    utls = Utls(pair.client, Client(pair.client, client_config), inbox)
    pair.client.tcp.connect((pair.server.address, 1000), utls, UTCP)
    pair.run(1)
    for datagram in TEN:
        inbox.transport.send(datagram)
    pair.run(2)
    assert openssl.records == TEN
    *prompt, late = inbox.datagrams  # which one is lost depends on whether OpenSSL sends tickets
    assert late != TEN[-1] and prompt == [datagram for datagram in TEN if datagram != late]


@pytest.mark.conformance
def test_tshark_decrypts_it_as_tls(tmp_path):
    _, run, packets = exchange("utls")
    Capture(packets).write(tmp_path / "utls.pcapng", run.contender.key_log)
    output = tshark(tmp_path / "utls.pcapng", "-q", "-z", "follow,tls,raw,0")
    lines = [line.strip() for line in output.splitlines()]
    datagrams = [bytes.fromhex(line) for line in lines if line.startswith("0000")]
    assert b"".join(each[4:] for each in datagrams) == run.service.request + run.service.response
