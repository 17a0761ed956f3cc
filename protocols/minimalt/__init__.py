"""MinimaLT (CCS 2013): encrypted tunnels on UDP, with the request in the first packet.

A client that holds a server's service record needs no handshake. One tunnel then carries every
connection between the two hosts.
"""

from protocols.minimalt.client import Client
from protocols.minimalt.server import Server

__all__ = ["Client", "Server"]
