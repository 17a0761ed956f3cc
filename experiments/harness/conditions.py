"""The options of `compare` and `trace`, as users write them, and the scenario that they mean."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from numbers import Real
from pathlib import Path as FilePath
from typing import Any

from experiments.contenders import Options, chosen_suite, contender
from experiments.harness import plugins
from experiments.harness.errors import InputError, choose, within
from experiments.harness.exchange import STATES, Scenario
from experiments.harness.units import (
    DURATION,
    RATE,
    SHARE,
    SIZE,
    show_duration,
    show_rate,
    show_size,
)
from netmodels.delay import Jitter
from netmodels.link import Link
from netmodels.loss import AnyOf, Loss, RandomLoss, ScriptedLoss
from netmodels.middleboxes import MIDDLEBOXES
from netmodels.path import Middlebox, Path
from netmodels.presets import PATHS
from netmodels.queues import DropTail
from netmodels.trace import Trace
from protocols.congestion import CONTROLLERS
from protocols.tls import SUITES
from sim import Profile

_DROP = re.compile(r"(up|down)(-data)?:([1-9]\d{0,8}(?:,[1-9]\d{0,8})*)", re.ASCII)


def _option(default: Any, metavar: str | None, text: str) -> Any:
    return field(default=default, metadata={"metavar": metavar, "help": text})


@dataclass(frozen=True)
class Conditions:
    """Each field is also a flag of the command. The path's fields change the preset's values."""

    path: str | None = _option(None, "NAME", "A preset path; see `firstflight list`.")
    rtt: str | None = _option(None, "TIME", "Round-trip time.  [default: 100ms]")
    rate: str | None = _option(None, "RATE", "Of IP bytes, each way.  [default: 100Mbit]")
    queue: int | None = _option(None, "N", "Waiting packets, each way.  [default: 1000]")
    mtu: int = _option(1500, "N", "The largest IP packet, in bytes.")
    ipv6: bool = _option(False, None, "Use IPv6.")
    loss: str = _option("0%", "SHARE", "Independent loss, each way, of every packet.")
    jitter: str = _option("0ms", "TIME", "The most extra delay, each way. Packets stay in order.")
    drop: Sequence[str] = _option((), "WHICH", "up:1, down:3,4 or down-data:5. Repeatable.")
    link_trace: str | None = _option(None, "FILE", "A Mahimahi trace for the downlink.")
    middlebox: Sequence[str] = _option((), "NAME", "Repeatable; the first is nearest the client.")
    request: str = _option("100B", "SIZE", "kB is 1,000 bytes and KiB 1,024.")
    response: str = _option("14kB", "SIZE", "The size of the response.")
    state: str = _option("known", "STATE", "cold (with a look-up), known or resumed.")
    cc: str | None = _option(None, "NAME", "reno, cubic or bbr.  [default: cubic; McTiny: bbr]")
    initial_window: int | None = _option(None, "N", "In packets.  [default: 10; McTiny: 20]")
    suite: str = _option("p256", "NAME", "For those built on TLS: p256, x25519, hybrid or pq.")
    option: Sequence[str] = _option((), "KEY=VALUE", "A protocol's own option. Repeatable.")
    cpu: str = _option("default", "PROFILE", "What work costs: a name, or a file from calibrate.")
    cpu_speed: float = _option(1, "FACTOR", "2 halves every cost in the profile.")
    trials: int = _option(1, "N", "How many times to run each protocol.")
    seed: int = _option(0, "N", "Fixes every result.")
    timeout: str = _option("120s", "TIME", "In simulated time.")

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Conditions":
        """From a function's arguments or a file, where one value may stand for a list of one."""
        known = [field.name for field in fields(cls)]
        given = {choose("option", key, known): value for key, value in options.items()}
        if isinstance(own := given.get("option"), Mapping):
            given["option"] = [f"{key}={value}" for key, value in own.items()]
        for key in {"drop", "middlebox", "option"} & given.keys():
            given[key] = given[key] if isinstance(given[key], list | tuple) else [given[key]]
        return cls(**given)

    def scenarios(self, protocols: Sequence[str]) -> dict[str, Scenario]:
        """Each protocol takes those of the options that it has."""
        common, given = self.scenario(), pairs("option", self.option)
        known = dict.fromkeys(key for name in protocols for key in contender(name).knobs)
        if given and not known:
            raise InputError(f"option {next(iter(given))}: {', '.join(protocols)} has no options")
        given = {choose("option", key, known): v for key, v in given.items()}
        return {name: with_options(common, name, given) for name in protocols}

    def scenario(self) -> Scenario:
        within("trials", self.trials, 1, 100_000)
        within("seed", self.seed, -(2**63), 2**64)
        if self.ipv6 not in (False, True):
            raise InputError(f"ipv6 is {self.ipv6!r}, but must be True or False")
        if self.initial_window is not None:
            within("initial-window", self.initial_window, 1, 10_000)
        cc = None if self.cc is None else choose("controller", self.cc, CONTROLLERS)
        suite = plugins.choose_or_plugin("suite", self.suite, SUITES)
        chosen_suite(options := Options(cc, self.initial_window, suite))
        return Scenario(
            path=self._path(),
            cpu=self._profile(),
            options=options,
            request=round(SIZE.parse("request", self.request, "1B", "500MB")),
            response=round(SIZE.parse("response", self.response, "1B", "500MB")),
            state=choose("state", self.state, STATES),
            timeout=round(DURATION.parse("timeout", self.timeout, "1us", "24h")),
        )

    def describe(self, scenario: Scenario) -> str:
        """One line for the head of a table or a figure."""
        words = [
            describe_path(scenario.path),
            *([f"{self.loss} loss"] if self._loss() else []),
            *([f"{self.jitter} jitter"] if self._jitter() else []),
            *(f"drop {which}" for which in self.drop),
            *self.middlebox,
            *(["IPv6"] if self.ipv6 else []),
            *(
                f"{name.replace('_', ' ')} {value}"
                for name in ("queue", "mtu", "cc", "initial_window", "suite", "cpu_speed")
                if (value := getattr(self, name)) != getattr(Conditions, name)
            ),
            *self.option,
            f"{show_size(scenario.request)} request",
            f"{show_size(scenario.response)} response",
            *([scenario.state] if scenario.state != "known" else []),
            f"CPU {scenario.profile.name}",
        ]
        return ", ".join(words)

    def _path(self) -> Path:
        path = Path.symmetric() if self.path is None else PATHS[choose("path", self.path, PATHS)][0]
        up, down = self._link(path.up, "up"), self._link(path.down, "down")
        if self.rtt is not None:
            rtt = round(DURATION.parse("rtt", self.rtt, "0ms", "60s"))
            up, down = replace(up, delay=rtt // 2), replace(down, delay=rtt - rtt // 2)
        if self.link_trace is not None:
            down = replace(down, rate=_read_trace(FilePath(str(self.link_trace))))
        within("the number of middleboxes", len(self.middlebox), 0, 16)
        mtu = within("mtu", self.mtu, 1280 if self.ipv6 else 576, 65_535)
        return Path(up, down, mtu, self.ipv6, tuple(map(_middlebox, self.middlebox)))

    def _link(self, link: Link, direction: str) -> Link:
        if self.rate is not None:
            link = replace(link, rate=round(RATE.parse("rate", self.rate, "1kbit", "1Tbit")))
        if self.queue is not None:
            link = replace(link, queue=DropTail(within("queue", self.queue, 0, 1_000_000)))
        if self._jitter():
            others = (element for element in link.after if not isinstance(element, Jitter))
            link = replace(link, after=(*others, Jitter(self._jitter())))
        losses: list[Loss] = [RandomLoss(self._loss())] if self._loss() else []
        losses += self._drops(direction)
        return replace(link, before=(*link.before, AnyOf(tuple(losses)))) if losses else link

    def _profile(self) -> Profile:
        speed = self.cpu_speed
        if isinstance(speed, bool) or not (isinstance(speed, Real) and 1e-4 <= speed <= 1e4):
            raise InputError(f"cpu-speed is {speed!r}, but must be a number from 0.0001 to 10,000")
        return choose_profile(self.cpu).slowed(1 / speed)

    def _jitter(self) -> int:
        return round(DURATION.parse("jitter", self.jitter, "0ms", "60s"))

    def _loss(self) -> float:
        return float(SHARE.parse("loss", self.loss, "0%", "100%"))

    def _drops(self, direction: str) -> list[ScriptedLoss]:
        numbers: defaultdict[bool, set[int]] = defaultdict(set)
        for text in self.drop:
            if not (match := _DROP.fullmatch("".join(str(text).lower().split()))):
                raise InputError(
                    f"drop is {text!r}: write a direction and packets counted from 1, "
                    "such as up:1, down:3,4 or down-data:5"
                )
            if match[1] == direction:
                numbers[bool(match[2])].update(map(int, match[3].split(",")))
        return [ScriptedLoss(frozenset(found), data_only) for data_only, found in numbers.items()]


def pairs(key: str, texts: Sequence[str]) -> dict[str, str]:
    found = {}
    for text in texts:
        name, equals, value = str(text).partition("=")
        if not equals:
            raise InputError(f"{key} is {text!r}: write KEY=VALUE")
        if name.strip() in found:
            raise InputError(f"{key} {name.strip()} is given twice")
        found[name.strip()] = value.strip()
    return found


def with_options(scenario: Scenario, protocol: str, given: Mapping[str, object]) -> Scenario:
    """With those of the options, as a user wrote them, that this protocol has."""
    knobs = contender(protocol).knobs
    own = {key: knobs[key](key, value) for key, value in given.items() if key in knobs}
    return replace(scenario, options=replace(scenario.options, own=own))


def names_profile_file(name: object) -> bool:
    return str(name).strip().lower() not in Profile.names() and (
        bool(FilePath(str(name)).suffix) or FilePath(str(name)).is_file()
    )


def choose_profile(name: str) -> Profile:
    """One of ours by its name, or a user's by its file."""
    if names_profile_file(name):
        from experiments.harness.profiles import read_profile  # pydantic is slow to import

        return read_profile(FilePath(str(name)))
    return Profile.named(choose("CPU profile", name, Profile.names()))


def describe_path(path: Path) -> str:
    down, up = _show_rate(path.down.rate), _show_rate(path.up.rate)
    return f"RTT {show_duration(path.rtt)}, " + (down if down == up else f"{down} down, {up} up")


def _middlebox(name: str) -> Middlebox:
    if (name := plugins.choose_or_plugin("middlebox", name, MIDDLEBOXES)) in MIDDLEBOXES:
        return MIDDLEBOXES[name][0]
    found: Any = plugins.load(name)
    if not hasattr(found, "attach"):
        raise InputError(f"{name} must be a middlebox, with attach(site, up, down)")
    box: Middlebox = found() if isinstance(found, type) else found
    return box


def _read_trace(path: FilePath) -> Trace:
    try:
        status = path.stat()
        return _trace(path, status.st_ino, status.st_mtime_ns, status.st_size)
    except (ValueError, OSError) as error:
        raise InputError(f"link-trace: {error}") from None


@lru_cache(32)
def _trace(path: FilePath, *version: int) -> Trace:
    """Every point of a sweep names the same few."""
    return Trace.read(path)


def _show_rate(rate: int | Trace) -> str:
    return (
        f"{rate.name} ({show_rate(rate.mean_rate)})" if isinstance(rate, Trace) else show_rate(rate)
    )
