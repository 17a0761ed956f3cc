"""A layer on TCP: each side sends an X25519 key, and then frames sealed with AES-GCM."""

from itertools import count

from experiments.kit import X25519, AesGcm, BadPacket, Layer, PlainTcp, digest


class SwapLayer(Layer):
    def __init__(self, host, application):
        super().__init__(application)
        self.host, self.buffer, self.ciphers = host, b"", None
        self.sent, self.received = count(), count()

    def connection_made(self, transport):
        self.transport = transport
        self.secret, self.public = X25519().offer(self.host)
        transport.write(self.public)

    def data_received(self, data):
        self.buffer += data
        try:
            if not self.ciphers and len(self.buffer) >= 32:
                self.agree(self.take(32))
            while self.ciphers and len(self.buffer) >= (end := 2 + int.from_bytes(self.buffer[:2])):
                nonce = next(self.received).to_bytes(12)
                self.application.data_received(self.ciphers[1].open(nonce, self.take(end)[2:], b""))
        except BadPacket as error:
            self.abort(error)

    def eof_received(self):
        super().eof_received() if self.ciphers else self.close()

    def write(self, data, on_send=None):
        for start in range(0, len(data), 1024):
            frame = self.ciphers[0].seal(next(self.sent).to_bytes(12), data[start:][:1024], b"")
            self.transport.write(len(frame).to_bytes(2) + frame, None if start else on_send)

    def agree(self, theirs):
        shared = X25519().finish(self.host, self.secret, theirs)
        keys = [digest(self.host, "sha256", shared + sender) for sender in (self.public, theirs)]
        self.ciphers = [AesGcm(self.host, key[:16]) for key in keys]
        self.application.connection_made(self)

    def take(self, size):
        taken, self.buffer = self.buffer[:size], self.buffer[size:]
        return taken


class Swap(PlainTcp):
    title, suite = "Key swap", "x25519"

    def client_side(self, host, application):
        return SwapLayer(host, application)

    server_side = client_side
