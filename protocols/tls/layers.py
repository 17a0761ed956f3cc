"""A scapy layer for TLS records, bound to port 443. It reads each packet alone, without keys."""

from scapy.fields import ByteEnumField, FieldLenField, StrLenField, XShortField
from scapy.layers.inet import TCP
from scapy.packet import Packet, Raw, bind_layers

from protocols.tls.alerts import name_alert
from protocols.tls.wire import RETRY_RANDOM, Message

PORT = 443
_TYPES = {20: "ChangeCipherSpec", 21: "Alert", 22: "Handshake", 23: "encrypted"}
_MESSAGES = {kind.value: kind.name.title().replace("_", "") for kind in Message}


class TLSRecord(Packet):
    name = "TLS record"
    fields_desc = [
        ByteEnumField("type", 23, _TYPES),
        XShortField("version", 0x0303),
        FieldLenField("length", None, length_of="body"),
        StrLenField("body", b"", length_from=lambda record: record.length),
    ]

    @classmethod
    def dispatch_hook(cls, data: bytes = b"", *_: object, **__: object) -> type[Packet]:
        """A packet that begins inside a record stays raw."""
        begins = len(data) >= 5 and data[0] in _TYPES and data[1:3] in (b"\x03\x01", b"\x03\x03")
        return cls if begins or not data else Raw

    def mysummary(self) -> str:
        if self.type == 21 and self.length == len(self.body) == 2:  # so not under TLS 1.2's keys
            return name_alert(self.body[1]).capitalize()
        return f"{self._message() if self.type == 22 else _TYPES[self.type]}({self.length})"

    def _message(self) -> str:
        """Ours has a record to itself. Under TLS 1.2's keys the only one is Finished."""
        if len(self.body) < 4:
            return "Handshake"
        if self.body[6:38] == RETRY_RANDOM:
            return "HelloRetryRequest"
        in_clear = int.from_bytes(self.body[1:4]) == self.length - 4
        return _MESSAGES.get(self.body[0], "Handshake") if in_clear else "Finished"


bind_layers(TCP, TLSRecord, dport=PORT)
bind_layers(TCP, TLSRecord, sport=PORT)
bind_layers(TLSRecord, TLSRecord)


def name_records(first: Packet) -> str:
    """The records that begin in a packet, from its first layer of TLS on."""
    names = [layer.mysummary() for layer in first.iterpayloads() if isinstance(layer, TLSRecord)]
    return "TLS " + (", ".join(names) or "record, continued")


def describe(packet: Packet) -> str:
    return name_records(packet[TCP].payload) if packet[TCP].payload else ""
