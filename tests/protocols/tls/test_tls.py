import re
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from OpenSSL import SSL

from protocols.codec import BadPacket
from protocols.crypto.certificates import issue, verify_chain
from protocols.crypto.exchange import X25519
from protocols.crypto.signatures import EcdsaP256, Ed25519
from protocols.tls import SUITES, Alert, Client, ClientConfig, Server, ServerConfig, TlsStream
from protocols.tls.alerts import Cause
from protocols.tls.records import HANDSHAKE, MAX_CONTENT, Protection, Splitter, header
from protocols.tls.schedule import Schedule
from protocols.tls.wire import (
    Certificate,
    ClientHello,
    Ext,
    Message,
    ServerHello,
    encode_entries,
    frame,
)
from sim.capture import Capture
from tests.protocols.tls.peers import (
    GROUPS,
    NAME,
    OpenSsl,
    carry,
    openssl_context,
    shake,
    started,
)
from tests.support import FAST, Pair, Recorder, exchange, machine, shared, tshark

ECDSA = EcdsaP256()
IDENTITY, STRANGER = (issue(NAME, ECDSA, bytes([n] * 32), issuers=2) for n in (1, 2))


def client(suite="p256", name=NAME, root=IDENTITY.root):
    engine = Client(machine(1), ClientConfig(SUITES[suite], name, root))
    engine.start()
    return engine


def server(suite="p256", chain=IDENTITY.chain, secret=IDENTITY.secret):
    host = machine(2)
    engine = Server(host, ServerConfig(SUITES[suite], chain, host.keys.put("key", secret)))
    engine.start()
    return engine


def openssl(suite, is_server, root=IDENTITY.root):
    trust = {"identity": IDENTITY} if is_server else {"root": root}
    return started(OpenSsl(openssl_context(GROUPS[suite], **trust), is_server))


@pytest.mark.conformance
def test_openssl_really_checks_our_chain_and_we_hear_its_alert():
    ours, theirs = server(), openssl("p256", False, root=STRANGER.root)
    with pytest.raises(SSL.Error, match="certificate verify failed"):
        shake(theirs, ours)
    with pytest.raises(Alert, match="the peer sent alert"):
        carry(theirs, ours)


@pytest.mark.conformance
def test_the_schedule_and_records_agree_with_rfc_8448():
    text = shared("vectors/rfc8448_botan_transcripts.vec").read_text().split("\n[")[0]
    vector = {
        key: bytes.fromhex(value)
        for key, value in re.findall(r"(\w+) = ((?:[\da-f]{2})+)$", text, re.M)
    }
    host, hello = machine(), vector["Message_ServerHello"]
    schedule = Schedule(host)
    schedule.add(vector["Record_ClientHello_1"][5:] + hello)
    schedule.advance(X25519().finish(host, vector["Client_RNG_Pool"][32:], hello[-38:-6]))
    secret = schedule.derive(b"s hs traffic")
    _, flight = Protection(host, secret).open(vector["Record_ServerHandshakeMessages"], 0)
    schedule.add(flight[:-36])
    assert schedule.finished(secret) == vector["Message_Server_Finished"][4:]
    schedule.add(flight[-36:])
    schedule.advance()
    writer = Protection(host, schedule.derive(b"c ap traffic"))
    assert writer.seal(23, vector["Client_AppData"]) == vector["Record_Client_AppData"]


@pytest.mark.conformance
@pytest.mark.parametrize("protocol", ["tls13", "utls"])
def test_wireshark_decrypts_a_capture(protocol, tmp_path):
    _, run, packets = exchange(protocol)
    Capture(packets).write(tmp_path / "a.pcapng", run.contender.key_log)
    followed = tshark(tmp_path / "a.pcapng", "-q", "-z", "follow,tls,raw,0")
    for message in (run.service.request, run.service.response):
        assert message[:50].hex() in followed and message[-50:].hex() in followed


