"""IPv4, IPv6 and UDP."""

from protocols.ip.stack import Ip
from protocols.ip.udp import DatagramProtocol, Udp, UdpSocket
from protocols.ip.wire import Address, Endpoint

__all__ = ["Address", "DatagramProtocol", "Endpoint", "Ip", "Udp", "UdpSocket"]
