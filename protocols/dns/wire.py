"""dnspython's messages, with its errors turned into ours."""

from ipaddress import ip_address

import dns.exception
import dns.message
import dns.rdata
from dns.rdataclass import IN
from dns.rdatatype import RdataType

from protocols.codec import BadPacket
from protocols.ip import Address

PORT = 53
MAX_MESSAGE = 1232
"""What EDNS offers: it fits IPv6's least MTU. There is no retry over TCP."""


def decode(data: bytes) -> dns.message.Message:
    try:
        message = dns.message.from_wire(data)
    except dns.exception.DNSException:
        raise BadPacket("dns: malformed") from None
    if len(message.question) != 1:
        raise BadPacket("dns: not one question")
    return message


def address_type(address: Address) -> RdataType:
    return RdataType.A if len(address) == 4 else RdataType.AAAA


def address_record(address: Address) -> dns.rdata.Rdata:
    return dns.rdata.from_text(IN, address_type(address), str(ip_address(address)))
