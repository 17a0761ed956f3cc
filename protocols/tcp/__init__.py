"""TCP (RFC 9293), behaving as Linux does wherever the RFCs leave a choice.

It has three seams, all in `Settings`: an `Extension`, the send and receive queues, and the
congestion controller. Inside, a position in either stream is an *offset* from that direction's
initial sequence number: the SYN is 0, the first byte is 1, and nothing wraps.
"""

from protocols.tcp.connection import Connection
from protocols.tcp.extension import Extension
from protocols.tcp.listener import Limits, Listener
from protocols.tcp.receiver import ReceiveQueue
from protocols.tcp.settings import Settings
from protocols.tcp.stack import Tcp
from protocols.tcp.states import State

__all__ = [
    "Connection",
    "Extension",
    "Limits",
    "Listener",
    "ReceiveQueue",
    "Settings",
    "State",
    "Tcp",
]
