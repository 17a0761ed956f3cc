import json
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nacl.public import Box, PrivateKey, PublicKey
from nacl.signing import VerifyKey

from protocols.codec import BadPacket
from protocols.crypto.certificates import issue
from protocols.crypto.symmetric import box
from protocols.minimalt.keys import box_key
from protocols.minimalt.layers import MinimaLT
from protocols.minimalt.record import SCHEME, ServiceRecord
from protocols.minimalt.wire import Body, Function, Packet, Rpc
from tests.protocols.minimalt.bench import IDENTITY, NAME, PORT, Bench, data
from tests.support import Recorder, machine, shared

HOST = machine()
keys = st.binary(min_size=32, max_size=32)
numbers = st.integers(0, 2**32 - 1)
rpcs = st.one_of(
    st.builds(data, st.binary(max_size=20), st.integers(1, 2**32 - 1)),
    st.builds(Rpc.about, numbers, st.just(Function.CLOSE)),
    st.builds(Rpc.about, numbers, st.just(Function.CREATE), st.binary(max_size=5)),
    st.just(Rpc(Function.OK)),
)


@pytest.mark.conformance
def test_the_box_matches_libsodiums_vector():
    fields = json.loads(shared("vectors/nacl_box.json").read_text())
    vector = {name: bytes.fromhex(value) for name, value in fields.items()}
    key = box_key(HOST, vector["alice_sk"], vector["bob_pk"])
    assert box(HOST, key, vector["nonce"], vector["plaintext"]) == vector["tag_then_ciphertext"]


@pytest.mark.conformance
@given(keys, keys)
def test_the_key_is_pynacls(ours, theirs):
    public = PrivateKey(theirs).public_key
    assert box_key(HOST, ours, bytes(public)) == Box(PrivateKey(ours), public).shared_key()


@pytest.mark.conformance
def test_scapy_and_pynacl_read_the_first_exchange():
    bench = Bench()
    bench.connect()
    bench.run(0.11)
    first, answer = (MinimaLT(bench.datagrams(up)[0]) for up in (True, False))
    secret = dict(bench.server.keys.seize())["minimalt: ephemeral key"]
    nacl = Box(PrivateKey(secret), PublicKey(first.public_key))

    def opened(packet):
        nonce = b"MinimaLT" + packet.tid.to_bytes(8) + packet.nonce.to_bytes(8)
        return nacl.decrypt(packet.checksum + bytes(packet.payload), nonce)

    assert (len(first), first.has_key, first.has_puzzle, first.nonce) == (1024, 1, 0, 1)
    assert (answer.tid, answer.has_key, answer.nonce % 2) == (first.tid, 0, 0)
    text = opened(first)
    assert text[:15].hex(" ", -4) == "00000000 00000000 00000000 090008"
    create, ping = b"\0\0\0\0\x01\0\x04\0\0\0\x01\0\x01t", b"\0\0\0\x01\x0f\0\x04ping"
    assert text[23:].rstrip(b"\0") == b"\0\x20" + first.public_key + create + ping
    start, ack = b"\0\0\0\0\x0e", b"\0\0\0\0\x04\0\x04\0\0\0\x01"
    assert opened(answer)[4:] == b"\0\0\0\x01" + start + ack + b"\0\0\0\x01\x0f\0\x04pong"


@pytest.mark.conformance
def test_a_successive_packet_has_table_1s_86_bytes():
    bench = Bench()
    client = bench.connect()
    bench.run(1)
    sent = len(bench.capture.packets)
    client.transport.write(b"x" * 100)
    ethernet, rpc = 14, 1 + 2 + 100
    assert ethernet + len(bench.capture.packets[sent].data) - rpc == 86


@given(numbers, numbers, st.lists(rpcs, max_size=5), st.integers(0, 20))
def test_a_body_survives_any_padding(sequence, acknowledgment, calls, padding):
    body = Body(sequence, acknowledgment, tuple(calls))
    assert len(body.encode()) == 8 + sum(rpc.size for rpc in calls)
    assert Body.decode(body.encode() + bytes(padding)) == body


