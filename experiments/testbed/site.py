"""One of a workload's servers, and how the measured client reaches it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from experiments.workloads import Contender
from experiments.workloads.reconnect import Reconnecting, Redialling
from experiments.workloads.workload import Origin
from sim import Host

Comeback = Callable[[Origin], Reconnecting | Redialling]
"""How a client that cannot migrate gets back to a server."""


@dataclass
class Site:
    contender: Contender
    server: Host
    resolver: Host | None = None
    _reconnecting: Reconnecting | Redialling | None = None

    def publish(self, resolver: Host, client: Host) -> None:
        """For a client that knows only its name."""
        self.resolver = resolver
        self.contender.serve_name(resolver, self.server)
        self.contender.prepare_cold(client, resolver.address)

    def prepare(self, client: Host) -> Origin:
        used = self.contender
        first = again = partial(used.connect, client, self.server.address)
        if self.resolver:
            first = partial(used.connect_by_name, client, self.resolver.address)
        else:
            used.prepare(client, self.server.address)
        return Origin(first, again, partial(used.open_stream, client))

    def keep_in_reach(self, origin: Origin, comeback: Comeback | None) -> Origin:
        self._reconnecting = comeback(origin) if comeback else None
        return self._reconnecting.origin if self._reconnecting else origin

    def follow(self, client: Host) -> None:
        """The client has a new address."""
        if not self.contender.migrate(client) and self._reconnecting:
            self.contender.restarts += 1
            self._reconnecting.reconnect()
