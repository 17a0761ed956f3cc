"""The client's handshake in TLS 1.3."""

from dataclasses import dataclass

from protocols.codec import Reader
from protocols.crypto.certificates import verify_chain
from protocols.runtime import Machine
from protocols.tls import wire
from protocols.tls.alerts import Alert, Cause, failing_with
from protocols.tls.endpoint import Endpoint
from protocols.tls.engine import KeyLog, Script
from protocols.tls.suites import Suite
from protocols.tls.wire import AES_128_GCM_SHA256, TLS_1_3, Ext, Message


@dataclass(frozen=True)
class ClientConfig:
    suite: Suite
    server_name: str
    root: bytes
    """The one certificate that the client trusts, in DER."""
    key_log: KeyLog = None


class Client(Endpoint):
    def __init__(self, machine: Machine, config: ClientConfig) -> None:
        super().__init__(machine, config.key_log)
        self._config = config

    def _handshake(self) -> Script:
        exchange, schedule = self._config.suite.exchange, self._schedule
        private, share = exchange.offer(self.machine)
        ephemeral = self._keep("ephemeral key", private)
        self._client_random = self.machine.random(32)
        hello = wire.ClientHello(
            self._client_random, b"", (AES_128_GCM_SHA256,), self._offer(share)
        )
        self._send(Message.CLIENT_HELLO, hello.encode())

        reply = self._server_share(wire.ServerHello.decode((yield Message.SERVER_HELLO)))
        with failing_with(Cause.ILLEGAL_PARAMETER):
            schedule.advance(exchange.finish(self.machine, ephemeral.value, reply))
        ephemeral.erase()
        ours, theirs = self._derive(b"c hs traffic"), self._derive(b"s hs traffic")
        self._write_with(ours.value)
        self._read_with(theirs.value)

        body = yield Message.ENCRYPTED_EXTENSIONS
        if wire.read_entries(Reader(body, "tls: extensions")).keys() - hello.extensions.keys():
            raise Alert(Cause.UNSUPPORTED_EXTENSION, "the server answered what was not asked")
        yield from self._authenticate()
        yield from self._expect_finished(schedule.finished(theirs.value))

        schedule.advance()
        writing, reading = self._derive(b"c ap traffic"), self._derive(b"s ap traffic")
        self._send(Message.FINISHED, schedule.finished(ours.value))
        self._write_with(writing.value)
        self._read_with(reading.value)

    def _offer(self, share: bytes) -> wire.Extensions:
        suite = self._config.suite
        return {
            Ext.SERVER_NAME: wire.encode_name(self._config.server_name),
            Ext.SUPPORTED_GROUPS: wire.encode_codes(2, [suite.exchange.code]),
            Ext.SIGNATURE_ALGORITHMS: wire.encode_codes(2, [suite.signature.code]),
            Ext.SUPPORTED_VERSIONS: wire.encode_codes(1, [TLS_1_3]),
            Ext.KEY_SHARE: wire.encode_entries({suite.exchange.code: share}),
        }

    def _server_share(self, hello: wire.ServerHello) -> bytes:
        if hello.extensions.get(Ext.SUPPORTED_VERSIONS) != TLS_1_3.to_bytes(2):
            raise Alert(Cause.PROTOCOL_VERSION, "the server did not choose TLS 1.3")
        share = wire.Tagged.decode(hello.extensions.get(Ext.KEY_SHARE, b""))
        chosen = (hello.cipher_suite, hello.session_id, share.algorithm)
        if chosen != (AES_128_GCM_SHA256, b"", self._config.suite.exchange.code):
            raise Alert(Cause.ILLEGAL_PARAMETER, "the server chose what was not offered")
        return share.value

    def _authenticate(self) -> Script:
        config, scheme = self._config, self._config.suite.signature
        chain = wire.Certificate.decode((yield Message.CERTIFICATE)).chain
        with failing_with(Cause.BAD_CERTIFICATE):
            key = verify_chain(self.machine, scheme, chain, config.root, config.server_name)
        signed = self._schedule.to_be_signed()
        self._verify(scheme, key, signed, (yield Message.CERTIFICATE_VERIFY))

    def _on_late_message(self, kind: int, body: bytes) -> None:
        if kind != Message.NEW_SESSION_TICKET:  # §4.6.1: a client need not keep one
            super()._on_late_message(kind, body)