@given(st.binary(max_size=90), st.sampled_from([Packet, Body, ServiceRecord]))
def test_noise_raises_only_bad_packet(noise, kind):
    with suppress(BadPacket):
        assert isinstance(kind.decode(noise), kind)


@pytest.mark.parametrize(
    ("encoded", "reason"),
    [
        (b"\0\0\0\0\x63", "unknown RPC"),
        (data(b"x", connection=0).encode(), "unknown RPC"),
        (Rpc(Function.OK, connection=1).encode(), "unknown RPC"),
        (Rpc(Function.CLOSE, (b"\1",)).encode(), "bad argument"),
        (data(b"xy").encode()[:-1], "truncated"),
    ],
)
def test_a_malformed_rpc_is_refused(encoded, reason):
    with pytest.raises(BadPacket, match=reason):
        Body.decode(bytes(8) + encoded)


@pytest.mark.conformance
def test_libsodium_accepts_the_records_signature():
    bench = Bench()
    record = ServiceRecord.decode(bench.records[0])
    signed = b"MinimaLT ephemeral certificate" + record.ephemeral.encode()
    assert VerifyKey(record.ephemeral.long_term_key).verify(signed, record.signature) == signed
    assert record.ephemeral.endpoint == (bench.server.address, PORT)


def test_no_byte_of_the_ephemeral_certificate_or_its_signature_can_change():
    bench = Bench()
    record = bench.records[0]
    for index in range(4 + len(IDENTITY.chain[0]), len(record)):
        changed = record[:index] + bytes([record[index] ^ 0x10]) + record[index + 1 :]
        with pytest.raises(BadPacket):
            bench.tunnels.learn(NAME, changed)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"version": 1}, "unknown version"),
        ({"not_before": 1}, "out of date"),
        ({"long_term_key": bytes(32)}, "wrong long-term key"),
        ({"first_packet": 100}, "too small"),
        ({"first_packet": 1473}, "exceeds the MTU"),
        ({"endpoint": (bytes(16), PORT)}, "address family"),
    ],
)
def test_a_well_signed_record_must_also_be_usable(changes, reason):
    bench = Bench()
    ephemeral = replace(ServiceRecord.decode(bench.records[0]).ephemeral, **changes)
    record = ServiceRecord.sign(HOST, IDENTITY.chain, IDENTITY.secret, ephemeral)
    with pytest.raises(BadPacket, match=reason):
        bench.tunnels.learn(NAME, record.encode())


def test_a_record_from_another_signer_or_for_another_name_is_refused():
    bench, other = Bench(), issue(NAME, SCHEME, b"another seed")
    ephemeral = ServiceRecord.decode(bench.records[0]).ephemeral
    for chain in (IDENTITY.chain, other.chain):
        record = ServiceRecord.sign(HOST, chain, other.secret, ephemeral)
        with pytest.raises(BadPacket, match="bad signature"):
            bench.tunnels.learn(NAME, record.encode())
    with pytest.raises(BadPacket, match="wrong name"):
        bench.tunnels.learn("other.example", bench.records[0])
    assert "no service record" in str(refused(bench, "other.example"))


def test_an_expired_record_is_refused_and_its_successor_works():
    bench = Bench()
    bench.run(1801)
    assert "expired" in str(refused(bench, NAME))
    with pytest.raises(BadPacket, match="out of date"):
        bench.tunnels.learn(NAME, bench.records[0])
    bench.tunnels.learn(NAME, bench.records[1])
    client = bench.connect()
    bench.run(0.11)
    assert client.data == b"pong"


def refused(bench, name):
    application = Recorder()
    bench.tunnels.connect(name, b"t", application)
    assert not application.made and not bench.capture.packets
    return application.error
