"""The server's handshake in TLS 1.3."""

from dataclasses import dataclass
from hmac import compare_digest

from protocols.codec import Reader
from protocols.crypto.symmetric import TAG
from protocols.runtime import SECOND, Machine, Secret
from protocols.tls import tickets, wire
from protocols.tls.alerts import Alert, Cause, failing_with
from protocols.tls.endpoint import Endpoint
from protocols.tls.engine import KeyLog, Script
from protocols.tls.records import (
    APPLICATION_DATA,
    CHANGE_CIPHER_SPEC,
    HANDSHAKE,
    HEADER,
    MAX_CONTENT,
)
from protocols.tls.schedule import expand_label
from protocols.tls.sessions import LIFETIME, SessionCache, Terms
from protocols.tls.suites import Suite
from protocols.tls.wire import AES_128_GCM_SHA256, TLS_1_3, Ext, Message

MAX_EARLY_DATA = MAX_CONTENT
AGE_TOLERANCE_MS = 10_000
"""§8.3: a hello that was held up for longer still resumes, but without its early data."""


@dataclass(frozen=True)
class ServerConfig:
    suite: Suite
    chain: tuple[bytes, ...]
    signing_key: Secret
    key_log: KeyLog = None


class Server(Endpoint):
    """With `sessions` it issues tickets. Each works once, and so does its early data (§8.1)."""

    def __init__(
        self, machine: Machine, config: ServerConfig, sessions: SessionCache | None = None
    ) -> None:
        super().__init__(machine, config.key_log, sessions)
        self._config = config
        self._early_room = MAX_EARLY_DATA
        self._skipping = False

    def _handshake(self) -> Script:
        config, schedule = self._config, self._schedule
        hello = wire.ClientHello.decode((yield Message.CLIENT_HELLO))
        self._client_random, share = hello.random, self._client_share(hello)
        _check_ticket_offer(hello)
        sessions = self._sessions if _can_resume(hello) else None
        early = self._redeem(sessions, hello) if sessions else None
        self.early_data_accepted = early is not None
        self._skipping = Ext.EARLY_DATA in hello.extensions and not early
        self._exchange_keys(hello, share)
        theirs, ours = self._derive(b"c hs traffic"), self._derive(b"s hs traffic")
        self._write_with(ours.value)
        self._read_with((early or theirs).value)

        choices: wire.Extensions = {Ext.EARLY_DATA: b""} if early else {}
        self._send(Message.ENCRYPTED_EXTENSIONS, wire.encode_entries(choices))
        if not self.resumed:
            self._send(Message.CERTIFICATE, wire.Certificate(config.chain).encode())
            proof = self._sign(config.suite.signature, config.signing_key, schedule.to_be_signed())
            self._send(Message.CERTIFICATE_VERIFY, proof)
        self._send(Message.FINISHED, schedule.finished(ours.value))

        schedule.advance()
        reading, writing = self._derive(b"c ap traffic"), self._derive(b"s ap traffic")
        self._write_with(writing.value)
        if early:
            self.writable = True  # §4.4.4: the answer need not wait for the client's Finished
            Reader((yield Message.END_OF_EARLY_DATA), "tls: EndOfEarlyData").end()
            self._read_with(theirs.value)
        yield from self._expect_finished(schedule.finished(theirs.value))
        self._read_with(reading.value)
        if sessions:
            self._issue_ticket(sessions)

    def _redeem(self, sessions: SessionCache, hello: wire.ClientHello) -> Secret | None:
        """Spend the hello's ticket, if it is good. Return the early data's secret, to accept it."""
        if Ext.PRE_SHARED_KEY not in hello.extensions:
            return None
        offer, schedule = tickets.Offer.decode(hello.extensions[Ext.PRE_SHARED_KEY]), self._schedule
        if not (session := sessions.get(offer.ticket)):
            return None
        schedule.begin(session.secret.value)
        if not compare_digest(offer.binders[0], schedule.binder(offer.truncate(schedule.messages))):
            raise Alert(Cause.DECRYPT_ERROR, "the ticket's binder is wrong")
        sessions.remove(offer.ticket)
        self.resumed = True
        claimed = (offer.obfuscated_age - session.terms.age_add) % tickets.AGE_MODULUS
        is_fresh = abs(sessions.age_ms(session) - claimed) <= AGE_TOLERANCE_MS
        wanted = Ext.EARLY_DATA in hello.extensions
        return self._derive(b"c e traffic") if wanted and is_fresh else None

    def _issue_ticket(self, sessions: SessionCache) -> None:
        """§4.6.1. It only names an entry of the cache. With one a connection, it needs no nonce."""
        ticket, age_add = self.machine.random(32), int.from_bytes(self.machine.random(4))
        psk = expand_label(self.machine, self._schedule.derive(b"res master"), b"resumption")
        sessions.put(ticket, ticket, psk, Terms(age_add=age_add))
        new = tickets.NewSessionTicket(LIFETIME // SECOND, age_add, b"", ticket, MAX_EARLY_DATA)
        self._write(HANDSHAKE, wire.frame(Message.NEW_SESSION_TICKET, new.encode()))

    def _on_record(self, record: bytes) -> bytes:
        """§4.2.10: early data that was rejected is whatever does not open."""
        try:
            return super()._on_record(record)
        except Alert as alert:
            if not (self._skipping and alert.cause == Cause.BAD_RECORD_MAC):
                raise
        self._count_early(len(record) - HEADER - 1 - TAG)
        return b""

    def _on_content(self, kind: int, content: bytes) -> bytes:
        self._skipping = False
        is_early = self._expected is Message.END_OF_EARLY_DATA and not self._handshake_bytes
        if kind == APPLICATION_DATA and is_early:
            self._count_early(len(content))
            return content
        return super()._on_content(kind, content)

    def _count_early(self, size: int) -> None:
        self._early_room -= max(size, 1)
        if self._early_room < 0:
            raise Alert(Cause.UNEXPECTED_MESSAGE, "there is too much early data")

    def _exchange_keys(self, hello: wire.ClientHello, offer: bytes) -> None:
        exchange = self._config.suite.exchange
        with failing_with(Cause.ILLEGAL_PARAMETER):
            shared, reply = exchange.answer(self.machine, offer)
        choices: wire.Extensions = {
            Ext.KEY_SHARE: wire.Tagged(exchange.code, reply).encode(),
            Ext.SUPPORTED_VERSIONS: TLS_1_3.to_bytes(2),
        }
        if self.resumed:
            choices[Ext.PRE_SHARED_KEY] = tickets.FIRST_IDENTITY
        random = self.machine.random(32)
        answer = wire.ServerHello(random, hello.session_id, AES_128_GCM_SHA256, choices)
        self._send(Message.SERVER_HELLO, answer.encode())
        if hello.session_id:  # §D.4: the client wants to look like TLS 1.2
            self._write(CHANGE_CIPHER_SPEC, b"\x01")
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
            or suite.exchange.code not in wire.read_codes(offered(Ext.SUPPORTED_GROUPS), 2)
            or suite.exchange.code not in shares
        ):
            raise Alert(Cause.HANDSHAKE_FAILURE, f"the client did not offer suite {suite.name}")
        return shares[suite.exchange.code]


def _check_ticket_offer(hello: wire.ClientHello) -> None:
    """§4.2.9 and §4.2.11, which bind a server that keeps no sessions too."""
    if Ext.PRE_SHARED_KEY not in hello.extensions:
        return
    if Ext.PSK_KEY_EXCHANGE_MODES not in hello.extensions:
        raise Alert(Cause.MISSING_EXTENSION, "the client sent a ticket and no mode for it")
    if list(hello.extensions)[-1] != Ext.PRE_SHARED_KEY:
        raise Alert(Cause.ILLEGAL_PARAMETER, "the ticket is not the last extension")


def _can_resume(hello: wire.ClientHello) -> bool:
    return tickets.PSK_DHE_KE in hello.extensions.get(Ext.PSK_KEY_EXCHANGE_MODES, b"")[1:]
