import json
from contextlib import suppress
from dataclasses import replace
from itertools import permutations

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand
from hypothesis import given as for_all
from hypothesis import strategies as st

from experiments.exchange.dissect import describe, dissect
from netmodels.middleboxes import Resegment
from protocols.codec import BadPacket
from protocols.tcp.wire import ACK, FIN, PSH, RST
from protocols.tcpcrypt.rfc import Cipher, Client, frames, layers, schedule, wire
from protocols.tcpcrypt.rfc.eno import ENO, Eno, Tep
from protocols.tcpcrypt.rfc.schedule import Role
from tests.protocols.tcpcrypt.bench import (
    REQUEST,
    RESPONSE,
    RFC,
    Talk,
    both_ways,
    flipped,
    given,
    is_syn,
    segment_of,
    where,
    with_option,
)
from tests.support import FAST, exchange, machine, shared

HOST = machine()


def is_init(segment):
    return segment.payload[:4] in (wire.Init1.MAGIC, wire.Init2.MAGIC)


def is_frame(segment):
    return segment.payload and not is_init(segment)


def stream_of(talk, up):
    return b"".join(segment.payload for segment in talk.segments(up))


@pytest.mark.conformance
def test_two_whole_connections_match_a_second_reading_of_the_rfc():
    vector = json.loads(shared("vectors/rfc8548-selfmade.json").read_text())
    init1, init2 = bytes.fromhex(vector["init1"]), bytes.fromhex(vector["init2"])
    talk = Talk(ends=RFC, resumed=True, tune=(given(ciphers=[Cipher.AES_128_GCM]), None))
    talk.protocol.caches[talk.client].flush()
    draws = {
        talk.client: [bytes.fromhex(vector["priv_a"]), init1[11:43], b"\xaa" * 8],
        talk.server: [bytes.fromhex(vector["priv_b"]), init2[10:42], b"\xbb" * 8],
    }
    for host, script in draws.items():
        host.random = lambda size, s=script, r=host.random: s.pop(0) if size > 4 else r(size)
    for name, opening in (("fresh", (init1, init2)), ("resumed", (b"", b""))):
        talk.capture.packets.clear()
        talk.connect(b"hello", 0.01)
        talk.answerer.greeting = b"world"
        talk.run(1)
        run = {key: bytes.fromhex(value) for key, value in vector[name].items()}
        assert talk.asker.transport.session_id == run["session_id"]
        assert stream_of(talk, up=True) == opening[0] + run["A_frame1_hello"]
        assert stream_of(talk, up=False) == opening[1] + run["B_frame1_world"]
        offset = len(opening[0] + run["A_frame1_hello"])
        last = frames.Direction(HOST, Cipher.AES_128_GCM, Role.A, run["mk0"], offset)
        assert last.seal(b"bye", frames.REKEY, frames.FIN) == run["A_frame2_rekey_FINp_bye"]
    syn, syn_ack = (talk.segments(up)[0].option(ENO).hex() for up in (True, False))
    assert syn == "a3" + vector["resume_id"][:18] + "aa" * 8
    assert syn_ack == "01a3" + vector["resume_id"][18:] + "bb" * 8


@pytest.mark.conformance
@pytest.mark.parametrize(
    ("cipher", "library", "size"),
    [(1, AESGCM, 16), (2, AESGCM, 32), (16, ChaCha20Poly1305, 32)],
)
def test_a_frame_opens_with_the_librarys_hkdf_and_aead(cipher, library, size):
    master = bytes(range(32))
    key = HKDFExpand(SHA256(), size + 12, b"\x05").derive(master)
    frame = frames.Direction(HOST, Cipher(cipher), Role.B, master, 74).seal(b"data")
    nonce = (int.from_bytes(key[size:]) ^ 74).to_bytes(12)
    assert library(key[:size]).decrypt(nonce, frame[3:], b"\x00\x00\x15") == b"\x00data"
    opener = frames.Direction(HOST, Cipher(cipher), Role.B, master, 74)
    with pytest.raises(BadPacket, match="bad tag"):
        opener.open(flipped(frame, 5))


def test_reserved_bits_and_an_urgent_offset_are_passed_over():
    sender, receiver = (frames.Direction(HOST, Cipher(1), Role.A, bytes(32), 0) for _ in "12")
    assert receiver.open(sender.seal(b"\x00\x01data", 0xFE, 0xFE))[1] == b"data"


