"""TLS 1.3 (RFC 8446), and what it shares with the TLS 1.2 of `v12`.

The engines have no clock and no transport: bytes in, records out. `psk.py` shows how to export a
secret from one handshake and run another on it.
"""

from protocols.tls.alerts import Alert
from protocols.tls.client import Client, ClientConfig
from protocols.tls.engine import Engine
from protocols.tls.psk import ExternalPsk
from protocols.tls.server import Server, ServerConfig
from protocols.tls.sessions import SessionCache
from protocols.tls.stream import TlsStream
from protocols.tls.suites import SUITES, Suite

__all__ = [
    "SUITES",
    "Alert",
    "Client",
    "ClientConfig",
    "Engine",
    "ExternalPsk",
    "Server",
    "ServerConfig",
    "SessionCache",
    "Suite",
    "TlsStream",
]
