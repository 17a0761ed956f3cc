"""The layer between TCP and the application: an Init message, then frames (RFC 8548 §3.6, §4.2).

It hands on only what a frame's tag has vouched for, the end of the stream included.
"""

from collections.abc import Callable

from protocols.codec import BadPacket, Reader, split, xor
from protocols.crypto.symmetric import TAG
from protocols.runtime import Machine
from protocols.streams import Layer, OnSend, StreamProtocol
from protocols.tcp import Connection
from protocols.tcpcrypt.rfc import schedule, wire
from protocols.tcpcrypt.rfc.ciphers import NONCE_SIZE, Cipher
from protocols.tcpcrypt.rfc.schedule import Role

HEADER = 3
REKEY = 0x01
"""In the control byte."""
FIN = 0x01
URG = 0x02
"""In the plaintext's first byte."""
_MOST_DATA = 16_384  # as in TLS. We accept any length, but none of a frame is usable before its end


class Direction:
    """One sender's keys, and where its next frame begins in the TCP stream."""

    def __init__(
        self, machine: Machine, cipher: Cipher, sender: Role, master: bytes, offset: int
    ) -> None:
        self._machine = machine
        self._cipher = cipher
        self._sender = sender
        self._offset = offset
        self.generation = 0
        self._load(master)

    def seal(self, data: bytes, control: int = 0, flags: int = 0) -> bytes:
        if control & REKEY:
            self._advance()
        plaintext = bytes([flags]) + data
        header = bytes([control]) + (len(plaintext) + TAG).to_bytes(2)
        nonce = self._next_nonce(HEADER + len(plaintext) + TAG)
        return header + self._aead.seal(nonce, plaintext, header)

    def open(self, frame: bytes) -> tuple[int, bytes]:
        """The flags and the data."""
        if frame[0] & REKEY:
            self._advance()
        plaintext = self._aead.open(self._next_nonce(len(frame)), frame[HEADER:], frame[:HEADER])
        reader = Reader(plaintext, "tcpcrypt")
        flags = reader.uint(1)
        if flags & URG:
            reader.take(2)  # urgent data arrives in line
        return flags, reader.rest()

    def erase(self) -> None:
        self._master.erase()
        self._key.erase()

    def _next_nonce(self, frame_size: int) -> bytes:
        offset = self._offset
        self._offset = self._offset + frame_size
        return xor(self._key.value[-NONCE_SIZE:], offset.to_bytes(NONCE_SIZE))

    def _advance(self) -> None:
        master = schedule.master_key(self._machine, self._master.value)
        self.erase()
        self._load(master)
        self.generation += 1

    def _load(self, master: bytes) -> None:
        machine = self._machine
        size = self._cipher.key_size
        key = schedule.traffic_key(machine, master, self._sender, size + NONCE_SIZE)
        self._master = machine.keys.put("tcpcrypt: master key", master)
        self._key = machine.keys.put("tcpcrypt: traffic key", key)
        self._aead = self._cipher.keyed(machine, key[:size])


class Frames(Layer):
    """Until `expect_init` or `start` is called it changes nothing, which is the fallback."""

    def __init__(self, connection: Connection, application: StreamProtocol) -> None:
        super().__init__(application)
        self.transport = self._connection = connection
        self._runtime = connection.runtime
        self._on_init: Callable[[bytes], None] | None = None
        self._magic = b""
        self._buffer = bytearray()
        self._sent = self._received = 0  # the Init messages' sizes
        self._outgoing: Direction | None = None
        self._incoming: Direction | None = None

    def send_init(self, message: bytes) -> None:
        self._sent = len(message)
        self._send(message)

    def expect_init(self, magic: bytes, on_init: Callable[[bytes], None]) -> None:
        self._connection.framed = True
        self._magic = magic
        self._on_init = on_init

    def start(self, cipher: Cipher, role: Role, master: bytes) -> None:
        self._connection.framed = True
        self._outgoing = Direction(self._runtime, cipher, role, master, self._sent)
        self._incoming = Direction(self._runtime, cipher, role.peer, master, self._received)

    def rekey(self) -> None:
        """§3.8 allows one empty rekeying frame that the peer has not answered."""
        ours, theirs = self._outgoing, self._incoming
        if ours and theirs and ours.generation <= theirs.generation:
            self._send(ours.seal(b"", REKEY))

    def write(self, data: bytes, on_send: OnSend = None) -> None:
        if not self._connection.framed:
            self.transport.write(data, on_send)
            return
        for index, piece in enumerate(split(data, _MOST_DATA)):
            if self._outgoing:
                self._send(self._outgoing.seal(piece), None if index else on_send)

    def close(self) -> None:
        if outgoing := self._outgoing:
            self._outgoing = None
            self._send(outgoing.seal(b"", flags=FIN))
            outgoing.erase()
        self.transport.close()

    def data_received(self, data: bytes) -> None:
        if not self._connection.framed:
            self.application.data_received(data)
            return
        self._buffer += data
        stage = "the key exchange failed"
        try:
            if self._on_init:
                self._read_init(self._on_init)
            stage = "the stream is not authentic"
            while self._buffer and not self._on_init and self._read_frame():
                pass
        except BadPacket as fault:
            self._runtime.counters[str(fault)] += 1
            self.abort(ConnectionError(f"{stage} ({fault})"))
        if self._buffer:
            self._runtime.memory.enter(self, len(self._buffer))
        else:
            self._runtime.memory.release(self)

    def eof_received(self) -> None:
        if not self._connection.framed:
            self.application.eof_received()
        elif self._on_init or self._incoming:  # §3.7
            self._runtime.counters["tcpcrypt: FIN without FINp"] += 1
            self.abort(ConnectionError("the stream is not authentic (tcpcrypt: FIN without FINp)"))

    def connection_lost(self, error: Exception | None) -> None:
        for direction in filter(None, (self._outgoing, self._incoming)):
            direction.erase()
        self._outgoing = self._incoming = None
        self._buffer.clear()
        self._runtime.memory.release(self)
        super().connection_lost(error)

    def _send(self, data: bytes, on_send: OnSend = None) -> None:
        if not self._connection.sender.closing:
            self._connection.sender.queue.push(data, on_send)
            self._connection.flush()

    def _read_init(self, on_init: Callable[[bytes], None]) -> None:
        if len(self._buffer) >= wire.INIT_HEADER:
            size = wire.init_size(self._magic, bytes(self._buffer[: wire.INIT_HEADER]))
            if message := self._take(size):
                self._on_init = None
                self._received = size
                on_init(message)

    def _read_frame(self) -> bool:
        """Whether there was a whole one."""
        if not (incoming := self._incoming):
            raise BadPacket("tcpcrypt: bytes after FINp")
        if not (frame := self._take(HEADER + int.from_bytes(self._buffer[1:HEADER]))):
            return False
        flags, data = incoming.open(frame)
        if self._outgoing and self._outgoing.generation < incoming.generation:
            self.rekey()
        if data:
            self.application.data_received(data)
        if flags & FIN and self._incoming:
            self._incoming = None
            incoming.erase()
            self.application.eof_received()
        return True

    def _take(self, size: int) -> bytes:
        if len(self._buffer) < size:
            return b""
        taken = bytes(self._buffer[:size])
        del self._buffer[:size]
        return taken
