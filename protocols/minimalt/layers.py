"""Scapy layers for MinimaLT, bound to port 4434. They show what an eavesdropper can read."""

from scapy.fields import BitField, ConditionalField, LongField, XBitField, XStrFixedLenField
from scapy.layers.inet import UDP
from scapy.packet import Packet, bind_layers

PORT = 4434
_RELIABILITY = 8  # the sequence and acknowledgment numbers, which every box holds


class MinimaLT(Packet):
    name = "MinimaLT"
    fields_desc = [
        BitField("has_key", 0, 1),
        BitField("has_puzzle", 0, 1),
        XBitField("tid", 0, 62),
        LongField("nonce", 0),
        ConditionalField(XStrFixedLenField("public_key", b"", 32), lambda packet: packet.has_key),
        XStrFixedLenField("checksum", b"", 16),
    ]

    def mysummary(self) -> str:
        size = len(self.payload) - _RELIABILITY
        if self.has_key:
            return f"MinimaLT first packet: public key, RPCs and padding({size})"
        return f"MinimaLT RPCs({size})" if size else "MinimaLT acknowledgment"


for _end in ("sport", "dport"):
    bind_layers(UDP, MinimaLT, **{_end: PORT})


def describe(packet: Packet) -> str:
    return str(packet[MinimaLT].mysummary()) if MinimaLT in packet else ""
