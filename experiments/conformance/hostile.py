"""Seeded trials that mix everything a path can do to a protocol."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from random import Random
from typing import Any

from experiments.config import Conditions, InputError, Options
from experiments.config.events import Event
from experiments.config.keys import STATES
from experiments.config.path import Path
from experiments.config.server import Server
from experiments.config.suites import DEFAULT_SUITE
from experiments.contenders import contender
from experiments.workloads import Bulk, Features, Messages, Page, Request, Voice, Workload, pages
from experiments.workloads.browser import LANES
from experiments.workloads.web import PageFile
from netmodels.delay import Corruption, Duplication, Jitter, Reordering
from netmodels.element import Element
from netmodels.loss import GilbertElliott, Outage, RandomLoss, ScriptedLoss
from netmodels.middleboxes import MIDDLEBOXES, forgeries
from netmodels.middleboxes.attacker import OnPathAttacker
from netmodels.trace import MahimahiTrace, ThroughputLog, Trace
from protocols.congestion import CONTROLLERS
from protocols.crypto.kem import KEMS
from protocols.crypto.signatures import ISSUING, SIGNATURES
from protocols.crypto.web_pki import CHAINS
from protocols.defences import LEVELS
from protocols.quic import STACKS
from protocols.runtime import MS, SECOND
from protocols.tcp.kernels import KERNELS
from protocols.tls import SUITES

_TIMEOUT = 1200 * SECOND  # so that most protocols give up by themselves first
_RTTS = tuple(rtt * MS for rtt in (1, 10, 40, 100, 300))
_SLOW = ("rsa3072", "rsa4096", "slhdsa128s")
"""A chain of these takes seconds to issue, so they are rare, and self-signed."""
_CHOICES = ("on", "off", *STACKS, *KEMS, *(name for name in ISSUING if name not in _SLOW))
_AMOUNTS = ("0", "1", "3", "20", "1ms", "300ms", "90s", "1300B", "10kB", "1%", "none")

_BOXES = {name: box for name, (box, _) in MIDDLEBOXES.items()} | {
    # Without its hardest puzzle, each of which takes a million real hashes.
    "attacker-reset": OnPathAttacker(reset_after=1, forgeries=(forgeries.quic_close,))
}


@dataclass(frozen=True)
class HostileTrial:
    conditions: Conditions = Conditions()
    workload: Workload[Any, Any] = Request()
    passable: bool = False
    """Whether the path is mild enough that a failure is the protocol's fault."""
    forges: bool = False
    """Whether the path alters packets and mends their checksums, which only a MAC can notice."""


def draw(protocol: str, random: Random) -> HostileTrial:
    """Half are passable. The rest have heavy loss, long outages, middleboxes or tight limits.

    A passable path has a few percent of loss, outages of up to 1 s, and no middlebox.
    """
    passable = random.random() < 0.5
    ipv6 = random.random() < 0.3
    rtt = random.choice(_RTTS)
    rate = 10 ** random.randint(6, 9)
    count = 0 if passable else random.choice((0, 1, 1, 2, 3))
    boxes = [_BOXES[name] for name in random.sample(list(_BOXES), count)]
    conditions = Conditions.of(
        rtt=rtt,
        rate=rate,
        link_trace=_trace(random) if random.random() < 0.1 else None,
        queue=random.choice((8, 50, 1000)),
        aqm=random.choice((None, None, "codel", "fq-codel")),
        mtu=random.choice((1280, 1500, 1500, 9000, random.randint(1280 if ipv6 else 576, 1500))),
        ipv6=ipv6,
        middleboxes=tuple(boxes),
        faults_up=_faults(random, rtt, passable),
        faults_down=_faults(random, rtt, passable),
        cpu=random.choice(("free", "default")),
    )
    conditions = conditions.at(
        options=_options(protocol, random, passable),
        server=_server(random, passable),
        events=_events(random, conditions.path, passable),
    )
    duration = None if passable or boxes or rate > 10**6 else random.randint(1, SECOND)
    workload = _workload(random, contender(protocol).offers, duration)
    workload = workload.at(state=random.choice(STATES), timeout=_TIMEOUT)
    forges = any(getattr(box, "alter", 0) for box in boxes)
    return HostileTrial(conditions, workload, passable, forges)


