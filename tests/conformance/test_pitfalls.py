"""Faults that users have met in other simulators, tried on every protocol."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest

from experiments.config import Conditions, Options
from experiments.conformance.check import ConformanceCheck
from experiments.conformance.hostile import HostileTrial
from experiments.conformance.witness import Witness
from experiments.contenders import NAMES, contender
from experiments.testbed import Testbed
from experiments.workloads import Bulk, Features, Program, Request, Service
from experiments.workloads.visits import visit_repeatedly
from netmodels.loss import Outage, RandomLoss, ScriptedLoss
from netmodels.path import Path
from protocols.runtime import MS, SECOND
from protocols.streams import Backpressure
from sim import Network, Profile, Seeds
from sim.host import Capacity
from tests.support import FAST, ROOT, RTT, Pair, Recorder, Tamper, exchange, trial_of

every_protocol = pytest.mark.every_protocol
LOSSY = FAST.with_faults((RandomLoss(0.1),), (RandomLoss(0.1),))


def needs_a_stream(protocol):
    if exchange(protocol, request=4000, response=1)[0].status == "unsupported":
        pytest.skip("it carries one short request")


def outcomes():
    return repr([exchange(name, LOSSY, 1, "default", state="cold")[0] for name in NAMES])


def test_no_outcome_depends_on_the_hash_seed():
    code = "from tests.conformance.test_pitfalls import outcomes; print(outcomes(), end='')"
    other = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    environment = os.environ | {"PYTHONHASHSEED": other}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, env=environment)
    assert printed.decode() == outcomes()


@every_protocol
def test_an_idle_host_moves_no_number(protocol):
    alone, crowded = (Testbed(Conditions.of(preset=LOSSY)) for _ in "12")
    assert crowded.client and crowded.server
    crowded.network.add_client(), crowded.network.add_server()
    assert alone.run(protocol, Request()) == crowded.run(protocol, Request())


@every_protocol
def test_doubling_every_cost_halves_a_saturated_servers_rate(protocol):
    def rate(slowness):
        network = Network(Path.symmetric(0, 10**12), Profile.named("free"))
        server, log = network.add_server(capacity=Capacity(cores=1)), []
        used, service = contender(protocol)(Options(), Seeds()), Service(b"?", b"!")
        used.serve(server, service)
        clients = [network.add_client() for _ in range(1 if protocol == "mctiny" else 2)]
        for client in clients:
            used.prepare(client, server.address)
            connect = partial(used.connect, client, server.address)
            network.clock.process(visit_repeatedly(client, connect, service, SECOND, log))
        server.cpu.profile = Profile.named("default").slowed(slowness)
        while len(log) < (1 if protocol == "mctiny" else 12):
            network.clock.step()
        assert all(visit.complete_s for visit in log)
        assert server.cpu.time_by_operation.total() > 0.9 * network.clock.now
        return len(log) / network.clock.now

    assert rate(2) / rate(1) == pytest.approx(0.5, rel=0.05)


@every_protocol
@pytest.mark.parametrize("state", ["cold", "resumed"])
@pytest.mark.parametrize("direction", ["up", "down"])
def test_each_packet_of_a_look_up_or_a_resumption_may_be_lost(protocol, state, direction):
    for number in [1] if protocol == "mctiny" else range(1, 5):
        path = FAST.with_faults(**{direction: (ScriptedLoss(frozenset([number])),)})
        trial = HostileTrial(*trial_of(path, state=state, response=2000), passable=True)
        assert ConformanceCheck(protocol, trial).problems() == [], number


@every_protocol
def test_flights_of_4_kb_fit_an_mtu_of_1280(protocol):
    needs_a_stream(protocol)
    path, chain = replace(FAST, mtu=1280, ipv6=True), Options(issuers=10)
    outcome, run, packets = exchange(protocol, path, options=chain, request=4000)
    assert outcome.status == "ok" and not run.network.counters
    assert 1200 <= max(len(packet.data) for packet in packets) <= 1280


@every_protocol
def test_a_request_of_two_segments_takes_no_extra_round_trip(protocol):
    needs_a_stream(protocol)
    short, long = (exchange(protocol, request=size, response=1)[0] for size in (100, 2000))
    assert long.first_byte_s == pytest.approx(short.first_byte_s, abs=0.005)


@every_protocol
def test_a_lost_request_is_timed_from_its_first_send(protocol):
    clean = exchange(protocol)[0]
    sent = round(clean.first_send_s * SECOND)
    outcome, run, _ = exchange(protocol, FAST.with_faults(up=(Outage(sent, sent + 10 * MS),)))
    assert outcome.status == "ok" and run.network.counters["lost"]
    assert outcome.first_send_s == clean.first_send_s
    assert outcome.first_byte_s > clean.first_byte_s + 0.05


def connected(protocol, lose=lambda: False):
    """A client and a server that are idle. Packets either way are lost while `lose()`."""
    needs_a_stream(protocol)
    gate = (Tamper(lambda packet: [] if lose() else [packet]),)
    pair, client, server = Pair(FAST.with_faults(gate, gate)), Recorder(b"?"), Recorder()
    used = contender(protocol)(Options(), Seeds())
    used.serve(pair.server, Program(lambda: server))
    used.prepare(pair.client, pair.server.address)
    used.connect(pair.client, pair.server.address, client)
    pair.run(1)
    assert server.data == b"?"
    return pair, client, server


@every_protocol
def test_a_close_waits_for_what_must_be_sent_again(protocol):
    outage = []
    pair, client, server = connected(protocol, lambda: outage)
    outage.append(True)
    client.transport.write(b"last words")
    pair.run(0.5)
    client.transport.close()
    pair.run(0.01)
    outage.clear()
    pair.run(3600)
    assert server.data == b"?last words" and server.eof
    assert (client.lost, client.error, server.lost, server.error) == (True, None, True, None)
    assert not pair.client.memory.entries and not pair.server.memory.entries


@every_protocol
def test_a_burst_after_a_long_pause_starts_slowly_again(protocol):
    pair, client, server = connected(protocol)

    def round_trips_for_a_burst():
        goal, trips = len(client.data) + 100_000, 0
        server.transport.write(bytes(100_000))
        while len(client.data) < goal and trips < 20:
            pair.run(RTT / SECOND)
            trips += 1
        return trips

    first, at_once = round_trips_for_a_burst(), round_trips_for_a_burst()
    pair.run(10)
    assert at_once < first == round_trips_for_a_burst()


@every_protocol
def test_a_writer_is_paused_even_before_the_handshake_has_ended(protocol, monkeypatch):
    """With early data, or an upload without a size would never return from its first write."""

    def write(witness, data, on_send=None, real=Witness.write):
        assert len(witness.sent.stream) < 1_000_000
        real(witness, data, on_send)

    needs_a_stream(protocol)
    monkeypatch.setattr(Witness, "write", write)
    check = ConformanceCheck(protocol, HostileTrial(Conditions.of(rate=10**6)))
    workload = Bulk(duration=SECOND, direction="up", state="resumed")
    assert check.run(protocol, workload).status == "ok"


@pytest.mark.parametrize("protocol", ["tls12", "tls13", "kemtls", "utls", "turbotls"])
def test_a_flight_that_fills_the_send_queue_pauses_no_application_before_it_is_made(
    protocol, monkeypatch
):
    monkeypatch.setattr(Backpressure, "HIGH", 1500)
    monkeypatch.setattr(Backpressure, "LOW", 0)
    trial = HostileTrial(Conditions.of(initial_window=1), Bulk(size=200_000), passable=True)
    assert ConformanceCheck(protocol, trial).problems() == []


@pytest.mark.parametrize("protocol", ["ucobs", "utls"])
def test_no_stream_is_made_once_another_has_ended_their_connection(protocol):
    class Aborts(Recorder):
        def connection_made(self, transport):
            transport.abort(ConnectionAbortedError())

    bench, waiting, late = Testbed(), Recorder(), Recorder()
    used = bench.serve(protocol, Program(Recorder, Features(streams=True)))
    bench.prepare()(Aborts())
    used.open_stream(bench.client, waiting)
    bench.wait(SECOND)
    used.open_stream(bench.client, late)
    assert [(each.made, each.lost) for each in (waiting, late)] == [(False, True)] * 2
