"""TLS 1.2 (RFC 5246), on the same engine, stream and session cache as TLS 1.3."""

from protocols.tls.v12.client import Client, ClientConfig
from protocols.tls.v12.server import Server, ServerConfig
from protocols.tls.v12.suites import SUITES, Suite, counterpart

__all__ = ["SUITES", "Client", "ClientConfig", "Server", "ServerConfig", "Suite", "counterpart"]
