from functools import partial

import pytest
from cryptography.hazmat.primitives.ciphers.algorithms import AES
from cryptography.hazmat.primitives.cmac import CMAC
from hypothesis import given, settings
from hypothesis import strategies as st

from protocols.codec import vector
from protocols.crypto.certificates import issue
from protocols.crypto.signatures import Ed25519
from protocols.tcpcrypt import Stream
from protocols.tcpcrypt import authentication as auth
from protocols.tcpcrypt.wire import CRYPT
from tests.protocols.tcpcrypt.bench import (
    REQUEST,
    RESPONSE,
    Talk,
    both_versions,
    is_syn,
    where,
    with_option,
)
from tests.support import Pair, Recorder

NAME, KEY, SCHEME = "server.example", bytes(range(16)), Ed25519()
IDENTITY = issue(NAME, SCHEME, bytes(32), 2)


def cmac(layer, key=KEY):
    return lambda host, application: layer(host, host.keys.put("shared", key), application)


def password_client(user="alice", password=b"hunter2", server=NAME):
    return lambda host, application: auth.PasswordClient(
        host, server, user, host.keys.put("password", password), application
    )


def password_server(host, application):
    kept = host.keys.put("verifier", auth.verifier(host, NAME, "alice", b"hunter2"))
    return auth.PasswordServer(host, {"alice": kept}, application)


def signer(host, identity=IDENTITY, **keywords):
    key = host.keys.put("signing key", identity.secret)
    return auth.Signer(host, SCHEME, key, identity.chain, **keywords)


def certificate_client(host, application, name=NAME):
    return auth.CertificateClient(host, SCHEME, name, IDENTITY.root, application)


def certificate_server(host, application, identity=IDENTITY):
    return auth.CertificateServer(signer(host, identity), application)


PAIRS = {
    "cmac": (cmac(auth.CmacClient), cmac(auth.CmacServer)),
    "password": (password_client(), password_server),
    "certificate": (certificate_client, certificate_server),
}
every_pair = pytest.mark.parametrize("pair", PAIRS.values(), ids=PAIRS)


class Wire(Stream):
    """A session with any ID, whose bytes a test carries."""

    def __init__(self, layer, session_id):
        super().__init__(layer, lambda: None)
        self.sent = b""
        self.settle(session_id)
        self.announce()

    def write(self, data, on_send=None):
        self.sent += data

    def abort(self, error):
        self.connection_lost(error)

    def carry_to(self, other, step):
        data, self.sent = self.sent, b""
        for start in range(0, len(data), step):
            other.data_received(data[start : start + step])


def converse(pair, ids=(b"id", b"id"), step=10_000):
    hosts, applications = Pair(), (Recorder(REQUEST), Recorder(RESPONSE))
    client = Wire(pair[0](hosts.client, applications[0]), ids[0])
    server = Wire(pair[1](hosts.server, applications[1]), ids[1])
    for _ in range(3):
        hosts.run(1)
        client.carry_to(server, step)
        server.carry_to(client, step)
    assert not (hosts.client.memory.used or hosts.server.memory.used)
    return applications


@both_versions
@every_pair
@pytest.mark.parametrize("resumed", [False, True])
def test_the_right_credentials_let_the_applications_talk(ends, pair, resumed):
    Talk(ends=ends, resumed=resumed, wrap=pair, cpu="default").assert_encrypted()


@both_versions
@every_pair
def test_nothing_is_authenticated_over_plain_tcp(ends, pair):
    Talk(where(is_syn, lambda s: [with_option(s, CRYPT)]), ends=ends, wrap=pair).assert_failed()


@every_pair
def test_messages_may_arrive_a_byte_at_a_time(pair):
    client, server = converse(pair, step=1)
    assert (client.data, server.data) == (RESPONSE, REQUEST)


@every_pair
def test_a_proof_relayed_from_another_session_fails(pair):
    client, server = converse(pair, (b"one", b"another"))
    assert "authentication failed" in str(client.error) and not (client.made or server.data)


