"""The slides' "Password-based Mutual Authentication": the authors' exchange, in Ed25519's group.

A password gives two numbers, p0 and p1. The server keeps p0 and L = p1·G, and never has p1.

    client: user, X = a·G + p0·U
    server: Y = b·G + p0·V, its tag
    client: its tag

Both find Z = a·b·G and N = b·p1·G, and MAC the session ID under a hash of them. Whoever takes
either part without the password gets one guess at it.

The authors' code has P-256 and HMAC-SHA1, where this has Ed25519 and HMAC-SHA256.
"""

from collections.abc import Mapping
from hashlib import sha256

from nacl import bindings
from nacl.exceptions import CryptoError

from protocols.codec import BadPacket, Reader, split, vector
from protocols.crypto.symmetric import digest, mac
from protocols.runtime import Machine, Runtime, Secret
from protocols.streams import StreamProtocol
from protocols.tcpcrypt.authentication.dialogue import CLIENT, SERVER, Dialogue, check_tag

_SIZE = 32  # of a number, and of a point
_G = bytes([0x58]) + bytes([0x66]) * 31  # RFC 8032 §5.1
# Hashed to the curve, so that nobody knows their logarithms.
_U, _V = (
    bindings.crypto_core_ed25519_from_uniform(sha256(b"firstflight tcpcrypt " + name).digest())
    for name in (b"U", b"V")
)


def verifier(machine: Machine, server: str, user: str, password: bytes) -> bytes:
    """What the server keeps for a user."""
    p0, p1 = _numbers(machine, server, user, password)
    return p0 + _multiply(machine, p1, _G)


class PasswordClient(Dialogue):
    def __init__(
        self,
        runtime: Runtime,
        server: str,
        user: str,
        password: Secret,
        application: StreamProtocol,
    ) -> None:
        if len(user.encode()) > 255:
            raise ValueError(f"a user's name has at most 255 bytes, not {len(user.encode())}")
        super().__init__(runtime, application)
        self._server = server
        self._user = user
        self._password = password
        self._exponent: Secret | None = None

    def connection_lost(self, error: Exception | None) -> None:
        if self._exponent:
            self._exponent.erase()
        super().connection_lost(error)

    def _begin(self, session_id: bytes) -> None:
        runtime = self._runtime
        p0, p1 = _numbers(runtime, self._server, self._user, self._password.value)
        a = self._exponent = runtime.keys.put("tcpcrypt: exponent", _random_number(runtime))
        x = _mask(runtime, a.value, p0, _U)

        def on_reply(message: bytes) -> None:
            y = message[:_SIZE]
            tag = message[_SIZE:]
            theirs = _unmask(runtime, y, p0, _V)
            z = _multiply(runtime, a.value, theirs)
            n = _multiply(runtime, p1, theirs)
            a.erase()
            our_tag, their_tag = _tags(runtime, p0 + x + y + z + n, session_id)
            check_tag(tag, their_tag)
            self._send(our_tag)
            self.announce()

        self._send(vector(1, self._user.encode()) + x)
        self._expect(on_reply)


class PasswordServer(Dialogue):
    """`verifiers` has each user's `verifier`."""

    def __init__(
        self, runtime: Runtime, verifiers: Mapping[str, Secret], application: StreamProtocol
    ) -> None:
        super().__init__(runtime, application)
        self._verifiers = verifiers
        self.user: str | None = None
        """Who the client has proved to be."""

    def _begin(self, session_id: bytes) -> None:
        self._expect(lambda message: self._on_greeting(session_id, Reader(message, "tcpcrypt")))

    def _on_greeting(self, session_id: bytes, reader: Reader) -> None:
        runtime = self._runtime
        user = reader.vector(1).decode(errors="replace")
        x = reader.rest()
        # An unknown user fails as a wrong password does, so that nobody can list the users.
        known = self._verifiers.get(user)
        p0, point = split(known.value, _SIZE) if known else (_random_number(runtime), _G)
        theirs = _unmask(runtime, x, p0, _U)
        b = _random_number(runtime)
        y = _mask(runtime, b, p0, _V)
        z = _multiply(runtime, b, theirs)
        n = _multiply(runtime, b, point)
        their_tag, our_tag = _tags(runtime, p0 + x + y + z + n, session_id)

        def on_tag(tag: bytes) -> None:
            check_tag(tag, their_tag)
            self.user = user
            self.announce()

        self._send(y + our_tag)
        self._expect(on_tag)


def _numbers(machine: Machine, server: str, user: str, password: bytes) -> list[bytes]:
    text = vector(2, server.encode()) + vector(2, user.encode()) + password
    hashes = (digest(machine, "sha512", bytes([index]) + text) for index in (0, 1))
    return [bindings.crypto_core_ed25519_scalar_reduce(each) for each in hashes]


def _random_number(machine: Machine) -> bytes:
    return bindings.crypto_core_ed25519_scalar_reduce(machine.random(2 * _SIZE))


def _mask(machine: Machine, number: bytes, p0: bytes, mask: bytes) -> bytes:
    ours = _multiply(machine, number, _G)
    return bindings.crypto_core_ed25519_add(ours, _multiply(machine, p0, mask))


def _unmask(machine: Machine, point: bytes, p0: bytes, mask: bytes) -> bytes:
    try:
        return bindings.crypto_core_ed25519_sub(point, _multiply(machine, p0, mask))
    except CryptoError:
        raise BadPacket("tcpcrypt: bad point") from None


def _multiply(machine: Machine, number: bytes, point: bytes) -> bytes:
    """It refuses the identity, and any point outside the group of prime order."""
    machine.charge("ed25519.multiply")
    try:
        return bindings.crypto_scalarmult_ed25519_noclamp(number, point)
    except CryptoError:
        raise BadPacket("tcpcrypt: bad point") from None


def _tags(machine: Machine, exchange: bytes, session_id: bytes) -> list[bytes]:
    """The client's, and the server's."""
    key = digest(machine, "sha256", exchange)
    return [mac(machine, "sha256", key, session_id + role) for role in (CLIENT, SERVER)]
