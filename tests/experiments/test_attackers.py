"""The attacks, launched on a testbed."""

import pytest

from experiments.attackers import ATTACKS, Bandwidth, Evenly
from experiments.attackers.bot import port_of
from experiments.config import Attacker, Conditions, InputError, parse
from experiments.contenders.tls import Tls13
from experiments.testbed import Testbed
from experiments.workloads import Request, Service
from protocols.ip.wire import TCP, UDP, source_of
from protocols.runtime import MS, SECOND
from protocols.streams import StreamProtocol
from tests.support import SIZES


class Attacked:
    """A request whose client starts a second after the attack."""

    def __init__(self, protocol, attack, bandwidth, cores=1, ipv6=False, **own):
        self.bed = Testbed(Conditions.of(defences="protocol", rtt=20 * MS, ipv6=ipv6, own=own))
        self._attack = (ATTACKS[attack], Bandwidth(bandwidth), cores)
        self.outcome = self.bed.run(protocol, Request(response=1000, timeout=3 * SECOND), self)

    def attach(self, network):
        self.attacker = attacker = self.bed.attack(*self._attack)
        network.clock.run(attacker.ready)
        before = attacker.bytes_sent
        self.bed.wait(SECOND)
        self.sent = attacker.bytes_sent - before
        self.held = self.bed.server.memory.used
        self.attempts = attacker.attempts
        self.cpu_time = attacker.cpu_time


@pytest.mark.parametrize("attack", ATTACKS)
@pytest.mark.parametrize(
    "protocol",
    ["tls13-tfo", "kemtls", "kemtls-pdk", "quic", "minimalt", "tcpcrypt-rfc", "turbotls"],
)
def test_a_light_attack_reaches_any_server_and_its_client_is_still_served(protocol, attack):
    run = Attacked(protocol, attack, 20_000, ipv6=attack == "garbage")
    assert (run.outcome.status, run.outcome.fallback) == ("ok", None)
    assert run.attempts and run.cpu_time
    assert not any("checksum" in reason for reason in run.bed.server.counters)


@pytest.mark.parametrize("attack", ATTACKS)
def test_an_attacker_spends_its_bandwidth_and_no_more(attack):
    assert Attacked("tcp", attack, 10**6, cores=2).sent * 8 == pytest.approx(10**6, rel=0.12)


def test_an_attempt_of_a_megabyte_does_not_break_the_budget():
    assert Attacked("mctiny", "idle", 80_000).sent <= 32_000 + 1.1 * 10_000


def test_an_attacker_that_makes_a_key_for_each_packet_is_held_back_by_its_core():
    run = Attacked("mctiny", "idle", 10**9)
    assert run.attempts <= 2 + SECOND // run.bed.network.profile.costs["mceliece.keygen"][0]
    assert run.held == 0


def test_a_flight_that_is_made_once_is_charged_once():
    run = Attacked("mctiny", "spoofed", 10**6)
    (bot,) = run.attacker.bots
    assert "mceliece.encapsulate" in bot.cpu_ahead.time_by_operation
    assert list(bot.cpu.time_by_operation) == ["packet.send"]
    cost = run.bed.network.profile.costs["mceliece.decapsulate"][0]
    assert run.bed.server.cpu.time_by_operation["mceliece.decapsulate"] > 100 * cost


@pytest.mark.parametrize(("cookies", "status"), [(True, "ok"), (False, "timeout")])
@pytest.mark.parametrize("protocol", ["tcp", "utls"])
def test_syn_cookies_let_a_client_past_a_full_queue(protocol, cookies, status):
    run = Attacked(protocol, "spoofed", 100_000, syn_cookies=cookies, syn_queue=8)
    assert (run.outcome.status, run.held) == (status, 8 * SIZES["tcp.half-open"])


@pytest.mark.parametrize("protocol", ["tls13", "turbotls"])
def test_idle_connections_shut_a_client_out_in_spite_of_cookies(protocol):
    assert Attacked(protocol, "idle", 100_000, max_connections=20).outcome.status == "timeout"


@pytest.mark.parametrize("puzzles", [True, False])
def test_puzzles_move_the_work_to_the_attacker(puzzles):
    run = Attacked("minimalt", "costly", 10**6, puzzles=puzzles, exchange_rate=40)
    assert (run.cpu_time > run.outcome.server_cpu_s * SECOND) == puzzles


def test_a_costly_tls_handshake_costs_the_server_more_than_the_attacker():
    run = Attacked("tls13", "costly", 500_000)
    assert run.outcome.server_cpu_s * SECOND > 2 * run.attacker.cpu_time


@pytest.mark.parametrize(
    ("key", "value", "named"),
    [
        ("attack", "idel", "Did you mean idle"),
        ("bandwidth", "1Tbit", "bandwidth"),
        ("cores", 65, "cores"),
        ("addresses", 0, "addresses"),
    ],
)
def test_a_bad_attack_is_refused_by_name(key, value, named):
    with pytest.raises(InputError, match=named):
        parse(Attacker, {"attack": "idle", "bandwidth": "1Mbit", key: value})


