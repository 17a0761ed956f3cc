"""Altering what a protocol receives: on the wire, and behind its MACs."""

import sys
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from unittest.mock import patch

from experiments.conformance.check import ConformanceCheck
from experiments.conformance.hostile import HostileTrial, draw
from protocols.codec import BadPacket
from protocols.ip.wire import TCP, UDP_HEADER, Datagram, Packet
from protocols.minimalt import wire as minimalt
from protocols.runtime import MS
from protocols.tcp.wire import HEADER, MASK, OPTION_SPACE, Segment
from sim import Seeds
from tests.conformance import ciphers


def mutate(random, data):
    """Mostly near either end, where the headers and trailers are."""
    if not data:
        return random.randbytes(random.randint(1, 8))
    near = min(int(random.expovariate(1 / 12)), len(data) - 1)
    at = random.choice((near, near, len(data) - 1 - near, random.randrange(len(data))))
    size = random.choice((1, 1, 1, 2, 4, 8, 32))
    head, field, tail = data[:at], data[at : at + size], data[at + size :]
    size, number = len(field), int.from_bytes(field)
    changed = random.choice((
        number ^ 1 << random.randrange(8 * size), number + 1, number - 1, 0, -1,
        random.randrange(24), random.getrandbits(8 * size),
    )) % 256**size  # fmt: skip
    return random.choice(
        [head + changed.to_bytes(size) + tail] * 8
        + [head, head + tail, head + 2 * field + tail, data + field, head + data]
    )


def mutate_segment(random, segment):
    """One field, by an amount that leaves it plausible."""
    step = random.choice((-1, 1)) * round(2 ** random.uniform(0, random.choice((3, 12, 31))))
    options = list(segment.options)
    if options:
        kind, body = options.pop(random.randrange(len(options)))
        options += random.choice(([], [(kind, mutate(random, body))], [(kind, body)] * 2))
    changes = [
        {"seq": (segment.seq + step) & MASK},
        {"ack": (segment.ack + step) & MASK},
        {"flags": segment.flags ^ 1 << random.randrange(6)},
        {"window": random.choice((0, 1, random.getrandbits(16)))},
        {"timestamps": random.choice((None, (random.getrandbits(32), random.getrandbits(32))))},
        *[{"options": tuple(options)}] * len(segment.options),
        *[{"payload": mutate(random, segment.payload)}] * (4 if segment.payload else 1),
    ]
    changed = replace(segment, **random.choice(changes))
    return changed if changed.options_size <= OPTION_SPACE else segment


def mutate_packet(random, data):
    """With its lengths and checksums mended."""
    packet = Packet.decode(data)
    if packet.protocol != TCP:
        datagram = Datagram.decode(packet.payload)
        payload = mutate(random, datagram.payload)[: 0xFF00 - UDP_HEADER]
        packet.payload = replace(datagram, payload=payload).encode()
    elif random.random() < 0.2:
        packet.payload = mutate(random, packet.payload).ljust(HEADER, b"\0")
    else:
        packet.payload = mutate_segment(random, Segment.decode(packet.payload)).encode()
    return packet.encode()


class Chooser:
    """Picks a few messages of each length, so that a long phase leaves some for the next."""

    def __init__(self, random, probability):
        self._random, self._probability, self.picked = random, probability, Counter()

    def __call__(self, length):
        spent = self.picked[length] >= 6 or self.picked.total() >= 60
        if spent or self._random.random() >= self._probability:
            return False
        self.picked[length] += 1
        return True


@dataclass(frozen=True)
class Mutation:
    """A path element. It sends an altered copy of a packet, ahead of the packet or in its place."""

    probability: float

    def attach(self, site, out):
        random, chosen = site.random, Chooser(site.random, self.probability)

        def put(packet):
            now, spared = site.clock.now, True
            if chosen(len(packet)):
                with suppress(BadPacket):  # another element may have damaged it
                    altered, delay = mutate_packet(random, packet), random.choice((0, 0, 20 * MS))
                    site.clock.call_at(now + delay, out, altered)
                    site.counters["mutated"] += 1
                    spared = random.random() < 0.7
            if spared:
                site.clock.call_at(now, out, packet)

        return put


def _mild_trial(protocol, random):
    """With any trial's options, so that cookies, puzzles and retries are reached."""
    options = (trial := draw(protocol, random)).conditions.options
    while not trial.passable:
        trial = draw(protocol, random)
    return HostileTrial(trial.conditions.at(options=options), trial.workload)


def on_the_wire(protocol, seeds):
    """A check in which both ends get altered copies of each other's packets."""
    random = seeds.stream("fuzz")
    trial = _mild_trial(protocol, random)
    path, more = trial.conditions.path, (Mutation(random.choice((0.03, 0.1, 0.4))),)
    faults = {"faults_up": path.faults_up + more, "faults_down": path.faults_down + more}
    trial = replace(trial, conditions=trial.conditions.at(**faults), forges=True)
    return ConformanceCheck(protocol, trial, seeds)


@contextmanager
def lying_peers(random, probability):
    """As if each peer altered some plaintexts before it sealed them. Yields a count of them.

    They are altered as they are opened, which comes to the same and lets their length change.
    """
    chosen, earlier = Chooser(random, probability), []

    def alter(plaintext):
        reader = sys._getframe(3).f_globals["__name__"]  # above the tap and protocols.crypto
        if reader.endswith((".cookies", ".puzzle")):  # a server seals these to itself
            return plaintext
        earlier.append(plaintext)
        if not chosen(len(plaintext)):
            return plaintext
        lie = random.choice([mutate(random, plaintext)] * 4 + [random.choice(earlier)])
        # McTiny has checked the length already, on the ciphertext.
        return (lie + plaintext)[: len(plaintext)] if ".mctiny." in reader else lie

    def add_rpc(plaintext, real=minimalt.Body.decode):
        """Most of MinimaLT's RPCs are too rare in an exchange to be met by altering one."""
        body = real(plaintext)
        if not chosen(len(plaintext)):
            return body
        at = random.randint(0, len(body.rpcs))
        return replace(body, rpcs=(*body.rpcs[:at], _any_rpc(random), *body.rpcs[at:]))

    def vouch(tag, right):
        """tcpcrypt's MAC covers the header too, so a segment altered on the wire is given one."""
        chosen.picked[0] += tag != right
        return True

    with (
        ciphers.tapped(on_open=alter),
        patch("protocols.tcpcrypt.protection.compare_digest", vouch),
        patch.object(minimalt.Body, "decode", add_rpc),
    ):
        yield chosen.picked


def _any_rpc(random):
    function = random.choice(list(minimalt.Function))
    sizes = [size or random.randrange(40) for size in minimalt._ARGUMENTS[function]]
    arguments = (
        random.choice((random.randbytes(size), random.randrange(3).to_bytes(max(size, 1))))
        for size in sizes
    )
    return minimalt.Rpc(function, tuple(arguments), int(function is minimalt.Function.DATA))


def behind_the_mac(protocol, seeds=Seeds()):
    """The problems of an exchange with lying peers, whose bytes are of course wrong."""
    random = seeds.stream("lies")
    check = on_the_wire(protocol, seeds)
    if random.random() < 0.5:
        check = ConformanceCheck(protocol, _mild_trial(protocol, random), seeds)
    with lying_peers(random, random.choice((0.05, 0.2, 0.4))) as altered:
        problems = check.problems()
    return [problem for problem in problems if not _is_misdelivery(problem)], altered.total()


def _is_misdelivery(problem):
    return " was given " in problem or problem.startswith("the workload says")
