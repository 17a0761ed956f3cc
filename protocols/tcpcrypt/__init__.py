"""tcpcrypt (2010): a key exchange in TCP's handshake, then encrypted and MACed segments.

Each end is an `Extension` of the one TCP, and the application needs no change. Its transport is a
`Stream`, which has the session ID. `rfc` has the two ends of the standard, and `authentication`
the layers that check the session ID of either version.
"""

from protocols.tcpcrypt.cache import Cache
from protocols.tcpcrypt.client import Client
from protocols.tcpcrypt.negotiation import Preferences
from protocols.tcpcrypt.server import Server
from protocols.tcpcrypt.stream import RequireEncryption, Stream

__all__ = ["Cache", "Client", "Preferences", "RequireEncryption", "Server", "Stream"]