@pytest.mark.parametrize(
    ("ours", "theirs", "cause"),
    [
        ({"name": "other.example"}, {}, Cause.BAD_CERTIFICATE),
        ({"root": STRANGER.root}, {}, Cause.BAD_CERTIFICATE),
        ({}, {"chain": IDENTITY.chain[:1]}, Cause.BAD_CERTIFICATE),
        ({}, {"chain": ()}, Cause.BAD_CERTIFICATE),
        ({}, {"secret": STRANGER.secret}, Cause.DECRYPT_ERROR),
        ({"suite": "x25519"}, {}, Cause.HANDSHAKE_FAILURE),
    ],
)
def test_a_bad_handshake_fails_at_both_ends(ours, theirs, cause):
    ends = client(**ours), server(**theirs)
    with pytest.raises(Alert) as failure:
        shake(*ends)
    assert failure.value.cause == cause
    with pytest.raises(Alert, match=f"the peer sent alert {cause:d}"):
        shake(*ends)
    assert not any(end.connected for end in ends)


def cause_of_failure(engine, data):
    with pytest.raises(Alert) as failure:
        list(engine.receive(data))
    return failure.value.cause


def in_clear(kind, body):
    return header(HANDSHAKE, 4 + len(body)) + frame(kind, body)


@pytest.mark.parametrize("encrypted", [False, True])
@pytest.mark.parametrize(
    ("extension", "cause"),
    [(99, Cause.UNSUPPORTED_EXTENSION), (Ext.SIGNATURE_ALGORITHMS, Cause.ILLEGAL_PARAMETER)],
)
def test_the_server_may_answer_only_what_was_asked_and_only_in_its_place(
    encrypted, extension, cause
):
    ours, theirs = client(), server()
    carry(ours, theirs)
    first = next(Splitter().feed(theirs.take_output()))
    if encrypted:
        list(ours.receive(first))
        message = frame(Message.ENCRYPTED_EXTENSIONS, encode_entries({extension: b""}))
        record = Protection(machine(), ours.reader.secret.value).seal(HANDSHAKE, message)
    else:
        hello = ServerHello.decode(first[9:])
        hello.extensions[extension] = b""
        record = in_clear(Message.SERVER_HELLO, hello.encode())
    assert cause_of_failure(ours, record) == cause


@pytest.mark.parametrize("body", ["01aa000000", "0000000a000001aa000400630000"])
def test_a_certificate_with_a_context_or_an_extension_is_refused(body):
    with pytest.raises(BadPacket, match="not asked"):
        Certificate.decode(bytes.fromhex(body))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({Ext.SUPPORTED_GROUPS: None}, Cause.MISSING_EXTENSION),
        ({Ext.PRE_SHARED_KEY: b""}, Cause.MISSING_EXTENSION),
        ({Ext.PRE_SHARED_KEY: b"", Ext.PSK_KEY_EXCHANGE_MODES: b"\1\1"}, Cause.ILLEGAL_PARAMETER),
    ],
)
def test_a_hello_whose_extensions_do_not_go_together_fails(changes, cause):
    hello = ClientHello.decode(client().take_output()[9:])
    kept = {code: body for code, body in (hello.extensions | changes).items() if body is not None}
    record = in_clear(Message.CLIENT_HELLO, replace(hello, extensions=kept).encode())
    assert cause_of_failure(server(), record) == cause


def test_a_record_that_cannot_come_first_fails():
    too_long = header(HANDSHAKE, MAX_CONTENT + 1) + bytes(MAX_CONTENT + 1)
    assert cause_of_failure(server(), too_long) == Cause.RECORD_OVERFLOW
    assert cause_of_failure(server(), header(20, 1) + b"\x01") == Cause.UNEXPECTED_MESSAGE


@pytest.mark.parametrize("we_ask", [False, True])
def test_only_a_client_with_a_session_id_gets_a_change_cipher_spec(we_ask):
    ours = server()
    carry(client() if we_ask else openssl("p256", False), ours)
    assert list(Splitter().feed(ours.take_output()))[1][0] == (23 if we_ask else 20)


