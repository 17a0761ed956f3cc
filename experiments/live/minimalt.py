"""The proxies that MinimaLT's paper plans: any TCP connections, through one tunnel.

The server is its own directory. So a client that has its long-term key gets each ephemeral key by
T1 (§5.1), and needs no name service and no authority.

The tunnel has selective acknowledgments, and follows a NAT's new port. The proof of an address is
renewed every 5 s, and one that a client is seen to leave gets nothing more. A client whose clock is
behind refuses a new server until it has caught up. A slow reader may hold a window of 4 MiB before
it slows its sender.
"""

import signal
import socket
from collections.abc import Callable
from functools import partial
from pathlib import Path

from experiments.config import InputError
from experiments.live import key_files
from experiments.live.addresses import announce, bound, show
from experiments.live.runtime import LiveRuntime
from experiments.live.tcp import LiveTcp
from experiments.live.udp import ClientUdp, ServerUdp
from protocols import minimalt
from protocols.codec import BadPacket
from protocols.congestion import Policy
from protocols.crypto.certificates import Identity, issue
from protocols.ip import Endpoint
from protocols.minimalt.client_tunnel import ClientTunnel
from protocols.minimalt.directory import Answer
from protocols.minimalt.record import SCHEME, long_term_key
from protocols.minimalt.wire import KEY_SIZE, Function, Rpc
from protocols.runtime import SECOND
from protocols.splice import Onward, Splice, beneath
from protocols.streams import Transport

AMPLIFICATION_LIMIT = 3
PROOF_LIFETIME = 10 * SECOND
KEEP_ALIVE = 60 * SECOND
_FAREWELL_WAIT = 2 * SECOND
_NAME = "proxy.invalid"  # the key alone names the server
_SERVICE = b"tcp"
_SECRET = "secret/long-term-key"
_EXCHANGE_RATE = 500  # a second, which is a fair share of one core for Python
_POLICY = Policy(max_rto=4 * SECOND, max_retries=10)
"""A tunnel bears about half a minute of silence, and not TCP's quarter of an hour."""


def master(state: Path, runtime: LiveRuntime) -> None:
    if (state / _SECRET).exists() or key_files.listed(state / "public"):
        raise InputError(f"{state} has an identity already, which stays: choose another folder")
    seed = runtime.random(KEY_SIZE)
    public_key = long_term_key(_identity(seed).secret)
    key_files.make_folders(state)
    key_files.write_secret(state / _SECRET, seed)
    key_files.write_public(state / "public" / public_key.hex(), public_key)
    print(state / "public" / public_key.hex())
    runtime.end()


def server_proxy(state: Path, local: Endpoint, remote: Endpoint, runtime: LiveRuntime) -> None:
    identity = _identity(key_files.read_secret(state / _SECRET, KEY_SIZE, "MinimaLT"))
    listener = bound(local, socket.SOCK_DGRAM)
    udp = ServerUdp(runtime, listener)
    server = minimalt.Server(
        udp,
        udp.port,
        identity,
        {_SERVICE: partial(Onward, partial(LiveTcp(runtime).connect, remote))},
        lambda _: None,
        _POLICY,
        exchange_rate=_EXCHANGE_RATE,
        registry=_NoOtherNames(),
        sack=True,
        amplification_limit=AMPLIFICATION_LIMIT,
        proof_lifetime=PROOF_LIFETIME,
    )

    def say_farewell() -> None:
        for tunnel in set(server.tunnels.values()):
            tunnel.abort(ConnectionAbortedError("the server is stopping"))

    runtime.ended.add_done_callback(lambda _: say_farewell())
    announce(listener)


def client_proxy(key_file: Path, local: Endpoint, remote: Endpoint, runtime: LiveRuntime) -> None:
    public_key = key_files.read_public(key_file, KEY_SIZE, "MinimaLT")
    key_files.check_name(key_file, public_key)
    listener = bound(local, socket.SOCK_STREAM)
    client = minimalt.Client(ClientUdp(runtime, remote), b"", _POLICY, sack=True, refetch=True)
    try:
        client.boot(minimalt.Contact(_NAME, remote, public_key))
    except BadPacket:
        listener.close()
        raise InputError(f"{key_file} is not a MinimaLT public key") from None
    runtime.loop.add_signal_handler(signal.SIGUSR1, client.moved)
    proxy = _ClientProxy(runtime, client, remote)
    runtime.wind_up = proxy.wind_up
    LiveTcp(runtime).listen(listener, partial(_Accepted, proxy))
    announce(listener)


def _identity(seed: bytes) -> Identity:
    return issue(_NAME, SCHEME, seed, issuers=0)


class _NoOtherNames:
    def look_up(self, name: str, answer: Answer) -> None:
        answer(None)

    def register(self, record: bytes) -> bool:
        return False


class _ClientProxy:
    """Does for its connections what TCP would: they may idle, and do not outlive the process."""

    def __init__(self, runtime: LiveRuntime, client: minimalt.Client, remote: Endpoint) -> None:
        self.runtime = runtime
        self.client = client
        self.remote = remote
        self.tunnelled: set[Transport] = set()
        self._timer = runtime.timer(self._keep_alive)
        self._keep_alive()

    def wind_up(self) -> None:
        """Reset them, and stay until the server has heard. It would hold them for minutes."""
        runtime = self.runtime
        if not self.tunnelled:
            runtime.end()
            return
        for connection in list(self.tunnelled):
            connection.abort(ConnectionAbortedError("the client is stopping"))
        runtime.timer(runtime.end).start(runtime.now + _FAREWELL_WAIT)
        self._ping(runtime.end)

    def _keep_alive(self) -> None:
        self._timer.start(self.runtime.now + KEEP_ALIVE)
        if self.tunnelled:
            self._ping(lambda: None)

    def _ping(self, then: Callable[[], None]) -> None:
        """Ask for a record that does not exist. The refusal follows all earlier RPCs."""

        def ask(tunnel: ClientTunnel | Exception) -> None:
            if not isinstance(tunnel, Exception):
                tunnel.ask(Rpc(Function.REQUEST_CERT, (b"invalid",)), lambda _: then())

        self.client.reach(_NAME, ask, reuse=True)


class _Accepted(Splice):
    """A local connection. It is not read until there is a tunnel, which may need a look-up."""

    def __init__(self, proxy: _ClientProxy) -> None:
        self.proxy = proxy

    def connection_made(self, transport: Transport) -> None:
        self.transport = transport
        beneath(transport).pause_reading()
        self.proxy.client.connect(_NAME, _SERVICE, _Tunnelled(self))


class _Tunnelled(Splice):
    def __init__(self, accepted: _Accepted) -> None:
        self.other = accepted.transport
        self._accepted = accepted

    def connection_made(self, transport: Transport) -> None:
        self._accepted.other = self.transport = transport
        self._accepted.proxy.tunnelled.add(transport)
        beneath(self.other).resume_reading()

    def connection_lost(self, error: Exception | None) -> None:
        proxy = self._accepted.proxy
        warn, server = proxy.runtime.warn, show(proxy.remote)
        if not hasattr(self, "transport"):
            is_silent = isinstance(error, TimeoutError)
            cause = "is a server there, and has it this key?" if is_silent else error
            warn(f"minimalt: no connection to {server}: {cause}")
        else:
            proxy.tunnelled.discard(self.transport)
            if isinstance(error, TimeoutError):
                warn(f"minimalt: the tunnel to {server} has ended: {error}")
        super().connection_lost(error)
