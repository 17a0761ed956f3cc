"""The client's handshake in TLS 1.3."""

from dataclasses import dataclass, replace

from protocols.codec import Reader, vector
from protocols.crypto.certificates import verify_chain
from protocols.runtime import SECOND, Machine, Secret
from protocols.tls import tickets, wire
from protocols.tls.alerts import Alert, Cause, failing_with
from protocols.tls.endpoint import Endpoint
from protocols.tls.engine import KeyLog, Script
from protocols.tls.records import APPLICATION_DATA
from protocols.tls.schedule import HASH_SIZE, expand_label
from protocols.tls.sessions import SessionCache, Terms
from protocols.tls.suites import Suite
from protocols.tls.wire import AES_128_GCM_SHA256, TLS_1_3, Ext, Message

MAX_TICKET = 8192
"""A longer one is not kept, so that a ClientHello always fits a record."""
# §4.2: of what we offer, what each of the server's messages may answer
_IN_HELLO = {Ext.SUPPORTED_VERSIONS, Ext.KEY_SHARE, Ext.PRE_SHARED_KEY}
_IN_ENCRYPTED = {Ext.SERVER_NAME, Ext.SUPPORTED_GROUPS, Ext.EARLY_DATA}


@dataclass(frozen=True)
class ClientConfig:
    suite: Suite
    server_name: str
    root: bytes
    """The one certificate that the client trusts, in DER."""
    key_log: KeyLog = None


class Client(Endpoint):
    """With `sessions` it keeps the server's latest ticket, and uses each once."""

    def __init__(
        self, machine: Machine, config: ClientConfig, sessions: SessionCache | None = None
    ) -> None:
        super().__init__(machine, config.key_log, sessions)
        self._config = config
        self._early_room = 0
        self._early_data: list[bytes] = []  # by record, until the server has taken it
        self._resumption: Secret | None = None

    def has_room(self, size: int) -> bool:
        return self.connected or 0 < size <= self._early_room

    def send(self, data: bytes) -> None:
        super().send(data)
        if not self.connected:
            self._early_room -= len(data)
            self._early_data.append(data)

    def erase(self) -> None:
        super().erase()
        if self._resumption:
            self._resumption.erase()

    def _handshake(self) -> Script:
        exchange, schedule = self._config.suite.exchange, self._schedule
        private, share = exchange.offer(self.machine)
        ephemeral = self._keep("ephemeral key", private)
        self._client_random = self.machine.random(32)
        hello = wire.ClientHello(
            self._client_random, b"", (AES_128_GCM_SHA256,), self._offer(share)
        )
        if self._sessions:
            self._offer_ticket(self._sessions, hello)
        self._send(Message.CLIENT_HELLO, hello.encode())
        if Ext.EARLY_DATA in hello.extensions:
            self._write_with(self._derive(b"c e traffic").value)
            self.writable = True

        answer = wire.ServerHello.decode((yield Message.SERVER_HELLO))
        reply = self._server_share(answer)
        _check_answers(hello, answer.extensions, _IN_HELLO)
        self._learn_if_resumed(hello, answer)
        with failing_with(Cause.ILLEGAL_PARAMETER):
            schedule.advance(exchange.finish(self.machine, ephemeral.value, reply))
        ephemeral.erase()
        ours, theirs = self._derive(b"c hs traffic"), self._derive(b"s hs traffic")
        if not (self.resumed and self.writable):
            self._end_early_data(ours)
        self._read_with(theirs.value)

        choices = wire.read_entries(Reader((yield Message.ENCRYPTED_EXTENSIONS), "tls: extensions"))
        _check_answers(hello, choices, _IN_ENCRYPTED)
        accepted = self.early_data_accepted = Ext.EARLY_DATA in choices
        if accepted and not self.resumed:
            raise Alert(Cause.ILLEGAL_PARAMETER, "the server took early data without the ticket")
        if not self.resumed:
            yield from self._authenticate()
        elif self.writable and not accepted:
            self._end_early_data(ours)
        yield from self._expect_finished(schedule.finished(theirs.value))
        self._finish(ours)

    def _finish(self, ours: Secret) -> None:
        schedule = self._schedule
        schedule.advance()
        writing, reading = self._derive(b"c ap traffic"), self._derive(b"s ap traffic")
        if self.early_data_accepted:
            self._send(Message.END_OF_EARLY_DATA, b"")
            self._end_early_data(ours)
            self._early_data.clear()
        self._send(Message.FINISHED, schedule.finished(ours.value))
        self._write_with(writing.value)
        self._read_with(reading.value)
        while self._early_data:  # §4.2.10: the server threw it away unread
            self._write(APPLICATION_DATA, self._early_data.pop(0))
        if self._sessions:
            secret = schedule.derive(b"res master")
            self._resumption = self.machine.keys.put("tls: resumption secret", secret)

    def _end_early_data(self, handshake_secret: Secret) -> None:
        self._early_room = 0
        self._write_with(handshake_secret.value)

    def _offer_ticket(self, sessions: SessionCache, hello: wire.ClientHello) -> None:
        extensions, name = hello.extensions, self._config.server_name.encode()
        extensions[Ext.PSK_KEY_EXCHANGE_MODES] = vector(1, bytes([tickets.PSK_DHE_KE]))
        if not (session := sessions.get(name)):
            return
        self._schedule.begin(session.secret.value)
        sessions.remove(name)
        self._early_room = session.terms.max_early_data
        if self._early_room:
            extensions[Ext.EARLY_DATA] = b""
        age = (sessions.age_ms(session) + session.terms.age_add) % tickets.AGE_MODULUS
        draft = tickets.Offer(session.id, age, (bytes(HASH_SIZE),))
        extensions[Ext.PRE_SHARED_KEY] = draft.encode()
        covered = draft.truncate(wire.frame(Message.CLIENT_HELLO, hello.encode()))
        offer = replace(draft, binders=(self._schedule.binder(covered),))
        extensions[Ext.PRE_SHARED_KEY] = offer.encode()

    def _learn_if_resumed(self, hello: wire.ClientHello, answer: wire.ServerHello) -> None:
        offered = Ext.PRE_SHARED_KEY in hello.extensions
        choice = answer.extensions.get(Ext.PRE_SHARED_KEY)
        self.resumed = choice is not None
        if self.resumed and choice != tickets.FIRST_IDENTITY:
            raise Alert(Cause.ILLEGAL_PARAMETER, "the server chose a ticket that was not offered")
        if offered and not self.resumed:
            self._schedule.begin()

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
        if kind != Message.NEW_SESSION_TICKET:
            super()._on_late_message(kind, body)
        elif self._sessions and self._resumption:  # §4.6.1: a client need not keep one
            new = tickets.NewSessionTicket.decode(body)
            if not 0 < len(new.ticket) <= MAX_TICKET:
                return
            psk = expand_label(self.machine, self._resumption.value, b"resumption", new.nonce)
            terms = Terms(new.lifetime * SECOND, new.age_add, new.max_early_data)
            self._sessions.put(self._config.server_name.encode(), new.ticket, psk, terms)


def _check_answers(hello: wire.ClientHello, answers: wire.Extensions, allowed: set[Ext]) -> None:
    if answers.keys() - hello.extensions.keys():
        raise Alert(Cause.UNSUPPORTED_EXTENSION, "the server answered what was not asked")
    if answers.keys() - allowed:
        raise Alert(Cause.ILLEGAL_PARAMETER, "an extension is in the wrong message")
