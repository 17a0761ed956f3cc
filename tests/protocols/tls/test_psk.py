from dataclasses import replace

import pytest
from OpenSSL._util import ffi, lib

from protocols.crypto.certificates import issue
from protocols.tls import SUITES, Alert, Client, ClientConfig, ExternalPsk, Server, ServerConfig
from protocols.tls.records import APPLICATION_DATA
from tests.protocols.tls.peers import (
    NAME,
    OpenSsl,
    assert_data_flows_and_ends,
    carry,
    labels,
    openssl_context,
    read_early_data,
    shake,
    started,
    write_early_data,
)
from tests.support import Pair

SUITE = SUITES["x25519"]
IDENTITY = issue(NAME, SUITE.signature, bytes(32))
KEY, LABEL = bytes(range(32)), b"EXPORTER-test"
ALLOW_NO_DHE_KEX = 1 << 10


class Ends(Pair):
    def __init__(self, key=KEY, exports=True):
        super().__init__(cpu="default")
        self.mine = ExternalPsk(b"id", self.client.keys.put("psk", KEY))
        self.known = {b"id": ExternalPsk(b"id", self.server.keys.put("psk", key))}
        signing_key = self.server.keys.put("key", IDENTITY.secret)
        self._client = ClientConfig(SUITE, NAME, IDENTITY.root, exports=exports)
        self._server = ServerConfig(SUITE, IDENTITY.chain, signing_key, exports=exports)

    def new_client(self, psk=None):
        return started(Client(self.client, self._client, psk=psk))

    def new_server(self):
        return started(Server(self.server, self._server, find_psk=self.known.get))

    def early(self):
        client = self.new_client(self.mine)
        client.send(b"early")
        return client


@pytest.mark.conformance
@pytest.mark.parametrize("we_serve", [False, True])
def test_the_exporter_agrees_with_openssl(we_serve):
    trust = {"root": IDENTITY.root} if we_serve else {"identity": IDENTITY}
    theirs = started(OpenSsl(openssl_context(b"X25519", **trust), not we_serve))
    ours = Ends().new_server() if we_serve else Ends().new_client()
    shake(*((theirs, ours) if we_serve else (ours, theirs)))
    for context, size in ((b"", 32), (b"context", 16), (b"context", 100)):
        right = theirs.ssl.export_keying_material(LABEL, size, context)
        assert ours.export(LABEL, context, size) == right


def test_an_exported_secret_keys_a_second_handshake_with_no_public_key_work():
    ends = Ends()
    first = ends.new_client(), ends.new_server()
    carry(*first)
    carry(*reversed(first))  # the client's Finished never leaves
    mine, theirs = (
        ExternalPsk(b"next", end.machine.keys.put("psk", end.export(LABEL))) for end in first
    )
    for end in first:
        end.erase()
        end.machine.cpu.time_by_operation.clear()
        assert not [label for label in labels(end.machine) if label.startswith("tls")]
    ends.known[b"next"] = theirs
    client, server = ends.new_client(mine), ends.new_server()
    client.send(b"request")
    assert carry(client, server) == b"request"
    server.send(b"response")
    assert carry(server, client) == b"response"
    carry(client, server)
    for end in (client, server):
        assert end.connected and end.resumed and end.early_data_accepted
        assert set(end.machine.cpu.time_by_operation) == {"sha256", "hmac-sha256", "aes128-gcm"}


def test_nothing_is_exported_unasked_or_too_soon():
    ends = Ends(exports=False)
    unasked = ends.new_client()
    shake(unasked, ends.new_server())
    for engine in (unasked, Ends().new_client()):
        with pytest.raises(RuntimeError, match="exports only"):
            engine.export(LABEL)


