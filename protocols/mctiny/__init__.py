"""McTiny (Bernstein and Lange, 2020): a one-time McEliece key, sent to a server that keeps none.

The four tools of §10.1 are `make_identity`, `Rotation`, `Server` and `Client`.
"""

from protocols.mctiny.client import POLICY, Client
from protocols.mctiny.cookies import CookieKeys, Rotation
from protocols.mctiny.keys import Identity, make_identity
from protocols.mctiny.partition import MCTINY6960119, Partition
from protocols.mctiny.server import Listener, Server

__all__ = [
    "MCTINY6960119",
    "POLICY",
    "Client",
    "CookieKeys",
    "Identity",
    "Listener",
    "Partition",
    "Rotation",
    "Server",
    "make_identity",
]
