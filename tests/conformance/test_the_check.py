"""The conformance check notices each kind of fault that it promises to."""

from random import Random

import pytest

from experiments.conformance.check import ConformanceCheck, check
from experiments.conformance.hostile import HostileTrial, draw
from experiments.contenders.quic import Quic
from experiments.contenders.tcp import PlainTcp
from experiments.workloads import WORKLOADS, Bulk, Messages, Page, Request
from protocols.defences import LEVELS
from protocols.minion.datagrams import Framing
from protocols.runtime import SECOND
from protocols.streams import Layer
from protocols.tcp.kernels import KERNELS


class Faulty(Layer):
    def __init__(self, host, application):
        super().__init__(application)
        self.host = host


class Garbles(Faulty):
    def data_received(self, data):
        super().data_received(data.swapcase())


class Appends(Faulty):
    def eof_received(self):
        super().data_received(b"more")
        super().eof_received()


class Raises(Faulty):
    def eof_received(self):
        raise KeyError("after the response")


class Sticks(Faulty):
    def write(self, data, on_send=None):
        pass


class Leaks(Faulty):
    def write(self, data, on_send=None):
        self.host.memory.enter(self, 0)
        super().write(data, on_send)


class Ticks(Faulty):
    period = 100 * SECOND

    def connection_made(self, transport):
        super().connection_made(transport)
        self.timer = self.host.timer(self.tick)
        self.tick()

    def tick(self):
        self.timer.start(self.host.now + self.period)


class Crawls(Ticks):
    period = 1


class Spins(Ticks):
    period = 0


class EndsTwice(Faulty):
    def eof_received(self):
        super().eof_received()
        super().eof_received()


class ResumesEarly(Faulty):
    def connection_made(self, transport):
        self.resume_writing()
        super().connection_made(transport)


class NeverEnds(Faulty):
    def connection_lost(self, error):
        pass


def install(monkeypatch, layer, side):
    adapter = type("Adapter", (PlainTcp,), {f"{side}_side": lambda _, *both: layer(*both)})
    monkeypatch.setattr("experiments.testbed.bench.contender", lambda _: adapter)


@pytest.mark.parametrize("side", ["client", "server"])
@pytest.mark.parametrize(
    ("layer", "problem"),
    [
        (Garbles, "the {} was given wrong bytes"),
        (Appends, "the {} was given wrong bytes"),
        (Raises, "KeyError: 'after the response'"),
        (Sticks, "it failed on a passable path"),
        (Leaks, "a ledger entry is left for Leaks"),
        (Ticks, "a timer is left for Ticks.tick"),
        (Crawls, "still busy after 100,000 events"),
        (Spins, "still busy after 100,000 events"),
        (EndsTwice, "the {} got eof_received out of turn"),
        (ResumesEarly, "the {} got resume_writing out of turn"),
        (NeverEnds, "the {} never got connection_lost"),
    ],
)
def test_it_names_the_fault(monkeypatch, side, layer, problem):
    install(monkeypatch, layer, side)
    assert (
        problem.format(side) in ConformanceCheck("tcp", HostileTrial(passable=True)).problems()[0]
    )


def test_a_trial_is_fixed_by_its_number(monkeypatch):
    assert [check("tcp", trial) for trial in range(4)] == [[]] * 4
    install(monkeypatch, Leaks, "server")
    first, again = ([check("tcp", trial) for trial in range(12)] for _ in "12")
    assert first == again and any(first) and not all(first)


class Truncates(Faulty):
    def data_received(self, data):
        pass


def test_it_notices_an_end_that_comes_before_the_data(monkeypatch):
    install(monkeypatch, Truncates, "server")
    assert ConformanceCheck("tcp", HostileTrial(workload=Request(timeout=SECOND))).problems() == [
        "the server was given the end before all that was sent"
    ]


@pytest.mark.parametrize("workload", [Bulk(size=900), Messages(count=3), Page(objects=(9, 9))])
def test_it_notices_wrong_bytes_in_any_workload(monkeypatch, workload):
    install(monkeypatch, Garbles, "client")
    problems = ConformanceCheck("tcp", HostileTrial(workload=workload)).problems()
    assert problems == ["the client was given wrong bytes"]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda data: [data, data], "a message twice"),
        (lambda data: [data[::-1]], "a message that was never sent"),
        (lambda data: [data] * (data[3] != 1), "the end before all that was sent"),
    ],
)
def test_it_notices_wrong_messages(monkeypatch, change, problem):
    def send(framing, data, *more, real=Framing.send):
        for each in change(data):
            real(framing, each, *more)

    monkeypatch.setattr(Framing, "send", send)
    trial = HostileTrial(workload=Messages(count=3, direction="up", timeout=SECOND))
    assert ConformanceCheck("ucobs", trial).problems() == [f"the server was given {problem}"]


def test_trials_draw_every_workload_and_option():
    trials = [draw("quic", Random(seed)) for seed in range(200)]
    assert {type(trial.workload) for trial in trials} == set(WORKLOADS.values())
    every = [trial.conditions for trial in trials]
    assert {each.options.kernel for each in every} == set(KERNELS)
    assert {each.server.defences for each in every} == set(LEVELS)
    assert {each.path.aqm for each in every} == {None, "codel", "fq-codel"}
    assert {name for each in every for name in each.options.own} == set(Quic.knobs)
    events = [event for each in every for event in each.events]
    assert len({(bool(e.path), bool(e.outage), e.new_address) for e in events}) == 8
