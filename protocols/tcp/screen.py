"""The checks on a segment that arrives after the peer's SYN: RFC 9293 §3.10.7.4, with RFC 5961's
defences against blind attackers and RFC 7323's against old duplicates.

A segment that fails raises `BadPacket`, after whatever reply it is due.

As in Linux, a segment that has lost its timestamps is accepted.
"""

from protocols.codec import BadPacket
from protocols.tcp.channel import Channel, refuse
from protocols.tcp.sender import Sender
from protocols.tcp.states import State
from protocols.tcp.wire import RST, SYN, Segment


def check_flags(channel: Channel, state: State, segment: Segment, offset: int) -> None:
    """For any segment but a plain ACK. Only a true reset, or the peer's SYN again, passes."""
    receiver = channel.receiver
    flags = segment.flags
    if flags & RST:
        if offset == receiver.rcv_nxt and state is not State.TIME_WAIT:  # RFC 1337
            return
        if receiver.rcv_nxt < offset < receiver.window_end:  # RFC 5961 §3.2
            channel.challenge()
        raise BadPacket("tcp: stray RST")
    if not flags & SYN:
        raise BadPacket("tcp: no ACK flag")
    if state is not State.SYN_RECEIVED or offset:
        channel.challenge()  # RFC 5961 §4.2
        raise BadPacket("tcp: SYN on an open connection")


def check_sequence(channel: Channel, segment: Segment, offset: int) -> None:
    receiver = channel.receiver
    stamps = segment.timestamps
    stale = (
        stamps and channel.negotiated.timestamps and (stamps[0] - channel.ts_recent) & 0x8000_0000
    )
    if stale or offset < receiver.rcv_nxt:
        end = offset + segment.length
        if offset < end <= receiver.rcv_nxt and not segment.flags & SYN:
            receiver.on_duplicate(offset, end)
            channel.send_ack()
            raise BadPacket("tcp: duplicate")
        if stale:  # RFC 7323 §5.3
            if segment.length:  # a bare ACK that was overtaken needs no answer
                channel.challenge()
            raise BadPacket("tcp: old timestamp")
        if end < receiver.last_ack_sent:
            channel.challenge()
            raise BadPacket("tcp: below the window")
    elif offset > receiver.window_end and offset > receiver.rcv_nxt:
        channel.challenge()
        raise BadPacket("tcp: beyond the window")


def check_ack(channel: Channel, state: State, sender: Sender, segment: Segment, acked: int) -> None:
    if state is State.SYN_RECEIVED and not 1 <= acked <= channel.snd_nxt:
        refuse(channel.ip, channel.remote, segment)
        raise BadPacket("tcp: unacceptable ACK")
    if not sender.snd_una - sender.max_window <= acked <= channel.snd_nxt:  # RFC 5961 §5.2
        channel.challenge()
        raise BadPacket("tcp: unacceptable ACK")
