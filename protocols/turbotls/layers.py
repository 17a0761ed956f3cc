"""Scapy layers for TurboTLS, bound to port 4433."""

from scapy.fields import IntField, XByteField, XStrFixedLenField
from scapy.layers.inet import TCP, UDP
from scapy.packet import Packet, bind_layers

from protocols.tls.layers import TLSRecord, name_records

PORT = 4433


class TurboFragment(Packet):
    name = "TurboTLS fragment"
    fields_desc = [
        XStrFixedLenField("connection_id", b"", 12),
        IntField("total", 0),
        IntField("offset", 0),
    ]

    def mysummary(self) -> str:
        if self.offset >= self.total:
            return "TurboTLS pad request"
        end = min(self.offset + len(self.payload), self.total)
        text = f"TurboTLS bytes {self.offset}-{end} of {self.total}"
        return text if self.offset else f"{text}: {name_records(self.payload)}"


class TurboJoin(Packet):
    name = "TurboTLS join"
    fields_desc = [XByteField("marker", 0xF7), XStrFixedLenField("connection_id", b"", 12)]

    @classmethod
    def dispatch_hook(cls, data: bytes = b"", *_: object, **__: object) -> type[Packet]:
        """The marker alone could be ciphertext, so a record must follow the id."""
        joins = data[:1] in (b"\xf7", b"\xf9") and data[14:16] == b"\x03\x03"
        return cls if joins or not data else TLSRecord.dispatch_hook(data)

    def mysummary(self) -> str:
        kind = "join" if self.marker == 0xF7 else "fallback"
        return f"TurboTLS {kind}: {name_records(self.payload)}"


for _end in ("sport", "dport"):
    bind_layers(UDP, TurboFragment, **{_end: PORT})
    bind_layers(TCP, TurboJoin, **{_end: PORT})
bind_layers(TurboFragment, TLSRecord, offset=0)
bind_layers(TurboJoin, TLSRecord)


def describe(packet: Packet) -> str:
    payload = packet.payload.payload
    if isinstance(payload, TurboFragment | TurboJoin):
        return payload.mysummary()
    if bytes(payload) == b"\xf8":
        return "TurboTLS refusal"
    return name_records(payload) if payload else ""