def _workload(random: Random, offered: Features, duration: int | None) -> Workload[Any, Any]:
    """A small one, of a kind that the protocol can carry. A transfer may end after `duration`."""
    direction = random.choice(("down", "up"))
    size = _size(random, random.choice((14_000, 14_000, 14_000, 14_000, 300_000)))
    count = random.choice((1, 1, 1, 3)) if offered.stream else 1
    request = Request(
        request=_size(random, random.choice((1000, 1000, 40_000))),
        response=-(-size // count),
        count=count,
        gap=random.choice((0, 100 * MS, 5 * SECOND)),
    )
    extent: dict[str, Any] = {"size": size}
    if duration and offered.stream and random.random() < 0.5:
        extent = {"duration": duration}
    bulk = Bulk(**extent, direction=direction)
    messages = Messages(
        size=4 + _size(random, random.choice((200, 1000, 5000))),
        count=_size(random, 30),
        interval=random.choice((0, MS, 20 * MS, 300 * MS)),
        direction=direction,
        streams=random.choice((None, None, 1, 5)),
        delivery=random.choice((None, None, "ordered")) if offered.stream else None,
        urgent_every=random.choice((None, 3)),
    )
    voice = Voice(duration=random.randint(1, 600) * MS, direction=direction)
    objects = random.randint(1, 10)
    hosts = min(random.choice((1, 1, 2, 3)), objects)
    page = Page(
        file=PageFile("drawn", (pages.layered(random, objects, hosts, size),)),
        http=random.choice(("2", *LANES)),
    )
    kinds: list[Workload[Any, Any]] = [request, request, bulk] if offered.reliable else []
    kinds += [messages, voice] if offered.stream or offered.unordered else []
    kinds += [page] if offered.stream else []
    return random.choice(kinds or [request])


def _events(random: Random, path: Path, mild: bool) -> tuple[Event, ...]:
    """Outages, new addresses and new paths, alone or together as in a handover."""
    count = random.choice((0, 0, 1) if mild else (0, 0, 1, 3))
    events = []
    for at in sorted(random.randint(0, 6 * (path.rtt or 0)) for _ in range(count)):
        changed = path.at(rtt=random.choice(_RTTS), queue=random.choice((8, 1000)))
        outage = random.randint(0, SECOND * (1 if mild else random.choice((1, 100))))
        moves = random.random() < 0.7
        events.append(Event(at, random.choice((None, changed)), random.choice((0, outage)), moves))
    return tuple(events)


def _server(random: Random, mild: bool) -> Server:
    server = Server(defences=random.choice(("operator", *LEVELS)), cores=random.choice((None, 1)))
    if mild or server.defences != "operator":
        return server
    limits = {
        "handshake_timeout": random.choice((50 * MS, SECOND)),
        "idle_timeout": random.choice((50 * MS, SECOND)),
        "per_address": random.choice((1, 2)),
        "memory": _size(random, 200_000),
        "receive_queue": random.choice((1, 4)),
    }
    return server.at(**{name: limit for name, limit in limits.items() if random.random() < 0.1})


def _trace(random: Random) -> Trace:
    """Of about 2 Mbit/s, with gaps."""
    times = tuple(accumulate(random.choice((1, 1, 1, 20)) * MS for _ in range(20)))
    rates = (4 * 10**6, *(random.choice((0, 4 * 10**6)) for _ in times[1:]))
    return random.choice((MahimahiTrace(times), ThroughputLog((0, *times), rates)))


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
    [signature] = random.choices(list(SIGNATURES), [1 if s in _SLOW else 8 for s in SIGNATURES])
    pair = f"{random.choice(list(KEMS))}+{signature}"
    return random.choice((DEFAULT_SUITE, DEFAULT_SUITE, random.choice(list(SUITES)), pair))


def _options(protocol: str, random: Random, mild: bool) -> Options:
    """A knob takes some word that its reader accepts. A mild trial changes no amount."""
    words = _CHOICES if mild else _CHOICES + _AMOUNTS
    own = {}
    for name, read in contender(protocol).knobs.items():
        for word in random.sample(words, len(words)) if random.random() < 0.3 else ():
            with suppress(InputError):
                own[name] = read(name, word)
                break
    chain = random.choice(("minimal", "minimal", *CHAINS))
    issuers = random.choice((0, 1, 1, 2)) if chain == "minimal" else None
    if (suite := _suite(random)).endswith(_SLOW):
        own["issuers"] = 0
    if own.get("issuers", issuers) == 0:  # a self-signed certificate has none
        own.pop("authorities", None)
    return Options(
        cc=random.choice((None, *CONTROLLERS)),
        initial_window=random.choice((None, None, 1, 4, 40)),
        kernel=random.choice(("today", *KERNELS)),
        suite=suite,
        chain=CHAINS[chain],
        issuers=issuers,
        own={name: value for name, value in own.items() if value is not None},  # None lifts a limit
    )