@both_versions
@pytest.mark.parametrize(
    ("pair", "reason"),
    [
        ((cmac(auth.CmacClient, bytes(16)), cmac(auth.CmacServer)), "another secret"),
        ((cmac(auth.CmacClient), cmac(auth.CmacClient)), "another secret"),
        ((password_client(password=b"hunter3"), password_server), "another secret"),
        ((password_client(user="mallory"), password_server), "another secret"),
        ((password_client(server="other.example"), password_server), "another secret"),
        ((partial(certificate_client, name="other.example"), certificate_server), "wrong name"),
        (
            (certificate_client, partial(certificate_server, identity=issue(NAME, SCHEME, b"", 2))),
            "bad signature",
        ),
    ],
    ids=["key", "reflection", "password", "user", "server", "name", "authority"],
)
def test_wrong_credentials_fail(ends, pair, reason):
    talk = Talk(ends=ends, wrap=pair)
    assert reason in str(talk.asker.error) and not talk.asker.made
    talk.assert_failed()


def test_a_client_without_the_password_cannot_finish():
    host, application = Pair().server, Recorder()
    wire = Wire(password_server(host, application), b"id")
    greeting = Wire(password_client(password=b"guess")(host, Recorder()), b"id").sent
    wire.data_received(greeting + vector(2, bytes(32)) + REQUEST)
    assert "another secret" in str(application.error) and not application.made


def test_the_server_learns_the_user_and_never_holds_the_password():
    talk = Talk(wrap=PAIRS["password"])
    assert talk.answerer.transport.user == "alice"
    assert not any(b"hunter2" in value for value in talk.keys(talk.server))
    assert "tcpcrypt: exponent" not in dict(talk.client.keys.seize())


@pytest.mark.conformance
def test_the_tag_is_the_librarys_cmac_of_the_session_id():
    expected = CMAC(AES(KEY))
    expected.update(b"client" + b"id")
    sent = Wire(cmac(auth.CmacClient)(Pair().client, Recorder()), b"id").sent
    assert sent == b"\x00\x10" + expected.finalize()


@every_pair
@pytest.mark.parametrize("end", [0, 1])
@settings(max_examples=25)
@given(message=st.binary(max_size=80) | st.binary(min_size=32, max_size=32).map(b"\x00".__add__))
def test_nonsense_ends_in_an_error_and_reaches_no_application(pair, end, message):
    application = Recorder()
    wire = Wire(pair[end](Pair().client, application), b"id")
    wire.data_received(vector(2, message))
    if not application.lost:
        wire.eof_received()
    assert "authentication failed" in str(application.error) and not application.made


def test_bad_arguments_are_refused():
    host = Pair().client
    with pytest.raises(ValueError, match="16 bytes, not 3"):
        cmac(auth.CmacClient, b"abc")(host, Recorder())
    with pytest.raises(ValueError, match="at most 255 bytes"):
        password_client(user="a" * 256)(host, Recorder())


@pytest.mark.parametrize(("batching", "signatures"), [(True, 2), (False, 12)])
def test_sessions_that_begin_during_a_signature_share_the_next(batching, signatures):
    hosts = Pair(cpu="default")
    shared, ids = signer(hosts.server, batching=batching), [bytes([n]) for n in range(12)]
    servers = [Wire(auth.CertificateServer(shared, Recorder()), each) for each in ids]
    servers[3].abort(RuntimeError())
    hosts.run(1)
    assert hosts.server.counters["tcpcrypt: signatures"] == signatures
    for server in servers:
        for session_id in (server.session_id, ids[5]):
            application = Recorder()
            Wire(certificate_client(hosts.client, application), session_id).data_received(
                server.sent
            )
            assert application.made == (session_id == server.session_id != ids[3])


def test_the_signature_is_made_on_another_core_while_the_client_decrypts():
    talk = Talk(wrap=PAIRS["certificate"], cpu="default", seconds=0.199)
    assert talk.answerer.made and "rsa2048-e3.decrypt" not in talk.client.cpu.time_by_operation
    assert sum(core.free_at > 0 for core in talk.server.cpu.cores) == 2