def openssl_with_psk(is_server, options=ALLOW_NO_DHE_KEX):
    """The bindings cannot let a new session have early data, so this rekeys one from a ticket."""
    issuer = openssl_context(b"X25519", IDENTITY)
    issuer.set_tls13_ciphersuites(b"TLS_AES_128_GCM_SHA256")
    lib.SSL_CTX_set_max_early_data(issuer._context, 1 << 14)
    pair = started(OpenSsl(openssl_context(b"X25519"), False)), OpenSsl(issuer, True)
    shake(*pair)
    session, name = lib.SSL_get1_session(pair[0].ssl._ssl), ffi.new("unsigned char[]", b"id")
    assert lib.SSL_SESSION_set1_master_key(session, KEY, len(KEY)) == 1

    def find(_, identity, size, found):
        found[0] = session if ffi.buffer(identity, size)[:] == b"id" else ffi.NULL
        return 1

    def use(_, digest, identity, size, found):
        identity[0], size[0], found[0] = name, 2, session
        return 1

    context = openssl_context(b"X25519")  # it has no certificate to fall back on
    context.set_options(options)
    lib.SSL_CTX_set_max_early_data(context._context, 1 << 14)
    if is_server:
        callback = ffi.callback("int(SSL *, unsigned char *, size_t, SSL_SESSION **)", find)
        lib.SSL_CTX_set_psk_find_session_callback(context._context, callback)
    else:
        signature = "int(SSL *, EVP_MD *, unsigned char **, size_t *, SSL_SESSION **)"
        callback = ffi.callback(signature, use)
        lib.SSL_CTX_set_psk_use_session_callback(context._context, callback)
    openssl = OpenSsl(context, is_server)
    openssl.kept_alive = callback, pair
    return openssl


@pytest.mark.conformance
def test_openssl_takes_our_external_psk_and_its_early_data():
    ours, theirs = Ends().early(), openssl_with_psk(is_server=True)
    theirs.ssl.bio_write(ours.take_output())
    assert read_early_data(theirs) == b"early"
    carry(theirs, ours)
    theirs.ssl.bio_write(ours.take_output())
    assert read_early_data(theirs) == carry(ours, theirs) == b""
    assert ours.resumed and theirs.resumed and ours.early_data_accepted
    assert "x25519.keygen" not in ours.machine.cpu.time_by_operation
    assert_data_flows_and_ends(ours, theirs)


@pytest.mark.conformance
@pytest.mark.parametrize("options", [ALLOW_NO_DHE_KEX, 0])
def test_we_take_the_external_psk_of_openssl_in_either_mode(options):
    ours, theirs = Ends().new_server(), openssl_with_psk(False, options)
    write_early_data(theirs, b"early")
    assert carry(theirs, ours) == b"early"
    carry(ours, theirs)
    theirs.ssl.do_handshake()
    carry(theirs, ours)
    assert ours.resumed and theirs.resumed
    assert ("x25519.exchange" in ours.machine.cpu.time_by_operation) == (not options)
    assert_data_flows_and_ends(ours, theirs)


def test_a_replay_delivers_nothing_and_a_second_use_delivers_after_the_handshake():
    ends = Ends()
    flight = ends.early().take_output()
    assert [b"".join(ends.new_server().receive(flight)) for _ in "12"] == [b"early", b""]
    client, server = ends.early(), ends.new_server()
    assert carry(client, server) + carry(server, client) == b""
    assert carry(client, server) == b"early"
    assert client.resumed and not client.early_data_accepted


def test_an_unknown_identity_ends_in_a_full_handshake():
    ends = Ends()
    ends.known.clear()
    client, server = ends.early(), ends.new_server()
    shake(client, server)
    assert carry(client, server) == b"early"
    assert server.connected and not (client.resumed or server.resumed)


def test_a_wrong_key_fails_and_spends_nothing():
    ends = Ends(key=KEY[::-1])
    with pytest.raises(Alert, match="binder is wrong"):
        carry(ends.early(), ends.new_server())
    assert not ends.known[b"id"].spent


def test_the_limit_on_early_data_binds_both_ends():
    ends = Ends()
    assert not ends.new_client(replace(ends.mine, max_early_data=0)).writable
    ends.known[b"id"].max_early_data = 5
    client, server = ends.early(), ends.new_server()
    assert carry(client, server) == b"early"
    with pytest.raises(Alert, match="too much early data"):
        list(server.receive(client.writer.seal(APPLICATION_DATA, b"x")))
