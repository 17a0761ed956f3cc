"""One request and response over each of several protocols, under the same conditions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from experiments.contenders import NAMES, choose_protocol, chosen_suite, contender
from experiments.harness.conditions import Conditions
from experiments.harness.errors import make_folder
from experiments.harness.exchange import Exchange, Observer, Outcome
from experiments.harness.stats import percentile
from sim import Seeds
from sim.capture import Capture

_MOST_NOTES = 4


class Comparison:
    """Making one checks all the input, so that nothing runs on a typing mistake."""

    def __init__(self, protocols: Sequence[str], conditions: Conditions, pcap: Path | None) -> None:
        self.protocols = list(dict.fromkeys(map(choose_protocol, protocols or NAMES)))
        self._scenarios = conditions.scenarios(self.protocols)
        self.conditions, self.scenario = conditions, self._scenarios[self.protocols[0]]
        self.title = conditions.describe(self.scenario)
        self.suite = chosen_suite(self.scenario.options).name
        self._pcap = pcap
        if pcap:
            make_folder("pcap", pcap)

    def __len__(self) -> int:
        return len(self.protocols) * self.conditions.trials

    def __iter__(self) -> Iterator[Outcome]:
        return map(self.run, self.exchanges())

    def exchanges(self) -> Iterator[Exchange]:
        for protocol in self.protocols:
            for trial in range(self.conditions.trials):
                seeds = Seeds(int(self.conditions.seed), trial)
                yield Exchange(protocol, self._scenarios[protocol], seeds)

    def run(self, exchange: Exchange, *observers: Observer) -> Outcome:
        if not self._pcap or exchange.seeds.trial:
            return exchange.run(*observers)
        capture = Capture()
        outcome = exchange.run(capture, *observers)
        name = exchange.protocol.replace(":", "-")  # which Windows forbids
        capture.write(self._pcap / f"{name}.pcapng", exchange.contender.key_log)
        return outcome


@dataclass(frozen=True)
class Summary:
    """One protocol's trials."""

    protocol: str
    outcomes: list[Outcome]
    suite: str
    """The one that the comparison asked for."""

    @staticmethod
    def of(outcomes: Sequence[Outcome], suite: str) -> list["Summary"]:
        protocols = dict.fromkeys(outcome.protocol for outcome in outcomes)
        return [
            Summary(name, [o for o in outcomes if o.protocol == name], suite) for name in protocols
        ]

    def percentile(self, field: str, percent: float = 50) -> float | None:
        return percentile((getattr(outcome, field) for outcome in self.outcomes), percent)

    @property
    def ok(self) -> int:
        return sum(outcome.status == "ok" for outcome in self.outcomes)

    @property
    def security(self) -> str:
        """The least that any trial had."""
        if not all(outcome.suite for outcome in self.outcomes):
            return "none"
        if not all(outcome.authenticated for outcome in self.outcomes):
            return "encrypted"
        return "auth + PQ" if self.outcomes[0].post_quantum else "auth"

    @property
    def other_suites(self) -> list[str]:
        """What a protocol on TLS ran in place of the suite that was asked for."""
        ran = dict.fromkeys(o.suite for o in self.outcomes if contender(self.protocol).takes_suite)
        return [suite for suite in ran if suite and suite != self.suite]

    @property
    def notes(self) -> list[str]:
        """What went wrong or fell back, and how often."""
        found = Counter(f"fell back to {o.fallback}" for o in self.outcomes if o.fallback)
        found.update(f"{o.status}: {o.reason}" for o in self.outcomes if o.status != "ok")
        commonest, trials = found.most_common(_MOST_NOTES), len(self.outcomes)
        notes = [f"ran the suite {suite}, not {self.suite}" for suite in self.other_suites]
        notes += [f"{count} of {trials} {what}" for what, count in commonest]
        rest = found.total() - sum(count for _, count in commonest)
        return notes + ([f"{rest} more, which --json gives"] if rest else [])
