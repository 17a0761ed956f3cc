"""The three ways in which a call or a VPN carries its datagrams (Minion §8.2 and §8.3)."""

from typing import Literal

from protocols.minion import DatagramProtocol, Ucobs, unordered
from protocols.minion.shims import LengthPrefixed, UdpShim
from protocols.tcp import Settings
from sim import Host

Carrier = Literal["ucobs", "tcp", "udp"]
PORT = 5004


def join(
    carrier: Carrier,
    client: tuple[Host, DatagramProtocol],
    server: tuple[Host, DatagramProtocol],
    settings: Settings,
) -> None:
    """Connect an application on a client to one on a server."""
    (near, caller), (far, callee) = client, server
    if carrier == "udp":
        UdpShim(near.udp, PORT, (far.address, PORT), caller)
        UdpShim(far.udp, PORT, (near.address, PORT), callee)
        return
    framing = Ucobs if carrier == "ucobs" else LengthPrefixed
    settings = unordered(settings) if carrier == "ucobs" else settings
    far.tcp.listen(PORT, lambda: framing(far, callee), settings)
    near.run(lambda: near.tcp.connect((far.address, PORT), framing(near, caller), settings))
