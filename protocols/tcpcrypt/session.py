"""What the two ends share: which segments each phase lets in, and the life of the keys.

The only bytes that TCP takes without a MAC are one whole INIT message, before there are keys. So a
segment without a MAC never delivers data, ends the stream or acknowledges anything encrypted.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import Enum, auto
from typing import ClassVar

from protocols.codec import BadPacket
from protocols.streams import StreamProtocol
from protocols.tcp import Connection, Extension, State
from protocols.tcp.connection import LINGER
from protocols.tcp.terms import Terms
from protocols.tcp.wire import FIN, OPTION_SPACE, RST, SYN, Segment
from protocols.tcpcrypt import schedule
from protocols.tcpcrypt.protection import MAC_OPTION_SIZE, Protection
from protocols.tcpcrypt.schedule import Role
from protocols.tcpcrypt.stream import Stream
from protocols.tcpcrypt.wire import CRYPT, MAC, Suboption

SESSION_BYTES = 1024
"""The ledger's entry: each way, an expanded AES key and two SHA-1 states; and the handshake's."""
OFFERS = 4
"""How many of an end's SYNs carry the option. The rest go without, in case it gets them dropped."""
_INIT_ROOM = 292  # our INIT1, the longer message


class Phase(Enum):
    NEW = auto()
    """No SYN has come from the peer."""
    KEYING = auto()
    """The peer's INIT message is due."""
    ENCRYPTED = auto()
    PLAIN = auto()


class Session(Extension, ABC):
    """`on_fallback` is called if the connection becomes plain TCP."""

    role: ClassVar[Role]
    offer: ClassVar[Suboption]
    """What our SYN carries."""
    init_flag: ClassVar[Suboption]

    def __init__(self, on_fallback: Callable[[], None] = lambda: None) -> None:
        self._on_fallback = on_fallback
        self._phase = Phase.NEW
        self._offers = 0
        self._init = b""
        self._outgoing: Protection | None = None
        self._incoming: Protection | None = None

    @abstractmethod
    def _on_syn(self, syn: Segment) -> bool:
        """Whether tcpcrypt goes ahead."""

    @abstractmethod
    def _on_first_segment(self, segment: Segment) -> None:
        """It stands where the peer's INIT message belongs. `BadPacket` aborts the connection."""

    def attach(self, connection: Connection, application: StreamProtocol) -> StreamProtocol:
        self._runtime = connection.runtime
        self._stream = Stream(application, self._on_lost)
        return super().attach(connection, self._stream)

    def seal(self, segment: Segment, offset: int, acked: int) -> None:
        if self._outgoing and (offset > len(self._init) or not segment.payload):
            self._outgoing.seal(segment, offset, acked)
        elif self._phase is Phase.PLAIN:
            return
        elif segment.flags & SYN:
            self._offers += 1
            if self._offers <= OFFERS:
                segment.options += (self.offer.encode(),)
        else:
            # Only the INIT message leaves in the clear. TCP resends whatever it had put with it.
            segment.payload = self._init[offset - 1 :][: len(segment.payload)]
            segment.flags &= ~FIN
            if segment.payload:
                segment.options += (self.init_flag.encode(),)

    def open(self, segment: Segment, offset: int, acked: int) -> None:
        if self._incoming and (tag := segment.option(MAC)) is not None:
            self._incoming.open(segment, tag, offset, acked)
        elif self._phase in (Phase.NEW, Phase.PLAIN) or segment.flags & RST:
            return  # a peer that has lost its keys can still reset us
        elif self._phase is Phase.ENCRYPTED:
            if segment.flags & SYN or segment.option(CRYPT) is not None:
                self.connection.channel.challenge()  # the peer has missed our acknowledgment
                raise BadPacket("tcpcrypt: repeated handshake")
            raise BadPacket("tcpcrypt: no MAC")
        else:
            self._screen(segment, offset, acked)

    def observe(self, segment: Segment, offset: int) -> None:
        if self._phase is Phase.NEW:
            self._phase = Phase.KEYING
            if not (self._init_fits(segment) and self._on_syn(segment)):
                self._fall_back()
        elif offset == 1 and self._phase is not Phase.ENCRYPTED:
            try:
                self._on_first_segment(segment)
            except BadPacket as fault:
                self.connection.abort(ConnectionError(f"the key exchange failed ({fault})"))
                raise

    def _screen(self, segment: Segment, offset: int, acked: int) -> None:
        """While keying, nothing but the peer's first segment can be judged."""
        if segment.flags & SYN or (offset, acked) != (1, 1 + len(self._init)):
            raise BadPacket("tcpcrypt: no keys yet")

    def _init_fits(self, syn: Segment) -> bool:
        mss = min(self.connection.channel.terms.mss, Terms.of(syn).mss)
        return min(mss - OPTION_SPACE, syn.window) >= _INIT_ROOM

    def _fall_back(self) -> None:
        self._phase = Phase.PLAIN
        self._stream.settle(None)
        self._on_fallback()

    def _send_init(self, message: bytes) -> None:
        """From here there is no falling back, so the MAC gets its room."""
        self._runtime.memory.enter(self, SESSION_BYTES)
        self._init, self.option_space = message, MAC_OPTION_SIZE
        self.connection.sender.fit_options()
        self.connection.write(message)

    def _start_encrypting(self, secret: bytes, peer_init: Segment) -> None:
        if peer_init.flags & FIN:
            raise BadPacket("tcpcrypt: FIN without a MAC")
        runtime = self._runtime
        master = schedule.master_key(runtime, secret)
        keys = {
            role is self.role: Protection(runtime, *schedule.traffic_keys(runtime, master, role))
            for role in Role
        }
        self._phase, self._outgoing, self._incoming = Phase.ENCRYPTED, keys[True], keys[False]
        self._stream.settle(schedule.session_id(runtime, secret), len(peer_init.payload))

    def _on_lost(self) -> None:
        if self._incoming and self.connection.state is State.TIME_WAIT:
            # The peer may repeat its FIN, and takes no answer without a MAC.
            self._runtime.timer(self._erase).start(self._runtime.now + LINGER)
        else:
            self._erase()

    def _erase(self) -> None:
        for protection in filter(None, (self._outgoing, self._incoming)):
            protection.erase()
        self._outgoing = self._incoming = None
        self._runtime.memory.release(self)
