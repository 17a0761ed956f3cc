"""DNS over UDP, with dnspython's messages: a server that knows its answers, and a stub resolver."""

from protocols.dns.client import look_up
from protocols.dns.server import Server
from protocols.dns.wire import PORT, address_record, address_type

__all__ = ["PORT", "Server", "address_record", "address_type", "look_up"]
