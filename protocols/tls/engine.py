"""What the client and the server share: records in and out, and a handshake that reads them.

A role writes its handshake as a generator, in the order of RFC 8446's Figure 1. It yields the
kind of message that it expects, and gets that message's body.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from hmac import compare_digest

from protocols.codec import BadPacket, split
from protocols.runtime import Machine, Secret
from protocols.tls import records
from protocols.tls.alerts import Alert, Cause, failing_with
from protocols.tls.records import ALERT, APPLICATION_DATA, HANDSHAKE, Protection
from protocols.tls.schedule import Schedule, expand_label
from protocols.tls.wire import Message, frame

Script = Generator[Message, bytes, None]
KeyLog = Callable[[str], None] | None

MAX_MESSAGE = 1 << 17
_WARNING, _FATAL = 1, 2
_LOG_LABELS = {
    b"c hs traffic": "CLIENT_HANDSHAKE_TRAFFIC_SECRET",
    b"s hs traffic": "SERVER_HANDSHAKE_TRAFFIC_SECRET",
    b"c ap traffic": "CLIENT_TRAFFIC_SECRET_0",
    b"s ap traffic": "SERVER_TRAFFIC_SECRET_0",
}


class Engine(ABC):
    """An `Alert` ends its use, but for `take_output`, which has the record for the peer."""

    def __init__(self, machine: Machine, key_log: KeyLog) -> None:
        self.machine = machine
        self.connected = self.peer_closed = False
        self.reader: Protection | None = None
        self.writer: Protection | None = None
        self.open_next: Callable[[Protection, bytes], tuple[int, bytes]] = Protection.open_next
        """Opens each protected record in its turn. A carrier that opens some early replaces it."""
        self._schedule = Schedule(machine)
        self._client_random = b""
        self._key_log = key_log
        self._secrets: list[Secret] = []
        self._splitter = records.Splitter()
        self._handshake_bytes = b""
        self._output: list[bytes] = []
        self._script = self._handshake()
        self._expected: Message | None = None

    @abstractmethod
    def _handshake(self) -> Script: ...

    @property
    def buffered(self) -> int:
        """How many of the bytes received lie beyond the last record that was taken."""
        return len(self._splitter.buffer)

    def start(self) -> None:
        self._expected = next(self._script)

    def receive(self, data: bytes) -> Iterator[bytes]:
        """For each record that `data` completes, its application data, which may be empty."""
        try:
            for record in self._splitter.feed(data):
                if not self.peer_closed:
                    yield self._on_record(record)
        except Alert as alert:
            if alert.cause is not None:
                self._write(ALERT, bytes([_FATAL, alert.cause]))
            raise

    def send(self, data: bytes) -> None:
        if not self.connected:
            raise RuntimeError("the TLS handshake is not finished")
        self._write(APPLICATION_DATA, data)

    def close(self) -> None:
        self._write(ALERT, bytes([_WARNING, Cause.CLOSE_NOTIFY]))

    def take_output(self) -> bytes:
        output, self._output = b"".join(self._output), []
        return output

    def erase(self) -> None:
        self._erase_handshake()
        for protection in (self.reader, self.writer):
            if protection:
                protection.secret.erase()

    def _on_record(self, record: bytes) -> bytes:
        kind, content = record[0], record[records.HEADER :]
        if kind == records.CHANGE_CIPHER_SPEC and content == b"\x01" and not self.connected:
            return b""  # §5: sent only to please middleboxes
        # A peer that failed on our hello has no keys yet for its alert.
        if self.reader and (kind != ALERT or self.connected):
            try:
                kind, content = self.open_next(self.reader, record)
            except BadPacket as reason:
                raise Alert(Cause.BAD_RECORD_MAC, str(reason)) from None
            self.reader.number += 1
        if kind == HANDSHAKE:
            self._on_handshake(content)
        elif kind == ALERT:
            self._on_alert(content)
        elif kind == APPLICATION_DATA and self.connected and not self._handshake_bytes:
            return content
        else:
            raise Alert(Cause.UNEXPECTED_MESSAGE, f"a record of type {kind} came out of turn")
        return b""

    def _on_alert(self, content: bytes) -> None:
        if not self.connected or content[1:] != bytes([Cause.CLOSE_NOTIFY]):
            raise Alert(None, f"the peer sent alert {int.from_bytes(content[1:2])}")
        self.peer_closed = True

    def _on_handshake(self, content: bytes) -> None:
        self._handshake_bytes += content
        while len(self._handshake_bytes) >= 4:
            end = 4 + int.from_bytes(self._handshake_bytes[1:4])
            if end > MAX_MESSAGE:
                raise Alert(Cause.ILLEGAL_PARAMETER, "a handshake message is too long")
            if len(self._handshake_bytes) < end:
                return
            kind, body = self._handshake_bytes[0], self._handshake_bytes[4:end]
            self._handshake_bytes = self._handshake_bytes[end:]
            with failing_with(Cause.DECODE_ERROR):
                self._on_message(kind, body)

    def _on_message(self, kind: int, body: bytes) -> None:
        if self.connected:
            self._on_late_message(kind, body)
        elif kind != self._expected:
            raise Alert(Cause.UNEXPECTED_MESSAGE, f"handshake message {kind} came out of turn")
        else:
            self._schedule.add(frame(Message(kind), body))
            try:
                self._expected = self._script.send(body)
            except StopIteration:
                self._erase_handshake()
                self.connected = True

    def _on_late_message(self, kind: int, body: bytes) -> None:
        """§4.6.3"""
        if kind != Message.KEY_UPDATE or body not in (b"\0", b"\x01"):
            raise Alert(Cause.UNEXPECTED_MESSAGE, f"handshake message {kind} came out of turn")
        assert self.reader and self.writer
        self._read_with(expand_label(self.machine, self.reader.secret.value, b"traffic upd"))
        if body == b"\x01":
            self._write(HANDSHAKE, frame(Message.KEY_UPDATE, b"\0"))
            self._write_with(expand_label(self.machine, self.writer.secret.value, b"traffic upd"))

    def _write(self, kind: int, content: bytes) -> None:
        for piece in split(content, records.MAX_CONTENT):
            if self.writer:
                self._output.append(self.writer.seal(kind, piece))
            else:
                self._output.append(records.header(kind, len(piece)) + piece)

    # For the roles' scripts

    def _send(self, kind: Message, body: bytes) -> None:
        message = frame(kind, body)
        self._schedule.add(message)
        self._write(HANDSHAKE, message)

    def _keep(self, label: str, value: bytes) -> Secret:
        """Store a secret until the handshake ends."""
        self._secrets.append(self.machine.keys.put(f"tls: {label}", value))
        return self._secrets[-1]

    def _derive(self, label: bytes) -> Secret:
        secret = self._schedule.derive(label)
        if self._key_log:
            self._key_log(f"{_LOG_LABELS[label]} {self._client_random.hex()} {secret.hex()}")
        return self._keep("traffic secret", secret)

    def _read_with(self, secret: bytes) -> None:
        if self._handshake_bytes:  # §5.1
            raise Alert(Cause.UNEXPECTED_MESSAGE, "a message spans a change of keys")
        if self.reader:
            self.reader.secret.erase()
        self.reader = Protection(self.machine, secret)

    def _write_with(self, secret: bytes) -> None:
        if self.writer:
            self.writer.secret.erase()
        self.writer = Protection(self.machine, secret)

    def _expect_finished(self, secret: Secret) -> Script:
        right = self._schedule.finished(secret.value)
        if not compare_digest((yield Message.FINISHED), right):
            raise Alert(Cause.DECRYPT_ERROR, "the peer's Finished is wrong")

    def _erase_handshake(self) -> None:
        self._schedule.erase()
        while self._secrets:
            self._secrets.pop().erase()
