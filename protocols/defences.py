"""What a server does about floods, at three levels that are the same for every protocol.

Each server enters its connections in its host's `ConnectionTable`, which does all that an operator
adds. It has two timers however many there are, and every operation takes constant time.

A server asks `admits` and `make_room` before it accepts, and then calls `add`, `prove`, `touch` and
at last `remove`. Pings, window probes and puzzles are no progress. MinimaLT's handshake ends when
its address is proved.
"""

from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from protocols.runtime import SECOND, Runtime

LEAST_IDLE = SECOND
"""One that made progress more lately is not evicted. It is RFC 6298's first wait for a peer."""
SPARE = 16
"""Eviction keeps one part in so many free, as nginx's does, for connections to grow into."""
COUNTER = "defences: "
"""Begins the name of each counter of what a defence did."""


@dataclass(frozen=True)
class Defences:
    """A time-out or a limit of 0 is off."""

    specified: bool = True
    """Whether each protocol uses what its specification or paper gives: cookies, Retry, puzzles."""
    handshake_timeout: int = 0
    idle_timeout: int = 0
    per_address: int = 0
    """The most connections from one proved address."""
    per_crowded_address: int = 0
    """The same, but only while half the server's memory is in use."""
    evicts: bool = False
    """Whether the connection that has been idle longest gives way, when there is no room."""


LEVELS = {
    "none": Defences(specified=False),
    "protocol": Defences(),
    "operator": Defences(
        handshake_timeout=60 * SECOND,  # nginx's client_header_timeout, which TLS is under too
        idle_timeout=75 * SECOND,  # nginx's keepalive_timeout
        per_crowded_address=200,  # Consul's http_max_conns_per_client. nginx has no default.
        evicts=True,  # as nginx's ngx_drain_connections
    ),
}


class Guarded(Protocol):
    """A server's connection, as the table knows it."""

    def handshake_pending(self) -> bool: ...

    def abort(self, error: Exception) -> None:
        """Free its memory now, and tell the peer if the protocol has a way to."""


class ConnectionTable:
    """The connections of all a host's servers, which share its memory."""

    def __init__(self, runtime: Runtime, defences: Defences) -> None:
        self.defences = defences
        self._runtime = runtime
        self._active = _Queue(runtime, defences.idle_timeout, self._on_idle)
        self._young = _Queue(runtime, defences.handshake_timeout, self._on_handshake_due)
        self._addresses: dict[Guarded, bytes] = {}
        self._held: Counter[bytes] = Counter()

    def admits(self, address: bytes) -> bool:
        """Whether the address is under its limit. Ask before any work is done for it."""
        memory = self._runtime.memory
        limit = self.defences.per_address
        if not limit and 2 * memory.used >= memory.limit:
            limit = self.defences.per_crowded_address
        if 0 < limit <= self._held[address]:
            self._runtime.counters[f"{COUNTER}the limit of {limit} for each address"] += 1
            return False
        return True

    def make_room(self, size: int) -> bool:
        """As the ledger's `has_room`, once idle connections have given way."""
        memory = self._runtime.memory
        while not memory.has_room(size + memory.limit // SPARE) and self.evict():
            pass
        return memory.has_room(size)

    def evict(self) -> bool:
        """End the connection that has been idle longest. Return whether there was one."""
        if not (self.defences.evicts and self._active.times):
            return False
        connection, since = next(iter(self._active.times.items()))
        if self._runtime.now - since < LEAST_IDLE:
            return False
        self._end(connection, "eviction of the oldest idle connection")
        return True

    def add(self, connection: Guarded, proved: bytes | None = None) -> None:
        """Its handshake starts now. `proved` is its address, if that is proved and admitted."""
        self._active.add(connection)
        if proved:
            self._count(connection, proved)
        if self.defences.handshake_timeout:
            self._young.add(connection)

    def prove(self, connection: Guarded, address: bytes) -> None:
        """The peer has shown that it receives at this address.

        Only now does it count there, so that spoofing cannot lock a victim out. One that is over
        the limit is ended.
        """
        if connection not in self._active.times or connection in self._addresses:
            return
        if self.admits(address):
            self._count(connection, address)
        else:
            self.remove(connection)
            connection.abort(ConnectionRefusedError("the server's limit for each address"))

    def touch(self, connection: Guarded) -> None:
        """It has made progress: data came from the peer, or the peer acknowledged some."""
        times = self._active.times
        if connection in times:
            times[connection] = self._runtime.now
            times.move_to_end(connection)

    def remove(self, connection: Guarded) -> None:
        self._active.remove(connection)
        self._young.remove(connection)
        if (address := self._addresses.pop(connection, None)) is not None:
            self._held[address] -= 1
            if not self._held[address]:
                del self._held[address]

    def _count(self, connection: Guarded, address: bytes) -> None:
        self._addresses[connection] = address
        self._held[address] += 1

    def _on_idle(self, connection: Guarded) -> None:
        self._end(connection, f"the idle time-out of {self.defences.idle_timeout / SECOND:g} s")

    def _on_handshake_due(self, connection: Guarded) -> None:
        if connection.handshake_pending():
            seconds = self.defences.handshake_timeout / SECOND
            self._end(connection, f"the handshake time-out of {seconds:g} s")

    def _end(self, connection: Guarded, defence: str) -> None:
        self.remove(connection)
        self._runtime.counters[COUNTER + defence] += 1
        connection.abort(ConnectionAbortedError(f"ended by {defence}"))


class _Queue:
    """Connections by a time of theirs, the oldest first. Each is due `wait` after it, if ever."""

    def __init__(self, runtime: Runtime, wait: int, on_due: Callable[[Guarded], None]) -> None:
        self.times: OrderedDict[Guarded, int] = OrderedDict()
        self._runtime = runtime
        self._wait = wait
        self._on_due = on_due
        self._timer = runtime.timer(self._expire)

    def add(self, connection: Guarded) -> None:
        now = self.times[connection] = self._runtime.now
        if self._wait and self._timer.deadline is None:
            self._timer.start(now + self._wait)

    def remove(self, connection: Guarded) -> None:
        self.times.pop(connection, None)
        if not self.times:
            self._timer.stop()

    def _expire(self) -> None:
        while self.times:
            connection, since = next(iter(self.times.items()))
            if since + self._wait > self._runtime.now:
                self._timer.start(since + self._wait)
                return
            del self.times[connection]
            self._on_due(connection)