def test_an_attack_outlives_the_key_that_the_server_first_published():
    bed = Attacked("minimalt", "idle", 1000).bed  # a tunnel every 8 s or so, each held for 270
    held = []
    for _ in range(2):
        bed.wait(1200 * SECOND)
        held.append(len(bed.server.memory.entries))
    assert held[1] > held[0] / 2 > 10


def flooded(protocol, attack, seconds=1, bandwidth=100_000, addresses=1, response=1000, **keys):
    """With the packets that reached the server once the attack had begun."""
    bed = Testbed(Conditions.of(rtt=20 * MS, **keys))
    bed.serve(protocol, Service(bytes(100), bytes(response)))
    attacker = bed.attack(ATTACKS[attack], Bandwidth(bandwidth), 2, addresses=addresses)
    bed.clock.run(attacker.ready)
    bed.reset_counters()
    bed.network.servers.on_receive.append((packets := []).append)
    bed.wait(seconds * SECOND)
    return bed, attacker, packets


class ThreePorts(Tls13):
    def serve(self, host, service):
        super().serve(host, service)
        host.tcp.listen(22, StreamProtocol)
        host.udp.bind(self, 53)

    def datagram_received(self, data, sender):
        pass


@pytest.mark.parametrize("attack", ATTACKS)
@pytest.mark.parametrize(
    ("protocol", "ports"),
    [("turbotls", {(TCP, 4433), (UDP, 4433)}), (ThreePorts, {(TCP, 443), (TCP, 22), (UDP, 53)})],
)
def test_an_attack_reaches_every_port_that_the_server_listens_on(protocol, ports, attack):
    assert set(map(port_of, flooded(protocol, attack)[2])) == ports


@pytest.mark.parametrize("protocol", ["tls13", "quic"])
def test_an_attacker_holds_as_many_connections_as_its_addresses_are_allowed(protocol):
    held = {}
    for count in (2, 6):
        bed, _, packets = flooded(protocol, "idle", 2, 300_000, count, per_address=2)
        held[count] = bed.server.memory.used
        assert len(set(map(source_of, packets))) == count
    assert held[6] == pytest.approx(3 * held[2], rel=0.3)


@pytest.mark.parametrize(("protocol", "stage"), [("tls13", "tls"), ("quic", "quic")])
def test_a_stalled_handshake_holds_what_an_answered_hello_does(protocol, stage):
    bed, attacker, _ = flooded(protocol, "stalled")
    each = bed.network.profile.sizes[f"{stage}.handshake"]
    assert bed.server.memory.used == pytest.approx(attacker.attempts * each, rel=0.3)
    assert not any("verify" in name for name in attacker.bots[0].cpu.time_by_operation)


@pytest.mark.parametrize("protocol", ["tcp", "tls13", "quic", "minimalt", "tcpcrypt-rfc"])
def test_a_slow_reader_keeps_a_response_in_memory_and_is_never_idle_enough_to_evict(protocol):
    bed = Testbed(Conditions.of(rtt=20 * MS))
    bed.serve(protocol, Service(b"request", bytes(100_000)))
    bed.attack(ATTACKS["slow"], Evenly(1))
    for _ in range(100):
        bed.wait(300 * MS)
        assert not bed.server.connections.evict()
    assert bed.server.memory.used > 30_000


@pytest.mark.parametrize("defences", ["operator", "protocol"])
def test_a_slow_reader_keeps_its_own_pace_whatever_the_defences(defences):
    def held(gap):
        attacker = {"attack": "slow", "bandwidth": "1bit", "read-gap": gap}
        bed = Testbed(Conditions.of(defences=defences, attacker=parse(Attacker, attacker)))
        bed.run("tcp", Request(response=100_000, start=5 * SECOND))
        return bed.server.memory.used

    assert (held("2s") - held("500ms")) / 1448 == pytest.approx(5 / 0.5 - 5 / 2, abs=1)


@pytest.mark.parametrize("suite", ["p256", "pq"])
@pytest.mark.parametrize(
    ("protocol", "own"), [("utls", {}), ("turbotls", {}), ("quic", {"retry": True})]
)
def test_no_attack_buys_more_signatures_for_a_byte_than_costly(protocol, own, suite):
    def signing(attack):
        bed, attacker, _ = flooded(protocol, attack, bandwidth=400_000, suite=suite, own=own)
        times = bed.server.cpu.time_by_operation
        return sum(times[name] for name in times if "sign" in name) / attacker.bytes_sent, attacker

    most, attacker = signing("costly")
    assert not any("keygen" in name for name in attacker.bots[0].cpu.time_by_operation)
    assert most > 1.2 * signing("idle")[0] > 0 and most > 0.95 * signing("stalled")[0]