def test_close_notify_may_not_cut_a_message_and_what_follows_it_is_ignored():
    for cut in (False, True):
        ours, theirs = client(), server()
        shake(ours, theirs)
        start = ours.writer.seal(HANDSHAKE, bytes([Message.KEY_UPDATE])) if cut else b""
        ours.close()
        stream = start + ours.take_output() + b"not TLS"
        if cut:
            assert cause_of_failure(theirs, stream) == Cause.UNEXPECTED_MESSAGE
        else:
            assert [*theirs.receive(stream), *theirs.receive(b"nor this")] == [b""]
        assert theirs.peer_closed != cut


@given(st.integers(0, 2), st.integers(0, 20_000))
def test_no_altered_bit_of_a_handshake_gives_a_connection(flight, bit):
    ends = [client(), server()]
    try:
        for turn in range(3):
            data = bytearray(ends[turn % 2].take_output())
            if turn == flight:  # but for the first record's version, which TLS ignores
                data[3 + bit // 8 % (len(data) - 3)] ^= 1 << bit % 8
            list(ends[1 - turn % 2].receive(bytes(data)))
    except Alert:
        pass
    assert not ends[1].connected


def test_a_handshake_arrives_byte_by_byte():
    ends = [client(), server()]
    for turn in range(3):
        for byte in ends[turn % 2].take_output():
            list(ends[1 - turn % 2].receive(bytes([byte])))
    assert all(end.connected for end in ends)


def test_a_key_update_is_answered_and_data_goes_on():
    ours, theirs = client(), server()
    shake(ours, theirs)
    old = theirs.writer.secret.value
    list(theirs.receive(ours.writer.seal(HANDSHAKE, frame(Message.KEY_UPDATE, b"\x01"))))
    theirs.send(b"after")
    assert carry(theirs, ours) == b"after"
    assert old not in [value for _, value in theirs.machine.keys.seize()]


def test_only_traffic_secrets_outlive_the_handshake_and_none_the_connection():
    _, run, _ = exchange("tls13")
    assert [label for label, _ in run.client.keys.seize()] == ["tls: traffic secret"] * 2
    run.finish()
    assert not run.client.keys.seize()


def test_a_stream_cut_short_is_an_error_and_not_an_end():
    pair, application = Pair(FAST), Recorder()
    config = ServerConfig(
        SUITES["p256"], IDENTITY.chain, pair.server.keys.put("key", IDENTITY.secret)
    )
    pair.server.tcp.listen(
        443, lambda: TlsStream(pair.server, Server(pair.server, config), application)
    )
    engine = Client(pair.client, ClientConfig(SUITES["p256"], NAME, IDENTITY.root))
    tcp = pair.client.tcp.connect(
        (pair.server.address, 443), TlsStream(pair.client, engine, Recorder())
    )
    pair.run(1)
    tcp.close()
    pair.run(1)
    assert not application.eof and "without close_notify" in str(application.error)


@pytest.mark.parametrize("scheme", [ECDSA, Ed25519()])
def test_no_altered_byte_of_a_certificate_verifies(scheme):
    identity, host = issue(NAME, scheme, bytes(32)), machine()
    (leaf,) = identity.chain
    assert verify_chain(host, scheme, [leaf], identity.root, NAME) == scheme.public_key(
        identity.secret
    )
    for index in range(len(leaf)):
        altered = leaf[:index] + bytes([leaf[index] ^ 0x10]) + leaf[index + 1 :]
        with pytest.raises(BadPacket):
            verify_chain(host, scheme, [altered], identity.root, NAME)


def test_an_expired_certificate_is_refused():
    with pytest.raises(BadPacket, match="out of date"):
        verify_chain(
            machine(), ECDSA, IDENTITY.chain, IDENTITY.root, NAME, datetime(2100, 1, 1, tzinfo=UTC)
        )


def test_user_canceled_is_no_error_and_an_alert_has_two_bytes():
    ours, theirs = client(), server()
    shake(ours, theirs)
    assert list(theirs.receive(ours.writer.seal(21, bytes([1, Cause.USER_CANCELED])))) == [b""]
    assert cause_of_failure(theirs, ours.writer.seal(21, b"\1")) == Cause.DECODE_ERROR
