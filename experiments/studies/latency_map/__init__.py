"""Time to the first and the last response byte, and which protocol wins where.

RTT, response size and loss are varied one at a time from a centre, for each state of the client.
Within a trial every protocol meets the same loss stream, the one that `compare` gives that trial.
Trials of a batch that end alike share a row: `trials` counts them, and `trial` names the first.

Protocols are ranked within a class of security. The figures show the largest class, and the summary
every one. A suite follows its protocol: `--set protocols=tls13+pq,quic+mlkem768+mldsa65`. Resumed,
MinimaLT, McTiny, tcpcrypt and TLS 1.2 make no new key exchange.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Self

from pandas import DataFrame
from pydantic import model_validator

from experiments.config import Conditions, InputError, Path, parse
from experiments.config.keys import (
    STATES,
    Controller,
    Cpu,
    Delay,
    InitialWindow,
    ServerChain,
    Several,
    Share,
    Size,
    State,
    Trials,
)
from experiments.config.units import SHARE
from experiments.experiment import Experiment, PathParameters, Row
from experiments.plotting import Figure
from experiments.studies.latency_map import entrants
from experiments.studies.latency_map.figures import tails, winners
from experiments.studies.latency_map.ranking import FIRST, LAST, summary
from experiments.testbed import Outcome, Testbed
from experiments.workloads import Measurement, Request
from protocols.crypto.web_pki import CHAINS
from protocols.runtime import MS
from sim import Profile, Seeds

_BATCH = 250  # a few seconds' work
_DEAR_BATCH = 10


class LatencyParameters(PathParameters):
    protocols: Several[entrants.Entrant] = entrants.ENTRANTS
    states: Several[State] = STATES
    response: Size = 14_000
    loss: Share = 0
    """Each way. With `rtt` and `response`, it is the centre. The next three replace them."""
    rtts: Several[Delay] = (MS, 10 * MS, 300 * MS)
    responses: Several[Size] = (1000, 100_000, 1_000_000)
    losses: Several[Share] = (0.02, 0.1)
    cpu: Cpu = Profile.named("default")
    chain: ServerChain = CHAINS["web"]
    cc: Controller = "cubic"
    initial_window: InitialWindow = 10
    trials: Trials = 100
    """In a cell with loss, or in any on a path that acts at random."""
    tail_loss: Share = 0.02
    tail_trials: Trials = 1000
    """In place of `trials`, at that loss and the centre's RTT and size."""
    dear_trials: Trials = 10
    """The most that McTiny gets in any cell."""
    lossless_trials: Trials = 2
    """One would do, where nothing is left to chance. The second checks that."""

    @model_validator(mode="after")
    def _suits_the_map(self) -> Self:
        if "tail_loss" in self.model_fields_set and self.tail_loss not in (self.loss, *self.losses):
            raise InputError("tail-loss must be loss or one of losses")
        if (self.loss_up, self.loss_down) != (None, None):
            raise InputError(
                "the map sweeps loss each way: give loss or losses, not one direction's"
            )
        if 0 in (self.rtt, *self.rtts):
            raise InputError("an RTT must be more than 0ms: the map is of round trips")
        # The path's own check of bursts sees only the centre's loss.
        parse(Path, {"loss": SHARE.write(max(self.losses)), "loss_burst": self.loss_burst})
        return self


def points(parameters: LatencyParameters) -> list[Row]:
    found = []
    for entrant in parameters.protocols:
        is_dear = entrants.protocol_of(entrant) in entrants.DEAR
        head = {"protocol": entrant, "security": entrants.security(entrant)}
        batch = _DEAR_BATCH if is_dear else _BATCH
        for cell, wanted in _cells(parameters):
            trials = min(wanted, parameters.dear_trials) if is_dear else wanted
            found += [
                head | {"state": state} | cell | {"trial": n, "trials": min(batch, trials - n)}
                for state in parameters.states
                for n in range(0, trials, batch)
            ]
    return found


def _cells(parameters: LatencyParameters) -> Iterator[tuple[Row, int]]:
    """Each with its number of trials. Only where the path has other keys do columns say so."""
    path = Conditions().given(parameters).at(loss=None, loss_burst=None).path
    built = path.build()
    centre = {
        "rtt_ms": built.rtt / MS,
        "response_bytes": parameters.response,
        "loss_percent": _percent(parameters.loss),
        "rate_mbit": built.down.mean_rate / 10**6,
    }
    tail = centre | {"loss_percent": _percent(parameters.tail_loss)}
    changes: list[Row] = [{"rtt_ms": rtt / MS} for rtt in parameters.rtts]
    changes += [{"response_bytes": size} for size in parameters.responses]
    changes += [{"loss_percent": _percent(loss)} for loss in parameters.losses]
    words = _other_keys(parameters)
    more = {"path": words, "is_random": int(path.is_random)} if words else {}
    for cell in (centre, *(centre | change for change in changes if centre | change != centre)):
        trials = parameters.tail_trials if cell == tail else parameters.trials
        if not (cell["loss_percent"] or path.is_random):
            trials = parameters.lossless_trials
        yield cell | {"is_centre": int(cell == centre)} | more, trials


def _percent(share: float) -> float:
    return round(100.0 * share, 12)


def _other_keys(parameters: LatencyParameters) -> str:
    others = Path.readers().keys() - {"rtt", "rate", "loss"}
    return ", ".join(
        f"{key.replace('_', '-')} {' + '.join(value) if isinstance(value, list) else value}"
        for key, value in parameters.written().items()
        if key in others
    )


def measure(parameters: LatencyParameters, point: Row, seeds: Seeds) -> list[Row]:
    protocol = entrants.protocol_of(point["protocol"])
    cell = {"rtt": round(point["rtt_ms"] * MS), "loss": point["loss_percent"] / 100}
    conditions = (
        Conditions.of(suite=entrants.suite_of(point["protocol"])).given(parameters).at(**cell)
    )
    request = Request(response=point["response_bytes"], state=point["state"])
    rows: dict[tuple[object, ...], Row] = {}
    for trial in range(point["trial"], point["trial"] + point["trials"]):
        outcome = Testbed(conditions, replace(seeds, trial=trial)).run(protocol, request)
        ending = _ending(outcome, point["security"])
        rows.setdefault((*ending.values(),), {"trial": trial, "trials": 0} | ending)["trials"] += 1
    return list(rows.values())


def _ending(outcome: Outcome[Measurement], security: str) -> Row:
    """A connection that fell back to plain TCP has failed to give what its class promises."""
    if security != "plain" and not outcome.suite:
        return {"status": "unencrypted", FIRST: None, LAST: None}
    times = {FIRST: _ms(outcome.first_byte_s), LAST: _ms(outcome.complete_s)}
    return {"status": outcome.status, **times}


def _ms(seconds: float | None) -> float | None:
    """To four digits."""
    return None if seconds is None else float(f"{1000 * seconds:.4g}")


QUICK = {
    "protocols": "tls13,minimalt,turbotls",
    "states": "known",
    "rtts": "10ms",
    "responses": "1kB",
    "losses": "2%",
    "tail_trials": 10,
}
FIGURES: dict[str, Callable[[DataFrame], Figure]] = {
    "winners": partial(winners, field=LAST),
    "winners-first-byte": partial(winners, field=FIRST),
    "tails": tails,
}
EXPERIMENT = Experiment(LatencyParameters, QUICK, points, measure, summary, FIGURES)
