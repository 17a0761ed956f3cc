"""QUIC version 1 (RFC 9000), a baseline. aioquic does the protocol; this drives it on a `Runtime`.

Only `core` and `handshake` reach into aioquic's private parts, and only into objects of their own:
nothing here changes how aioquic behaves elsewhere in the process.
"""

from protocols.quic.client import Client, ClientConnection
from protocols.quic.server import Server
from protocols.quic.settings import CONTROLLERS, LEAST_DATAGRAM, Settings, speaks

__all__ = [
    "CONTROLLERS",
    "LEAST_DATAGRAM",
    "Client",
    "ClientConnection",
    "Server",
    "Settings",
    "speaks",
]