def test_the_options_are_the_smallest_and_end_with_the_handshake():
    talk = Talk(ends=RFC)
    up, down = ([s.option(ENO) for s in talk.segments(way)] for way in (True, False))
    assert up[:2] == [b"\x23", b""] and down[0] == b"\x01\x23"
    assert not any(option is not None for option in up[2:] + down[1:])
    assert all(s.flags & PSH for way in (True, False) for s in talk.segments(way) if is_init(s))
    assert len(talk.asker.transport.session_id) == 33


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("", Eno(False, False, ())),
        ("1f0023", Eno(True, True, (Tep(0x23),))),
        ("0181a1aabb23", Eno(True, False, (Tep(0x21, b"\xaa\xbb"), Tep(0x23)))),
        ("21a30123", Eno(False, False, (Tep(0x21), Tep(0x23, b"\x01\x23")))),
        ("81", None), ("8023", None), ("8080a3", None), ("82a30000", None),
    ],
)  # fmt: skip
def test_reading_an_option(body, expected):
    syn = with_option(segment_of(exchange("tcp")[2][0].data), ENO, bytes.fromhex(body))
    assert Eno.of(syn) == expected
    assert Eno.of(replace(syn, options=syn.options * 2)) is None


@for_all(st.binary(max_size=38))
def test_an_option_is_refused_or_written_back_with_its_meaning(body):
    with suppress(BadPacket):
        option = Eno.decode(body)
        assert Eno.decode(option.encode()) == option


@pytest.mark.parametrize("order", list(permutations(Cipher, 2)))
def test_the_server_picks_its_favourite_and_resumption_keeps_it(order):
    talk = Talk(ends=RFC, resumed=True, tune=(None, given(ciphers=order)), cpu="default")
    name = {1: "aes128-gcm", 2: "aes256-gcm", 16: "chacha20-poly1305"}
    assert set(name.values()) & set(talk.client.cpu.time_by_operation) == {name[order[0]]}
    talk.assert_encrypted()


def test_a_secret_whose_cipher_is_no_longer_allowed_is_not_offered():
    talk = Talk(ends=RFC, resumed=True)
    talk.tune = (given(ciphers=[Cipher.CHACHA20_POLY1305]), None)
    talk.connect()
    assert talk.asker.transport.session_id[0] == 0x23 and talk.asker.data == RESPONSE


def test_no_shared_cipher_aborts():
    talk = Talk(ends=RFC, tune=(given(ciphers=[Cipher(1)]), given(ciphers=[Cipher(2)])))
    assert "no shared cipher" in str(talk.answerer.error)
    talk.assert_failed()
    with pytest.raises(ValueError, match="at least one cipher"):
        Client(ciphers=[])


@both_ways
@pytest.mark.parametrize("body", [None, "", "81", "8023", "21", "0121", "a3" + "00" * 18])
def test_a_stripped_malformed_or_foreign_option_gives_plain_tcp(direction, body):
    option = None if body is None else bytes.fromhex(body)
    change = where(is_syn, lambda s: [with_option(s, ENO, option)])
    Talk(**{direction: change}, ends=RFC).assert_plain()


@pytest.mark.parametrize(
    ("direction", "body"), [("up", "0123"), ("down", "23"), ("down", "01a3" + "00" * 9)]
)
def test_equal_roles_or_a_resumption_not_asked_for_give_plain_tcp(direction, body):
    change = where(is_syn, lambda s: [with_option(s, ENO, bytes.fromhex(body))])
    Talk(**{direction: change}, ends=RFC).assert_plain()


@pytest.mark.parametrize("other", ["tcp", "tcpcrypt"])
@pytest.mark.parametrize("step", [1, -1])
def test_a_legacy_peer_or_one_of_2010_gets_plain_tcp(other, step):
    talk = Talk(ends=("tcpcrypt-rfc", other)[::step])
    talk.assert_delivered()
    assert any(REQUEST in packet.data for packet in talk.capture.packets)


def test_a_server_tricked_into_plain_tcp_takes_no_ciphertext():
    first_ack = where(is_init, lambda s: [replace(s, options=(), payload=b""), s])
    talk = Talk(first_ack, ends=RFC)
    assert "only the server fell back" in str(talk.answerer.error) and not talk.answerer.data


def test_init1_that_has_lost_its_option_is_not_plain_data():
    talk = Talk(up=where(is_init, lambda s: [with_option(s, ENO)]), ends=RFC)
    talk.assert_failed()


@both_ways
@pytest.mark.parametrize(
    "spoil",
    [
        lambda m: flipped(m, 0),
        lambda m: m[:4] + bytes(4) + m[8:],
        lambda m: m[:4] + b"\xff" * 4 + m[8:],
        lambda m: m[:4] + (40).to_bytes(4) + m[8:],
        lambda m: m[:8] + b"\x07" * (len(m) - 72) + m[-64:],
        lambda m: m[:-32] + bytes(32),
        lambda m: flipped(m, 20),
        lambda m: flipped(m, len(m) - 2),
    ],
    ids=["magic", "short", "long", "truncated", "ciphers", "zero key", "nonce", "key"],
)
def test_a_spoiled_init_message_hands_over_nothing(direction, spoil):
    fault = where(is_init, lambda s: [replace(s, payload=spoil(s.payload))])
    Talk(**{direction: fault}, ends=RFC).assert_failed()


