"""Handshakes on a key that was agreed elsewhere: an external PSK (RFC 8446 §2.2, §4.2.11).

To carry one handshake's secret into another, give both configs `exports=True`, and at each end:

    psk = ExternalPsk(identity, machine.keys.put("psk", first.export(b"EXPORTER-a label")))

Then `Client(machine, config, psk=psk)` may `send` early data as soon as it has started, and
`Server(machine, config, find_psk={identity: psk}.get)` reads it. Neither does any public-key work
(psk_ke), and both then say `resumed`. A server that does not know the identity asks for a key
share with a HelloRetryRequest, and the early data is sent again after a full handshake.
"""

from collections.abc import Callable
from dataclasses import dataclass

from protocols.runtime import Secret
from protocols.tls.records import MAX_CONTENT


@dataclass(eq=False)
class ExternalPsk:
    identity: bytes
    key: Secret
    """Its owner erases it. A client reads it as it starts, and a server on the ClientHello."""
    max_early_data: int = MAX_CONTENT
    """Both ends must agree on it. With 0 there is no early data."""
    spent: bool = False
    """Set by the server that takes its early data. A replay then gets only a handshake (§8.1)."""


FindPsk = Callable[[bytes], ExternalPsk | None]
"""From an identity that a client offers."""
