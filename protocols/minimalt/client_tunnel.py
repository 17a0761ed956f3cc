"""The client's end of a tunnel: it rekeys, moves, solves puzzles and asks questions.

Until the server's `start` it heeds no acknowledgment, so it repeats its first packet, and each
repeat pays for the server's again. It then sends `ok`, which proves its address. With a connection
open and nothing heard it sends `echo`, after one retransmission timeout and then at doubling gaps.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from protocols.codec import BadPacket
from protocols.congestion import Policy
from protocols.ip import Datagrams, Endpoint
from protocols.minimalt import wire
from protocols.minimalt.puzzle import Puzzle
from protocols.minimalt.rekeying import Rekeying
from protocols.minimalt.tunnel import Tunnel
from protocols.minimalt.wire import (
    CHALLENGE,
    DATA,
    ECHO,
    FAREWELL,
    NEXT_TID,
    REFUSAL,
    Body,
    Function,
    Packet,
    Rpc,
)
from protocols.reading import KeyLog
from protocols.runtime import SECOND
from protocols.streams import StreamProtocol

IDLE_LIMIT = 300 * SECOND
LINGER = 5 * SECOND
"""How long a tunnel that will not be used again stays, to acknowledge what the server resends."""

Reply = Callable[[Rpc | Exception], None]


@dataclass(frozen=True)
class Destination:
    endpoint: Endpoint
    key: bytes
    """S′; or for T1, the long-term key."""
    first_packet: int = wire.FIRST_PACKET


class ClientTunnel(Tunnel):
    def __init__(
        self,
        udp: Datagrams,
        server: Destination,
        policy: Policy,
        erasure_interval: int,
        on_end: Callable[[], object],
        *,
        single_use: bool,
        keep_for: int,
        sack: bool,
        key_log: KeyLog,
    ) -> None:
        self._keys = Rekeying(
            udp.runtime, server.key, erasure_interval, self._rekey, self._rtt, key_log
        )
        super().__init__(udp, self._keys.session, policy, lambda *_: None, 0, on_end, sack=sack)
        self._udp = udp
        self._server = server
        self._single_use = single_use
        self._keep_for = keep_for
        self._socket = udp.bind(self)
        self._replies: deque[Reply] = deque()
        self._confirmed = False  # whether the server has used this key, and so knows the next TID
        self._rekey_due = self._awaits_puzzle = False
        self.went_idle = False
        """Whether that is why it ended."""
        self._solution = b""
        self._challenge = bytes(wire.CHALLENGE_SIZE)
        self._probe_timer = udp.runtime.timer(self._probe)
        self._probes = self._used_at = 0
        self._multiplexer.control.append(self._keys.next_tid)

    def create(
        self, service: bytes, application: StreamProtocol, credentials: tuple[bytes, ...]
    ) -> None:
        corked = self._corked
        self._corked = True
        self._multiplexer.create(service, application, credentials)
        self._corked = corked
        self._flush()

    def ask(self, question: Rpc, reply: Reply) -> None:
        """requestCert or giveCert. The server answers them in order."""
        if question.size > self._full_room:
            reply(ConnectionError("the service record does not fit a packet"))
        else:
            self._replies.append(reply)
            self._multiplexer.call(question)

    def move(self) -> None:
        """§5.6: a rekey, from a port that is new as well."""
        old = self._socket
        self._socket = self._udp.bind(self)
        old.close()
        self._restart()
        if not self._confirmed:
            self._initiate()
        self._rekey()
        self._keys.forget()  # what was sent under it went to the old address
        self._flush()

    def datagram_received(self, data: bytes, sender: Endpoint) -> None:
        packet = Packet.decode(data)
        session = self._keys.find(packet.tid)
        if packet.puzzle and not packet.public_key:
            self._on_puzzle(Puzzle.from_packet(packet))
            return
        body = session.open(packet)
        lead = body.lead
        if lead is Function.CLOSE and body.rpcs[0] == FAREWELL:
            self._end(ConnectionResetError("the server dropped the tunnel"))
            return
        if self._inbox.expected is None and lead is Function.START:
            self._inbox.expected = body.sequence
            # The server may be unable to send until our acknowledgment arrives. This makes it
            # part of a packet that is resent.
            self._multiplexer.control.append(Rpc(Function.OK))
        if not self._confirmed and session is self.session and self._inbox.expected is not None:
            self._confirmed = True
            self._keys.forget()
        if lead is CHALLENGE:
            (self._challenge,) = body.rpcs[0].arguments
            self._signal(Rpc(ECHO, (self._challenge,)))
        elif lead is not ECHO:
            self._receive(body)
        if self._rekey_due:
            self._rekey()
        if not (self._in_use or self._ended or self._unacknowledged or lead is CHALLENGE):
            kept_until = self._used_at + self._keep_for
            self._idle_timer.start(self.runtime.now + LINGER if self._single_use else kept_until)

    @property
    def _in_use(self) -> bool:
        return bool(len(self._multiplexer) or self._replies)

    @property
    def _unacknowledged(self) -> bool:
        return bool(self._flight.outstanding or self._again)

    def _rtt(self) -> int:
        return self._flight.rtt.srtt or self._flight.rtt.rto

    def _execute(self, rpc: Rpc) -> None:
        if self._replies and (rpc == REFUSAL or rpc.function in (Function.GIVE_CERT, Function.OK)):
            self._replies.popleft()(rpc)
        elif rpc.function is DATA:  # ahead of the rare ones, for speed
            self._multiplexer.execute(rpc)
        elif rpc.function is Function.REKEY_NOW:
            self._rekey_due = True
        elif rpc.function is Function.PUZZ:
            self._solve(Puzzle.from_rpc(rpc), self._answer_by_rpc)
        else:
            self._multiplexer.execute(rpc)

    def _rekey(self) -> None:
        self._rekey_due = not self._confirmed
        if self._confirmed and not self._ended:
            self._keys.advance()
            self.session = self._keys.session
            self._confirmed = False
            self._initiate()
            self._watch()

    def _initiate(self) -> None:
        """Send the rekey packet. A true first packet is in the sequence, and is resent there."""
        if self._inbox.expected is not None:
            self._signal(self._keys.next_tid)

    def _watch(self, probes: int = 0) -> None:
        self._probes = probes
        self._probe_timer.start(self.runtime.now + (self._flight.rtt.rto << probes))

    def _probe(self) -> None:
        """The server is silent. It may lack our rekey, or be sending to a port that a NAT took."""
        if not self._confirmed:
            self._initiate()
        elif not self._in_use:
            return
        elif not self._unacknowledged:
            self._signal(Rpc(ECHO, (self._challenge,)))
        self._watch(self._probes + 1)

    def _on_puzzle(self, puzzle: Puzzle) -> None:
        """Anyone on the path can forge one, so each first packet earns at most one search."""
        if not self._awaits_puzzle or self._inbox.expected is not None:
            raise BadPacket("minimalt: unexpected puzzle")
        self._awaits_puzzle = False
        if self.runtime.log:
            self.runtime.log("handshake", step="MinimaLT puzzle received")
        self._solve(puzzle, self._answer_in_header)

    def _solve(self, puzzle: Puzzle, answer: Callable[[Puzzle, bytes], None]) -> None:
        def done(r: bytes | None) -> None:
            if r is None:
                self.runtime.counters["minimalt: unsolvable puzzle"] += 1
            elif not self._ended:
                answer(puzzle, r)

        self.runtime.offload(lambda: puzzle.solve(self.runtime), done)

    def _answer_in_header(self, puzzle: Puzzle, r: bytes) -> None:
        if self._inbox.expected is None:
            self._solution = puzzle.solution(r)
            self._restart()
            self._flush()

    def _answer_by_rpc(self, puzzle: Puzzle, r: bytes) -> None:
        self._multiplexer.call(Rpc(Function.PUZZ_SOLN, (r, puzzle.nonce.to_bytes(wire.NONCE_SIZE))))

    def _postpone_idle(self) -> None:
        self._used_at = self.runtime.now
        self._idle_timer.start(self._used_at + IDLE_LIMIT)
        if self._confirmed:
            self._watch()

    def _on_idle(self) -> None:
        self.went_idle = True
        self._end(TimeoutError("the tunnel has been idle for too long"))

    def _room(self) -> int:
        control = self._multiplexer.control
        if not control or control[0].function is not NEXT_TID:
            return self._full_room
        # §5.7: the same RPCs must fit in a packet of this size that also solves a puzzle.
        return self._server.first_packet - wire.OVERHEAD - wire.KEY_SIZE - wire.PUZZLE_SIZE

    def _output(self, body: Body) -> None:
        if body.lead is NEXT_TID:
            # A solution is spent once it is sent. If it is lost, the next try draws a new puzzle.
            solution = self._solution
            self._solution = b""
            self._awaits_puzzle = not solution
            key = self._keys.public_key
            size = self._server.first_packet
            datagram = self.session.seal(body, key, size, solution)
        else:
            datagram = self.session.seal(body)
        self._socket.sendto(datagram, self._server.endpoint)

    def _end(self, error: Exception) -> None:
        self._socket.close()
        self._probe_timer.stop()
        self._keys.end()
        super()._end(error)
        while self._replies:
            self._replies.popleft()(error)
