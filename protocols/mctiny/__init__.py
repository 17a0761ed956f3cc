"""McTiny (Bernstein and Lange, 2020): a one-time McEliece key, sent to a server that keeps none.

The four tools of §10.1 are `make_identity`, `Rotation`, `Server` and `connect`.
"""

from protocols.mctiny.client import POLICY, connect
from protocols.mctiny.cookies import CookieKeys, Rotation
from protocols.mctiny.keys import Identity, OneTimeKey, make_identity, make_one_time_key
from protocols.mctiny.server import Listener, Server

__all__ = [
    "POLICY",
    "CookieKeys",
    "Identity",
    "Listener",
    "OneTimeKey",
    "Rotation",
    "Server",
    "connect",
    "make_identity",
    "make_one_time_key",
]
