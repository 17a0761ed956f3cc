"""Seeded trials that mix everything a path can do to a protocol."""

from contextlib import suppress
from dataclasses import dataclass
from random import Random

from experiments.config import Conditions, InputError, Options
from experiments.config.keys import STATES
from experiments.config.suites import DEFAULT_SUITE
from experiments.contenders import contender
from experiments.workloads import Request
from netmodels.delay import Corruption, Duplication, Jitter, Reordering
from netmodels.element import Element
from netmodels.loss import GilbertElliott, Outage, RandomLoss, ScriptedLoss
from netmodels.middleboxes import MIDDLEBOXES, forgeries
from netmodels.middleboxes.attacker import OnPathAttacker
from protocols.congestion import CONTROLLERS
from protocols.crypto.kem import KEMS
from protocols.crypto.signatures import SIGNATURES
from protocols.crypto.web_pki import CHAINS
from protocols.runtime import MS, SECOND
from protocols.tls import SUITES

_TIMEOUT = 1200 * SECOND  # so that most protocols give up by themselves first
_SWITCHES = ("on", "off")
_WORDS: tuple[str, ...] = (
    *_SWITCHES,
    "0",
    "1",
    "3",
    "20",
    "1ms",
    "300ms",
    "1300B",
    "10kB",
    "1%",
    "none",
    "x25519",
)
_WORDS += ("quic-go", "quinn")

_BOXES = {name: box for name, (box, _) in MIDDLEBOXES.items()} | {
    # Without its hardest puzzle, each of which takes a million real hashes.
    "attacker-reset": OnPathAttacker(reset_after=1, forgeries=(forgeries.quic_close,))
}


@dataclass(frozen=True)
class HostileTrial:
    conditions: Conditions = Conditions()
    workload: Request = Request()
    passable: bool = False
    """Whether the path is mild enough that a failure is the protocol's fault."""
    forges: bool = False
    """Whether the path alters packets and mends their checksums, which only a MAC can notice."""


def draw(protocol: str, random: Random) -> HostileTrial:
    """Half are passable. The rest have heavy loss, long outages or middleboxes.

    A passable path has a few percent of loss, an outage of up to 1 s, and no middlebox.
    """
    passable = random.random() < 0.5
    ipv6 = random.random() < 0.3
    rtt = random.choice((1, 10, 40, 100, 300)) * MS
    count = 0 if passable else random.choice((0, 1, 1, 2, 3))
    boxes = [_BOXES[name] for name in random.sample(list(_BOXES), count)]
    conditions = Conditions.of(
        rtt=rtt,
        rate=10 ** random.randint(6, 9),
        queue=random.choice((8, 50, 1000)),
        mtu=random.choice((1280, 1500, 1500, 9000, random.randint(1280 if ipv6 else 576, 1500))),
        ipv6=ipv6,
        middleboxes=tuple(boxes),
        faults_up=_faults(random, rtt, passable),
        faults_down=_faults(random, rtt, passable),
        cpu=random.choice(("free", "default")),
    )
    workload = Request(
        request=_size(random, random.choice((1000, 1000, 40_000))),
        response=_size(random, random.choice((14_000, 14_000, 14_000, 400_000))),
        state=random.choice(STATES),
        timeout=_TIMEOUT,
    )
    conditions = conditions.at(options=_options(protocol, random, passable))
    forges = any(getattr(box, "alter", 0) for box in boxes)
    return HostileTrial(conditions, workload, passable, forges)


def _faults(random: Random, rtt: int, mild: bool) -> tuple[Element, ...]:
    loss = 0.02 if mild else 0.3
    start = random.randint(0, 6 * rtt)
    outage = random.randint(0, SECOND * (1 if mild else random.choice((5, 100, 10_000))))
    faults: tuple[Element, ...] = (
        ScriptedLoss(frozenset(random.sample(range(1, 12), 1 if mild else 4))),
        RandomLoss(random.uniform(0, loss)),
        GilbertElliott(random.uniform(0, loss / 4), 0.9 if mild else 0.3),
        Outage(start, start + outage),
        Corruption(random.uniform(0, loss / 2)),
        Duplication(random.uniform(0, 0.3)),
        Reordering(random.uniform(0, 0.2), random.randint(0, 2 * rtt if mild else 100 * SECOND)),
        Jitter(random.randint(0, rtt // 2), keep_order=random.random() < 0.5),
    )
    return tuple(fault for fault in faults if random.random() < 0.35)


def _size(random: Random, most: int) -> int:
    """As often a few bytes as a fair share of `most`."""
    return random.choice((round(most ** random.random()), random.randint(1, most)))


def _suite(random: Random) -> str:
    pair = f"{random.choice(list(KEMS))}+{random.choice(list(SIGNATURES))}"
    return random.choice((DEFAULT_SUITE, DEFAULT_SUITE, random.choice(list(SUITES)), pair))


def _options(protocol: str, random: Random, mild: bool) -> Options:
    """A knob takes some word that its reader accepts. A mild trial only flips switches."""
    adapter = contender(protocol)
    own = {}
    for name, read in adapter.knobs.items():
        if random.random() < (0.6 if mild else 0.3):
            for word in random.sample(_SWITCHES, 1) if mild else random.sample(_WORDS, len(_WORDS)):
                with suppress(InputError):
                    own[name] = read(name, word)
    options = Options(
        cc=random.choice((None, *CONTROLLERS)),
        initial_window=random.choice((None, None, 1, 4, 40)),
        suite=_suite(random),
        issuers=random.choice((0, 1, 1, 2)),
        own={name: value for name, value in own.items() if value is not None},  # None lifts a limit
    )
    chain = random.choice(("minimal", "minimal", *CHAINS))
    return options if chain == "minimal" else options.at(chain=chain, issuers=None)
