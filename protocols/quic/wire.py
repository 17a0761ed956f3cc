"""What can be read of a QUIC packet without its keys (RFC 9000 §17)."""

from aioquic.buffer import Buffer
from aioquic.quic.packet import QuicHeader, pull_quic_header

from protocols.codec import BadPacket
from protocols.quic.settings import ID_SIZE


def first_header(datagram: bytes) -> QuicHeader:
    try:
        return pull_quic_header(Buffer(data=datagram), ID_SIZE)
    except ValueError:
        raise BadPacket("quic: bad header") from None
