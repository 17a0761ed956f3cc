"""Head-of-line blocking: how many messages does one lost packet delay?

A client sends a message at fixed intervals, each on one of several streams drawn at random, over
a connection that is already open. A message's delay runs from the application's send, so it counts
any wait for the congestion window and every retransmission. That wait favours QUIC under heavy
loss, since its window counts bytes and our TCP's counts packets: see `by waiting %` in the summary.
"""

from collections import Counter
from math import inf
from typing import Annotated, Self

from pydantic import ValidationError, model_validator

from experiments.config import Conditions, InputError, Machine, plugins
from experiments.config.keys import Controller, Duration, ServerChain, Several, Share, Trials
from experiments.config.readers import Reader
from experiments.contenders import EVERY_NAME, contender
from experiments.experiment import Experiment, PathParameters, Row
from experiments.studies.head_of_line.report import LOOKS, by_streams, late, summary
from experiments.testbed import Testbed
from experiments.workloads import Contender, Messages
from experiments.workloads.framing import best
from experiments.workloads.messages import Count, MessageSize, Streams
from protocols.crypto.web_pki import CHAINS
from protocols.runtime import MS, SECOND
from sim import Seeds

_DRAIN = 60 * SECOND
_MOST_BYTES = 10**8


def _carrier(name: str) -> tuple[type[Contender], str]:
    """A protocol, and the freest of its deliveries that loses nothing, if it has one."""
    if name == "mstcp":
        return contender("ucobs"), "streams"
    protocol = contender(name)
    offers = protocol.offers
    if offers.reliable_unordered or (offers.unordered and not offers.stream):
        return protocol, "unordered"
    if not offers.stream:
        raise InputError(f"carriers: {name} has neither a stream nor messages")
    return protocol, best(offers, ["streams"])


def _read_carrier(_: str, name: str) -> str:
    _carrier(name := plugins.choose_or_plugin("carriers", name, (*EVERY_NAME, "mstcp")))
    return name


class HeadOfLineParameters(PathParameters, Machine):
    carriers: Several[Annotated[str, Reader("NAME", _read_carrier)]] = tuple(LOOKS)
    loss: Share = 0.02
    """Of every packet, in each direction that has no loss of its own."""
    streams: Streams = 8
    other_losses: Several[Share] = (0.005, 0.01, 0.05)
    """Each is run with `streams`."""
    other_streams: Several[Streams] = (1, 2, 4, 32)
    """Each is run with `loss`, on the carriers that have streams."""
    message: MessageSize = 200
    interval: Duration = 20 * MS
    messages: Count = 1000
    trials: Trials = 10
    cc: Controller = "cubic"
    chain: ServerChain = CHAINS["web"]

    @model_validator(mode="after")
    def _is_feasible(self) -> Self:
        if self.messages * self.message > _MOST_BYTES:
            raise InputError(f"messages × message must be at most {_MOST_BYTES:,} bytes")
        if self.rtt == 0:
            raise InputError("rtt must be above 0: a message is late by a share of it")
        try:
            self.conditions(max(self.other_losses))
        except ValidationError as error:
            raise InputError(f"other-losses: {error.errors()[0]['ctx']['error']}") from None
        return self

    def conditions(self, loss: float) -> Conditions:
        """Each direction's loss has a random stream of its own."""
        up, down = (loss if own is None else own for own in (self.loss_up, self.loss_down))
        return Conditions.of(resume=True).given(self).at(loss=None, loss_up=up, loss_down=down)


def _percent(share: float) -> float:
    return round(100 * share, 10)


def points(parameters: HeadOfLineParameters) -> list[Row]:
    found = []
    for carrier in parameters.carriers:
        cases = {(loss, parameters.streams) for loss in (parameters.loss, *parameters.other_losses)}
        if _carrier(carrier)[1] == "streams":
            cases |= {(parameters.loss, streams) for streams in parameters.other_streams}
        found += [
            {"carrier": carrier, "loss_percent": _percent(loss), "streams": streams, "trial": trial}
            for loss, streams in sorted(cases)
            for trial in range(parameters.trials)
        ]
    return found


def measure(parameters: HeadOfLineParameters, point: Row, seeds: Seeds) -> list[Row]:
    """A row for each delay in whole milliseconds. One that never arrived has none.

    A message is `late` if it took half a round trip more than the path's delay. It `waited` if it
    was late only when its time at the sender is counted.
    """
    bed = Testbed(parameters.conditions(point["loss_percent"] / 100), seeds)
    protocol, delivery = _carrier(point["carrier"])
    sent = Messages(
        size=parameters.message, count=parameters.messages, interval=parameters.interval
    )
    sent = sent.at(direction="up", streams=point["streams"], delivery=delivery)
    outcome = bed.run(protocol, sent.at(established=True, timeout=_DRAIN))
    if not (arrivals := outcome.measurement):
        raise InputError(f"carriers: {outcome.reason}")
    limit = bed.network.path.rtt - 1
    fates = Counter(
        (None, "undelivered")
        if delay == inf
        else (delay // MS, "prompt" if delay <= limit else "waited" if waited else "late")
        for delay, waited in zip(arrivals.delays, arrivals.held_back(limit), strict=True)
    )
    main = (_percent(parameters.loss), parameters.streams)
    is_main = (point["loss_percent"], point["streams"]) == main
    return [
        {"main": int(is_main), "delay_ms": delay, "fate": fate, "messages": messages}
        for (delay, fate), messages in fates.items()
    ]


QUICK = {"messages": 500, "trials": 1, "other_losses": "5%", "other_streams": 1}
FIGURES = {"head-of-line": late, "streams": by_streams}
EXPERIMENT = Experiment(HeadOfLineParameters, QUICK, points, measure, summary, FIGURES)
