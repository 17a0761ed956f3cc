"""The attacks. Each sets a bot up, and returns the attempt that the bot will repeat.

They use only a `Contender`'s real client and the packets that it sends, so they run on any
protocol, and on each port that its server listens on. Where a cheaper way to the same harm is
known for a protocol, they take that.
"""

from functools import partial

from experiments.attackers.attacker import Attack, Attempt
from experiments.attackers.bot import Bot, Port, socket_of
from experiments.attackers.costly import Sender, costly
from experiments.attackers.minimalt import squatting
from experiments.attackers.ports import aimed_at, client_for, is_layered, on_every_port
from experiments.attackers.slow import slow
from experiments.attackers.spoofing import readdress, spoofed_address
from experiments.contenders.minimalt import MinimaLT
from experiments.workloads import Process
from protocols.ip.wire import TCP, UDP, Datagram, Packet
from protocols.streams import StreamProtocol
from protocols.tcp.wire import ACK, PSH, Segment

_NOISE = 4  # bytes
_VARIANTS = 64
_LONG = 256  # bytes: more than a SYN-ACK, a Retry or a puzzle, and less than a handshake's answer


def spoofed(bot: Bot) -> Attempt:
    """A SYN is new if its address is, and neither McTiny nor QUIC's Retry can know a repeat.

    Those flights are made once. Any other is made afresh, with the new key that it needs.
    """
    flight = bot.ahead(bot.first_flight)
    forgets = bot.contender.stateless or getattr(bot.contender, "retry", False)

    def on(port: Port) -> Attempt:
        recorded = aimed_at(bot, port, flight)
        reusable = port[0] == TCP or forgets or recorded[0] not in flight

        def attempt() -> None:
            source = spoofed_address(bot.rng, bot.address)
            for packet in recorded if reusable else aimed_at(bot, port, bot.first_flight()):
                bot.ip.send_raw(readdress(packet, source))

        return attempt

    return on_every_port(bot, on)


def stalled(bot: Bot) -> Attempt:
    """The server has made its keys and sent them, and waits for the client to finish."""

    def screen(packet: bytes) -> bool:
        if len(packet) > _LONG:
            bot.muted.add(socket_of(packet, sent=False))
        return socket_of(packet, sent=False) not in bot.muted

    if not isinstance(bot.contender, MinimaLT):  # whose handshake is over by then
        bot.screen = screen
    return on_every_port(bot, partial(_connecting, bot))


def idle(bot: Bot) -> Attempt:
    return on_every_port(bot, partial(_connecting, bot))


def garbage(bot: Bot) -> Process[Attempt]:
    """An attacker off the path can aim only at its own connection. Short packets hurt most."""
    recorded = yield from bot.record_visit(close=False)

    def on(port: Port) -> Attempt:
        model = min(reversed(aimed_at(bot, port, recorded)), key=len)
        return bot.in_turn(
            [_with_noise(model, bot.rng.randbytes(_NOISE)) for _ in range(_VARIANTS)]
        )

    return on_every_port(bot, on)


def replay(bot: Bot) -> Process[Attempt]:
    recorded = yield from bot.record_visit(close=True)
    return on_every_port(bot, lambda port: bot.in_turn(aimed_at(bot, port, recorded)))


ATTACKS: dict[str, Attack] = {
    "spoofed": spoofed,
    "stalled": stalled,
    "idle": idle,
    "slow": slow,
    "costly": costly,
    "garbage": garbage,
    "replay": replay,
}


def choose_attack(name: str, read_gap: int) -> Attack:
    return partial(slow, gap=read_gap) if name == "slow" else ATTACKS[name]


def _connecting(bot: Bot, port: Port) -> Attempt:
    """Without encryption, the first byte of a request makes the application allocate."""
    real = bot.contender
    if isinstance(real, MinimaLT) and port == (UDP, real.port):
        return squatting(bot)
    if is_layered(bot, port) and not real.suite:
        beginning = bot.service.request[:1]
        return lambda: bot.next_host().tcp.connect((bot.server, port[1]), Sender(beginning))
    connect = client_for(bot, port)
    return lambda: bot.connect(StreamProtocol(), connect)


def _with_noise(model: bytes, noise: bytes) -> bytes:
    """The checksums are right, so it gets as far as the protocol's own checks."""
    packet = Packet.decode(model)
    if packet.protocol == TCP:
        segment = Segment.decode(packet.payload)
        segment.flags = ACK | PSH
        segment.payload = noise
        packet.payload = segment.encode()
    else:
        datagram = Datagram.decode(packet.payload)
        datagram.payload = datagram.payload[: -len(noise)] + noise
        packet.payload = datagram.encode()
    return packet.encode()