def test_another_cipher_or_another_flag_cannot_be_forced():
    other = where(is_init, lambda s: [replace(s, payload=flipped(s.payload, 9))])
    Talk(up=other, ends=RFC).assert_failed()
    Talk(up=where(is_syn, lambda s: [with_option(s, ENO, b"\x02\x23")]), ends=RFC).assert_failed()


def test_init_messages_may_have_trailing_bytes(monkeypatch):
    make = wire._message
    monkeypatch.setattr(wire, "_message", lambda magic, body: make(magic, body + b"future"))
    Talk(ends=RFC).assert_encrypted()


@pytest.mark.conformance
@pytest.mark.parametrize("size", [5, 1000])
def test_it_survives_resegmenting(size):
    Talk(ends=RFC, path=replace(FAST, middleboxes=(Resegment(size),))).assert_encrypted()


@both_ways
@pytest.mark.parametrize("index", [0, 2, 3, 50])
def test_a_flipped_bit_aborts_and_hands_over_nothing(direction, index):
    fault = where(is_frame, lambda s: [replace(s, payload=flipped(s.payload, index))], times=1)
    talk = Talk(**{direction: fault}, ends=RFC)
    talk.asker.transport.close()
    talk.answerer.transport.close()
    talk.assert_nothing_is_left()
    victim = talk.answerer if direction == "up" else talk.asker
    assert "not authentic" in str(victim.error) and not (victim.data or victim.eof)


@pytest.mark.parametrize("keep", [0, 10])
def test_a_forged_fin_is_an_error_and_not_the_end_of_the_stream(keep):
    cut = where(is_frame, lambda s: [replace(s, flags=ACK | FIN, payload=s.payload[:keep])])
    talk = Talk(up=cut, ends=RFC)
    assert "FIN without FINp" in str(talk.answerer.error) and not talk.answerer.eof


def test_bytes_after_the_last_frame_are_an_error():
    talk = Talk(ends=RFC)
    talk.answerer.eof_received = lambda: None
    talk.connection.close = lambda: None
    talk.asker.transport.close()
    talk.connection.sender.queue.push(b"more", None)
    talk.connection.flush()
    talk.run(1)
    assert "bytes after FINp" in str(talk.answerer.error) and talk.answerer.data == REQUEST


@pytest.mark.parametrize("seconds", [0.12, 1], ids=["during the exchange", "after it"])
def test_a_write_beneath_the_frames_is_refused_and_not_sent_in_the_clear(seconds):
    talk = Talk(ends=RFC, seconds=seconds)
    with pytest.raises(RuntimeError, match="connection_made"):
        talk.connection.write(REQUEST)
    talk.run(1)
    talk.assert_encrypted()


def test_one_half_goes_on_after_the_other_has_ended():
    talk = Talk(ends=RFC)
    talk.answerer.eof_received = lambda: None
    talk.asker.transport.close()
    talk.answerer.transport.rekey()
    talk.run(1)
    talk.answerer.transport.write(RESPONSE * 10)
    talk.answerer.transport.close()
    talk.assert_nothing_is_left()
    assert talk.asker.data == RESPONSE * 11 and talk.asker.eof and talk.asker.error is None


@pytest.mark.conformance
def test_a_forged_reset_works_since_headers_are_not_protected():
    talk = Talk(up=where(is_frame, lambda s: [replace(s, flags=RST, payload=b"")]), ends=RFC)
    assert isinstance(talk.answerer.error, ConnectionResetError)


@pytest.mark.conformance
def test_the_resumption_identifier_is_the_librarys_hkdf():
    halves = schedule.resumption_halves(HOST, bytes(32))
    assert b"".join(halves) == HKDFExpand(SHA256(), 18, b"\x06").derive(bytes(32))


def test_scapy_names_the_packets_and_reads_the_same_messages():
    packets = [packet.data for packet in exchange("tcpcrypt-rfc")[2]]
    names = [describe("tcpcrypt-rfc", packet) for packet in packets]
    assert names[:3] == ["SYN: ENO", "SYN ACK: ENO", "seq 1-80: ENO, tcpcrypt Init1(79)"]
    theirs = dissect("tcpcrypt-rfc", packets[2])[layers.Init1]
    ours = wire.Init1.decode(segment_of(packets[2]).payload)
    assert ours == wire.Init1(tuple(theirs.ciphers), theirs.nonce, theirs.key)
    packet = packets[names.index("seq 1-75: tcpcrypt Init2(74)")]
    theirs = dissect("tcpcrypt-rfc", packet)[layers.Init2]
    ours = wire.Init2.decode(segment_of(packet).payload)
    assert ours == wire.Init2(theirs.cipher, theirs.nonce, theirs.key)
    resumed = exchange("tcpcrypt-rfc", state="resumed")[2]
    assert describe("tcpcrypt-rfc", resumed[0].data) == "SYN: ENO resume"
