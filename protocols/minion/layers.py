"""Scapy layers for uCOBS, bound to port 9254. They read each packet alone.

uTLS needs none: its packets are TLS's.
"""

import re

from scapy.fields import StrLenField, StrNullField, XByteField
from scapy.layers.inet import TCP
from scapy.packet import Packet, bind_layers

from protocols.codec import BadPacket
from protocols.minion import cobs

PORT = 9254
_RECORD = re.compile(rb"\x00[^\x00]+\x00")


def _before_a_record(part: Packet) -> int:
    record = _RECORD.search(part.original)
    return record.start() if record else len(part.original)


class UcobsPart(Packet):
    """Bytes of a record that begins or ends in another packet."""

    name = "uCOBS part"
    fields_desc = [StrLenField("encoded", b"", length_from=_before_a_record)]

    def mysummary(self) -> str:
        return f"part({len(self.encoded)})"


class UcobsRecord(Packet):
    name = "uCOBS record"
    fields_desc = [XByteField("marker", 0), StrNullField("encoded", b"")]

    @classmethod
    def dispatch_hook(cls, data: bytes = b"", *_: object, **__: object) -> type[Packet]:
        return cls if _RECORD.match(data) or not data else UcobsPart

    def mysummary(self) -> str:
        try:
            return f"datagram({len(cobs.decode(self.encoded))})"
        except BadPacket:
            return f"malformed({len(self.encoded)})"


bind_layers(TCP, UcobsRecord, dport=PORT)
bind_layers(TCP, UcobsRecord, sport=PORT)
bind_layers(UcobsRecord, UcobsRecord)
bind_layers(UcobsPart, UcobsRecord)


def describe(packet: Packet) -> str:
    if not (first := packet[TCP].payload):
        return ""
    return "uCOBS " + ", ".join(layer.mysummary() for layer in first.iterpayloads())
