"""One request and response over each of several protocols, under the same conditions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from experiments.contenders import NAMES
from experiments.harness.conditions import Conditions
from experiments.harness.errors import choose, make_folder
from experiments.harness.exchange import Exchange, Observer, Outcome
from experiments.harness.stats import percentile
from sim import Seeds
from sim.capture import Capture

_MOST_NOTES = 4


class Comparison:
    """Making one checks all the input, so that nothing runs on a typing mistake."""

    def __init__(self, protocols: Sequence[str], conditions: Conditions, pcap: Path | None) -> None:
        named = [choose("protocol", name, NAMES) for name in protocols]
        self.protocols = list(dict.fromkeys(named or NAMES))
        self.conditions, self.scenario = conditions, conditions.scenario()
        self.title = conditions.describe(self.scenario)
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
                yield Exchange(protocol, self.scenario, Seeds(int(self.conditions.seed), trial))

    def run(self, exchange: Exchange, *observers: Observer) -> Outcome:
        if not self._pcap or exchange.seeds.trial:
            return exchange.run(*observers)
        capture = Capture()
        outcome = exchange.run(capture, *observers)
        capture.write(self._pcap / f"{exchange.protocol}.pcapng", exchange.contender.key_log)
        return outcome


@dataclass(frozen=True)
class Summary:
    """One protocol's trials."""

    protocol: str
    outcomes: list[Outcome]

    @staticmethod
    def of(outcomes: Sequence[Outcome]) -> list["Summary"]:
        protocols = dict.fromkeys(outcome.protocol for outcome in outcomes)
        return [Summary(name, [o for o in outcomes if o.protocol == name]) for name in protocols]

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
    def notes(self) -> list[str]:
        """What went wrong or fell back, and how often."""
        found = Counter(f"fell back to {o.fallback}" for o in self.outcomes if o.fallback)
        found.update(f"{o.status}: {o.reason}" for o in self.outcomes if o.status != "ok")
        commonest, trials = found.most_common(_MOST_NOTES), len(self.outcomes)
        notes = [f"{count} of {trials} {what}" for what, count in commonest]
        rest = found.total() - sum(count for _, count in commonest)
        return notes + ([f"{rest} more, which --json gives"] if rest else [])
