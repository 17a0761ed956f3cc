import gc
from dataclasses import replace

import pytest
from scapy.utils import rdpcap

from experiments.config import Conditions, Options
from experiments.contenders import contender
from experiments.testbed import Testbed
from experiments.workloads import Request, Service
from experiments.workloads.flows import Counting
from experiments.workloads.visits import visit_repeatedly
from netmodels.path import Path
from protocols.runtime import EPOCH, MS, SECOND, US, KeyStore, Ledger
from sim import Network, Profile, Seeds
from sim.capture import Capture
from sim.host import Capacity
from tests.support import exchange

FREE = Profile.named("free")
WORKING = replace(FREE, costs=FREE.costs | {"work": (MS, 2.0)})


class Worker:
    """Each datagram takes a millisecond, and is then answered."""

    def __init__(self, host):
        self.host, self.socket, self.done = host, host.udp.bind(self, 1), []

    def datagram_received(self, data, sender):
        self.host.charge("work")
        self.done.append(self.host.now // US)
        self.socket.sendto(data, sender)


def rig(clients=1, profile=WORKING, **capacity):
    network = Network(Path.symmetric(0, rate=10**15), profile)
    worker = Worker(network.add_server(capacity=Capacity(**capacity)))
    sockets = [network.add_client().udp.bind(Counting()) for _ in range(clients)]
    return network, worker, sockets


def test_work_delays_the_reply_and_the_next_packet():
    network, worker, (socket,) = rig()
    capture = Capture()
    capture.attach(network)
    for _ in range(3):
        socket.sendto(b"x", (worker.host.address, 1))
    network.clock.run()
    assert (
        worker.done == [packet.time // US for packet in capture.packets[3:]] == [1000, 2000, 3000]
    )


def test_peers_spread_over_the_cores():
    network, worker, sockets = rig(clients=4, cores=2)
    for socket in sockets:
        socket.sendto(b"x", (worker.host.address, 1))
    network.clock.run()
    assert sorted(worker.done) == [1000, 1000, 2000, 2000]


def test_packets_overflow_the_receive_queue_but_timers_only_wait():
    network, worker, (socket,) = rig(cores=1, receive_queue=2)
    fired = []
    worker.host.timer(lambda: fired.append(worker.host.now // US)).start(10 * US)
    for _ in range(5):
        socket.sendto(b"x", (worker.host.address, 1))
    network.clock.run()
    assert (worker.done, fired) == ([1000, 2000, 3000], [3000])
    assert worker.host.counters == {"receive queue full": 2}


def test_an_idle_core_takes_time_to_wake():
    network, worker, (socket,) = rig(profile=replace(WORKING, wakeup=50 * US))
    for _ in range(2):
        socket.sendto(b"x", (worker.host.address, 1))
    network.clock.run()
    assert worker.done == [1050, 2050]


@pytest.mark.parametrize(("cores", "finished"), [(1, 2), (2, 1)])
def test_long_work_goes_to_a_free_core(cores, finished):
    network, worker, _ = rig(cores=cores)
    host, times = worker.host, []
    host.run(lambda: host.offload(lambda: host.charge("work"), lambda _: times.append(host.now)))
    host.run(lambda: host.charge("work"))
    network.clock.run()
    assert times == [finished * MS]


def test_a_timer_fires_once_at_its_last_deadline():
    network, worker, _ = rig()
    fired = []
    timer, stopped = (worker.host.timer(lambda: fired.append(network.clock.now)) for _ in "ab")
    for deadline in (50, 20, 90, 70):
        timer.start(deadline)
    stopped.start(5)
    stopped.stop()
    network.clock.run()
    assert fired == [70]


def test_a_cost_is_fixed_plus_by_the_byte_and_an_unpriced_one_is_an_error():
    host = rig()[1].host
    host.charge("work", 500)
    assert host.now == host.cpu.time_by_operation["work"] == MS + US
    with pytest.raises(LookupError, match="no cost for thinking"):
        host.charge("thinking")


def test_a_timer_that_spins_ends_the_trial_with_a_reason():
    run = Testbed()
    timer = run.server.timer(lambda: timer.start(run.server.now))
    timer.start(MS)
    outcome = run.run("tcp", Request())
    assert (outcome.status, outcome.reason) == (
        "failed",
        "a timer keeps firing while no time passes",
    )


def test_an_idle_host_moves_no_number():
    alone, crowded = (Testbed(Conditions.of(loss_down="20%")) for _ in "12")
    assert crowded.client and crowded.server
    crowded.network.add_client()
    crowded.network.add_server()
    assert alone.run("tls13", Request()) == crowded.run("tls13", Request())


def test_doubling_every_cost_halves_a_saturated_server_s_rate():
    def rate(factor):
        network = Network(Path.symmetric(100 * US, 10**10), Profile.named("default").slowed(factor))
        server, log = network.add_server(capacity=Capacity(cores=1)), []
        protocol, service = contender("tls13")(Options(), Seeds()), Service(b"?", b"!")
        protocol.serve(server, service)
        for _ in range(8):
            host = network.add_client()
            connect = lambda app, host=host: protocol.connect(host, server.address, app)  # noqa: E731
            network.clock.process(visit_repeatedly(host, connect, service, SECOND, log))
        network.clock.run(60 * MS)
        return sum(visit.complete_s is not None for visit in log)

    assert rate(1) / rate(2) == pytest.approx(2, rel=0.06)


def test_the_ledger_and_the_key_store():
    ledger, keys = Ledger(limit=10), KeyStore()
    for owner, size in (("a", 4), ("b", 5), ("a", 2)):
        ledger.enter(owner, size)
    ledger.release("b")
    assert (ledger.used, ledger.peak, ledger.has_room(8), ledger.has_room(9)) == (2, 9, True, False)
    _, erased = keys.put("kept", b"1"), keys.put("erased", b"2")
    erased.erase()
    assert keys.seize() == [("kept", b"1")]
    with pytest.raises(KeyError):
        _ = erased.value


@pytest.mark.conformance
def test_scapy_reads_a_capture_to_the_nanosecond(tmp_path):
    _, run, packets = exchange("tls13", cpu="default")
    Capture(packets).write(tmp_path / "a.pcapng", run.contender.key_log)
    read = [
        ((p.time - int(EPOCH.timestamp())) * SECOND, bytes(p))
        for p in rdpcap(str(tmp_path / "a.pcapng"))
    ]
    assert read == [(packet.time, packet.data) for packet in packets]


def test_a_run_leaves_the_garbage_collector_as_it_found_it_even_if_it_fails():
    clock = Network(Path.symmetric(), FREE).clock
    usual, during = gc.get_threshold(), []
    clock.call_at(1, lambda _: during.append(gc.get_threshold()), None)
    clock.call_at(2, lambda zero: 1 / zero, 0)
    with pytest.raises(ZeroDivisionError):
        clock.run()
    assert during[0] > usual == gc.get_threshold()
