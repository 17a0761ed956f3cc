"""Minion (NSDI 2012): unordered datagrams in streams that are, on the wire, plain TCP or TLS."""

from protocols.minion.datagrams import DatagramProtocol, DatagramTransport
from protocols.minion.mstcp import Mstcp, MultistreamProtocol
from protocols.minion.ordered import OrderedStream
from protocols.minion.ucobs import Ucobs
from protocols.minion.utcp import UnorderedProtocol, unordered
from protocols.minion.utls import Utls

__all__ = [
    "DatagramProtocol",
    "DatagramTransport",
    "Mstcp",
    "MultistreamProtocol",
    "OrderedStream",
    "Ucobs",
    "UnorderedProtocol",
    "Utls",
    "unordered",
]
