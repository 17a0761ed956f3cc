"""A host's dealings with its directory or name service: tunnels T1 and T2 (§5.1, §5.2, §5.4).

T1 is boxed to the service's long-term key and has no key erasure, so it fetches only the service's
own record. That is checked against the configured key, and fetched again when it is stale.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from protocols.codec import BadPacket
from protocols.ip import Endpoint
from protocols.minimalt.client_tunnel import ClientTunnel, Destination, Reply
from protocols.minimalt.keys import boxing_public
from protocols.minimalt.record import record_of
from protocols.minimalt.wire import Function, Rpc

if TYPE_CHECKING:
    from protocols.minimalt.client import Client

Done = Callable[[Exception | None], None]


@dataclass(frozen=True)
class Contact:
    """All that a host is configured with (§5.1)."""

    name: str
    endpoint: Endpoint
    long_term_key: bytes


class Lookups:
    def __init__(self, client: "Client", contact: Contact) -> None:
        self.contact = contact
        self._client = client
        self._bootstrap = Destination(contact.endpoint, boxing_public(contact.long_term_key))
        self._waiting: dict[str, list[Done]] = {}

    def look_up(self, name: str, done: Done) -> None:
        """Have the client learn `name`'s record. Those who ask meanwhile share the one question."""
        waiting = self._waiting.setdefault(name, [])
        waiting.append(done)
        if len(waiting) > 1:
            return
        question = Rpc(Function.REQUEST_CERT, (name.encode(),))
        reply = partial(self._on_record, name)
        if name == self.contact.name:
            self._client.open(self._bootstrap, None).ask(question, reply)
        else:
            self.ask(question, reply)

    def ask(self, question: Rpc, reply: Reply) -> None:
        """In T2, after T1 if the record of the service itself is not at hand."""

        def send(tunnel: ClientTunnel | Exception) -> None:
            if isinstance(tunnel, Exception):
                reply(tunnel)
            else:
                tunnel.ask(question, reply)

        self._client.reach(self.contact.name, send, reuse=True)

    def _on_record(self, name: str, answer: Rpc | Exception) -> None:
        error: Exception | None = None
        if isinstance(answer, Exception):
            error = answer
        elif answer.function is not Function.GIVE_CERT:
            error = ConnectionError(f"the directory has no service record for {name}")
        else:
            try:
                self._client.learn(name, record_of(*answer.arguments))
            except BadPacket as reason:
                self._client.runtime.counters[str(reason)] += 1
                error = reason
        for done in self._waiting.pop(name):
            done(error)
