"""Naming a captured packet, by way of scapy and each protocol's layers."""

from importlib import import_module

from scapy.layers.inet import IP, TCP
from scapy.layers.inet6 import IPv6
from scapy.packet import Packet

from experiments.contenders import contender

_FLAGS = {"S": "SYN", "F": "FIN", "R": "RST", "A": "ACK"}


def dissect(protocol: str, data: bytes) -> Packet:
    if layers := contender(protocol).layers:
        import_module(layers)  # which binds them to the protocol's port
    return IP(data) if data[0] >> 4 == 4 else IPv6(data)


def describe(protocol: str, data: bytes) -> str:
    packet, layers = dissect(protocol, data), contender(protocol).layers
    content: str = import_module(layers).describe(packet) if layers else ""
    if TCP not in packet:
        return content or "UDP"
    segment = packet[TCP]
    options = dict(segment.options)
    words = [name for flag, name in _FLAGS.items() if flag in segment.flags]
    if segment.payload and words == ["ACK"]:
        words = []
    if "SAck" in options:
        words.append("SACK")
    if "TFO" in options:
        words.append("Fast Open cookie" + ("" if options["TFO"] else " request"))
    content = content or (f"data({len(segment.payload)})" if segment.payload else "")
    return ", ".join(filter(None, [" ".join(words), content]))
