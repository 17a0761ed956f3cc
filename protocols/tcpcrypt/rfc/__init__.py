"""tcpcrypt as standardised: TCP-ENO (RFC 8547) in the SYNs, then RFC 8548 in the byte stream."""

from protocols.tcpcrypt.rfc.ciphers import Cipher
from protocols.tcpcrypt.rfc.client import Client
from protocols.tcpcrypt.rfc.server import Server

__all__ = ["Cipher", "Client", "Server"]
