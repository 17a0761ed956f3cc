"""The server's handshake in TLS 1.3."""

from dataclasses import dataclass

from protocols.codec import Reader
from protocols.runtime import Machine, Secret
from protocols.tls import wire
from protocols.tls.alerts import Alert, Cause, failing_with
from protocols.tls.endpoint import Endpoint
from protocols.tls.engine import KeyLog, Script
from protocols.tls.suites import Suite
from protocols.tls.wire import AES_128_GCM_SHA256, TLS_1_3, Ext, Message


@dataclass(frozen=True)
class ServerConfig:
    suite: Suite
    chain: tuple[bytes, ...]
    signing_key: Secret
    key_log: KeyLog = None


class Server(Endpoint):
    def __init__(self, machine: Machine, config: ServerConfig) -> None:
        super().__init__(machine, config.key_log)
        self._config = config

    def _handshake(self) -> Script:
        config, schedule = self._config, self._schedule
        hello = wire.ClientHello.decode((yield Message.CLIENT_HELLO))
        self._client_random = hello.random
        self._exchange_keys(hello)
        theirs, ours = self._derive(b"c hs traffic"), self._derive(b"s hs traffic")
        self._write_with(ours.value)
        self._read_with(theirs.value)

        self._send(Message.ENCRYPTED_EXTENSIONS, wire.encode_entries({}))
        self._send(Message.CERTIFICATE, wire.Certificate(config.chain).encode())
        proof = self._sign(config.suite.signature, config.signing_key, schedule.to_be_signed())
        self._send(Message.CERTIFICATE_VERIFY, proof)
        self._send(Message.FINISHED, schedule.finished(ours.value))

        schedule.advance()
        reading, writing = self._derive(b"c ap traffic"), self._derive(b"s ap traffic")
        self._write_with(writing.value)
        yield from self._expect_finished(schedule.finished(theirs.value))
        self._read_with(reading.value)

    def _exchange_keys(self, hello: wire.ClientHello) -> None:
        exchange, offer = self._config.suite.exchange, self._client_share(hello)
        with failing_with(Cause.ILLEGAL_PARAMETER):
            shared, reply = exchange.answer(self.machine, offer)
        choices: wire.Extensions = {
            Ext.KEY_SHARE: wire.Tagged(exchange.code, reply).encode(),
            Ext.SUPPORTED_VERSIONS: TLS_1_3.to_bytes(2),
        }
        random = self.machine.random(32)
        answer = wire.ServerHello(random, hello.session_id, AES_128_GCM_SHA256, choices)
        self._send(Message.SERVER_HELLO, answer.encode())
        self._schedule.advance(shared)

    def _client_share(self, hello: wire.ClientHello) -> bytes:
        def offered(extension: Ext, cause: Cause = Cause.MISSING_EXTENSION) -> Reader:
            if extension not in hello.extensions:
                raise Alert(cause, f"the client sent no {extension.name.lower()}")
            return Reader(hello.extensions[extension], "tls: ClientHello")

        suite = self._config.suite
        if TLS_1_3 not in wire.read_codes(
            offered(Ext.SUPPORTED_VERSIONS, Cause.PROTOCOL_VERSION), 1
        ):
            raise Alert(Cause.PROTOCOL_VERSION, "the client did not offer TLS 1.3")
        shares = wire.read_entries(offered(Ext.KEY_SHARE))
        if (
            AES_128_GCM_SHA256 not in hello.cipher_suites
            or suite.signature.code not in wire.read_codes(offered(Ext.SIGNATURE_ALGORITHMS), 2)
            or suite.exchange.code not in shares
        ):
            raise Alert(Cause.HANDSHAKE_FAILURE, f"the client did not offer suite {suite.name}")
        return shares[suite.exchange.code]
