"""One workload over each of several protocols, under the same conditions."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from experiments import config
from experiments.config import Conditions, Flow, Machine, Options, Table, keys, naming
from experiments.config.flags import OWN, listed_tables, own_options, read_flags
from experiments.config.path import describe
from experiments.config.readers import whole
from experiments.config.suites import find_suite
from experiments.config.tables import key, spell
from experiments.contenders import choose_protocol, read_options
from experiments.exchange.setups import (
    EVENT_KEYS,
    KIND,
    Setups,
    kind_of,
    spell_flow,
    usual_protocols,
)
from experiments.exchange.trial import Folders, Trial
from experiments.experiment import Row
from experiments.workloads import WORKLOADS, Workload
from protocols.runtime import SECOND
from sim import Seeds

_WORDING = {
    "loss": "{} loss",
    "jitter": "{} jitter",
    "ipv6": "IPv6",
    "middleboxes": "{}",
    "suite": "TLS suite {}",
}
_SAID_ANYWAY = re.compile("preset|rtt|(rate|queue|link_trace).*|cpu")
_TWIN = " (a twin, with keys of our own)"


class Repeats(Table):
    trials: keys.Trials = key("How many times to run each protocol.", 1)
    seed: keys.Seed = key("Fixes every result.", 0)


TABLES: tuple[type[Table], ...] = (
    config.Path,
    *WORKLOADS.values(),
    Options,
    config.Server,
    Machine,
    Repeats,
)
LISTS = ("flows", "events")
KEYS = (KIND, *dict.fromkeys(key for table in TABLES for key in table.readers()), *LISTS)
"""The options of `compare` and `trace`, but for the protocols' own."""


class Comparison:
    """Making one checks all the input, so that nothing runs on a typing mistake."""

    def __init__(self, protocols: Sequence[str], given: Mapping[str, Any]) -> None:
        values = read_flags({name: v for name, v in given.items() if name != OWN}, KEYS)
        named = protocols or usual_protocols(values)
        self.protocols = list(dict.fromkeys(map(choose_protocol, named)))
        with naming("flows"):
            flows = [spell_flow(each) for each in listed_tables("flow", values.get("flows"))]
        with naming("events"):
            events = [spell(e, EVENT_KEYS) for e in listed_tables("event", values.get("events"))]
        setups = Setups()
        common, self.workload = setups.read("tcp", values, flows, events)
        self.repeats = setups.table(Repeats, values)
        own = own_options(given.get(OWN))
        self._conditions = {
            name: common.at(options=common.options.with_own(values))
            for name, values in zip(self.protocols, read_options(self.protocols, own), strict=True)
        }
        self.cases = self.workload.cases()
        self.title = _heading(common, self.workload, own)
        self.kind = kind_of(values)
        self.rtt: int = common.path.build().rtt
        self._events = [event.at / SECOND for event in common.events]
        self.suite = find_suite(common.options.suite).name

    def __len__(self) -> int:
        return len(self.protocols) * self.repeats.trials * len(self.cases)

    @property
    def about(self) -> dict[str, Any]:
        """What a chart needs beside the rows."""
        about = {"title": self.title, "rtt_ns": self.rtt, "suite": self.suite}
        return about | {"workload": self.kind, "events_s": self._events}

    def trial(self, protocol: str, number: int, case: int = 0) -> Trial:
        title = f"{protocol}: {self.title}" + f"; trial {number}" * bool(number)
        seeds = Seeds(self.repeats.seed, number)
        return Trial(title, protocol, self._conditions[protocol], self.cases[case], seeds)

    def chosen(self, number: object = None) -> Iterator[Trial]:
        """That trial of each protocol, or else every trial."""
        numbers: Iterable[int] = range(self.repeats.trials)
        if number is not None:
            most = self.repeats.trials if "trials" in self.repeats.written() else keys.MAX_TRIALS
            numbers = [whole(0, most - 1)("trial", number)]
        every = product(range(len(self.cases)), self.protocols, numbers)
        return (self.trial(protocol, trial, case) for case, protocol, trial in every)

    def row(self, folders: Folders, index: int) -> Row:
        """Of the trial at that place in `chosen()`. Each protocol's first has its files written."""
        rest, number = divmod(index, self.repeats.trials)
        case, place = divmod(rest, len(self.protocols))
        trial = self.trial(self.protocols[place], number, case)
        return trial.run(Folders() if case or number else folders).outcome.row


def _heading(
    conditions: Conditions, workload: Workload[Any, Any], own: Mapping[str, object]
) -> str:
    """One line for a table or a figure, with every key that was changed."""
    changed = conditions.path.written() | conditions.options.written()
    changed |= conditions.server.written() | conditions.machine.written()
    changed |= workload.model_dump(mode="json", include={"start", "delivery"}, exclude_none=True)
    if conditions.options.chain.is_twin:
        changed["chain"] += _TWIN
    words = [describe(conditions.path.build())]
    for name, value in changed.items():
        if value is not False and not _SAID_ANYWAY.fullmatch(name):
            wording = _WORDING.get(name, name.replace("_", " ") + " {}")
            values = value if isinstance(value, list) else [value]
            words += [wording.format(f"{v:g}" if isinstance(v, float) else v) for v in values]
    words = [f"{word} (TCP only)" if "-data:" in word else word for word in words]
    words += [f"{name}={value}" for name, value in own.items()]
    words += [workload.describe()]
    words += [workload.state] * (workload.state != "known")
    words += map(_against, conditions.flows)
    words += [event.words for event in conditions.events]
    return ", ".join([*words, f"CPU {conditions.machine.cpu.name}"])


def _against(flow: Flow) -> str:
    keys = flow.written() | flow.options.written() | dict.fromkeys(flow.options.own, "changed")
    said = ("kind", "protocol", "count")
    own = ", ".join(f"{k.replace('_', ' ')} {v}" for k, v in keys.items() if k not in said)
    return f"against {flow.count} × {flow.carrier}" + f" ({own})" * bool(own)
