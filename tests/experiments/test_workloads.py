"""Every workload on every protocol, and whether each protocol offers what it says."""

from dataclasses import replace

import pytest

from experiments import compare, kit
from experiments.config import Attacker, Conditions, InputError, parse
from experiments.config.keys import STATES
from experiments.contenders import EVERY_NAME, NAMES, contender
from experiments.contenders.tcp import PlainTcp
from experiments.contenders.udp import Udp
from experiments.testbed import Testbed
from experiments.workloads import (
    Bulk,
    Contender,
    Messages,
    Page,
    Request,
    Service,
    Unsupported,
    Voice,
    emodel,
)
from experiments.workloads.service import WRONG_BYTES
from protocols.runtime import MS, SECOND
from protocols.streams import Layer
from sim import Seeds
from tests.support import Tamper

CLEAN = Conditions.of(rtt=40 * MS)
LOSSY = CLEAN.at(loss=0.05)
EVERY = {name: contender(name) for name in EVERY_NAME}
STREAMS = {"quic", "minimalt", "ucobs", "utls"}
UNORDERED = {name for name, kind in EVERY.items() if kind.offers.unordered}
ON_A_STREAM = set(EVERY) - {"udp", "mctiny"}
PACED = Messages(count=30, interval=5 * MS, streams=3)
PAGE = Page(objects=(3000, 0, 20_000, 500, 500))
# Each with the protocols that can run it.
WORKLOADS = {
    "request": (Request(), set(NAMES)),
    "bulk down": (Bulk(size=40_000), set(NAMES)),
    "bulk up": (Bulk(size=40_000, direction="up"), ON_A_STREAM),
    "messages": (PACED, ON_A_STREAM | UNORDERED),
    "flood up": (Messages(count=40, size=900, interval=0, direction="up"), ON_A_STREAM | UNORDERED),
    "ordered": (PACED.at(delivery="ordered", established=True), ON_A_STREAM),
    "streams": (PACED.at(delivery="streams"), STREAMS),
    "streams up": (PACED.at(delivery="streams", direction="up", interval=0), STREAMS),
    "unordered": (PACED.at(delivery="unordered", established=True), UNORDERED),
    "voice": (Voice(duration=400 * MS), ON_A_STREAM | UNORDERED),
    "page": (PAGE, ON_A_STREAM),
    "page on streams": (PAGE.at(delivery="streams"), STREAMS),
}


@pytest.mark.parametrize("name", EVERY)
@pytest.mark.parametrize("kind", WORKLOADS)
def test_a_workload_delivers_under_loss_or_says_why_it_cannot(kind, name):
    workload, able = WORKLOADS[kind]
    # Each of McTiny's exchanges has two thousand packets.
    for trial, state in enumerate(STATES[:1] if name == "mctiny" else STATES):
        bed = Testbed(LOSSY, Seeds(trial=trial))
        outcome = bed.run(EVERY[name], workload.at(state=state))
        if name not in able:
            assert (outcome.status, outcome.measurement) == ("unsupported", None)
            assert EVERY[name].title in outcome.reason
            continue
        found = outcome.measurement
        assert (outcome.status, outcome.reason) == ("ok", None), state
        assert found.first_send_s < found.first_byte_s <= found.complete_s
        assert found.delivery == (getattr(workload, "delivery", None) or found.delivery)
        if isinstance(workload, Page):
            assert sorted(found.last_bytes) == [0, 1, 2, 3, 4]
        elif isinstance(workload, Messages | Voice):
            may_lose = found.delivery == "unordered" and not EVERY[name].offers.reliable_unordered
            assert len(found.arrived) >= found.count * (0.7 if may_lose else 1)
            assert min(found.delays) >= 20 * MS
            assert found.delivery != "ordered" or list(found.arrived) == sorted(found.arrived)


@pytest.mark.parametrize(
    ("name", "messages", "page"),
    [
        ("tls13", ["ordered", "ordered", "ordered"], "ordered"),
        ("minimalt", ["ordered", "streams", "ordered"], "streams"),
        ("quic", ["unordered", "streams", "ordered"], "streams"),
        ("utls", ["unordered", "streams", "unordered"], "streams"),
    ],
)
def test_the_default_delivery_is_the_best_that_is_offered(name, messages, page):
    workloads = (Messages(count=3), PACED, Messages(count=3, size=3000), PAGE)
    used = [Testbed(CLEAN).run(name, each).measurement.delivery for each in workloads]
    assert used == [*messages, page]


@pytest.mark.parametrize(
    ("name", "delivery"),
    [(name, "unordered") for name in sorted(UNORDERED)]
    + [(name, "streams") for name in sorted(STREAMS - {"minimalt"})],  # its tunnel has one order
)
def test_later_messages_pass_a_lost_one(name, delivery):
    large = iter(range(1000))
    lose = Tamper(lambda packet: [] if len(packet) > 600 and next(large) == 10 else [packet])
    workload = PACED.at(size=600, streams=8, delivery=delivery, established=True)
    found = Testbed(CLEAN.at(faults_down=(lose,))).run(EVERY[name], workload).measurement
    assert max(found.delays) > 50 * MS
    assert list(found.arrived) != sorted(found.arrived) or len(found.arrived) == 29


@pytest.mark.parametrize("name", NAMES)
def test_a_server_speaks_first_or_is_refused(name):
    network = kit.network()
    client, server = network.add_client(), network.add_server()
    protocol = kit.protocol(name)
    hello = Service(b"", b"hello")

    def greeted():
        protocol.serve(server, hello)
        protocol.prepare(client, server.address)
        visit = kit.visit(
            client, lambda app: protocol.connect(client, server.address, app), hello, 5 * SECOND
        )
        return network.clock.run(network.clock.process(visit))[1].received

    if name == "mctiny":
        with pytest.raises(Unsupported):
            greeted()
        protocol.offers = replace(protocol.offers, server_first=True)
        assert greeted() == 0  # so the refusal is true
    else:
        assert protocol.offers.server_first and greeted() == 5


@pytest.mark.parametrize("name", EVERY)
def test_streams_are_offered_by_exactly_those_that_can_open_one(name):
    kind = EVERY[name]
    assert kind.offers.streams == (kind.open_stream is not Contender.open_stream)


def test_unordered_messages_never_become_a_stream():
    class Boasting(PlainTcp):
        offers = replace(PlainTcp.offers, unordered=True)

    with pytest.raises(TypeError, match="must take the application out"):
        Testbed(CLEAN).run(Boasting, Messages())


@pytest.mark.parametrize("objects", [[], ["1B"] * 20_001, ["300MB"] * 2])
def test_a_page_has_limits(objects):
    with pytest.raises(InputError, match="must be"):
        parse(Page, {"objects": objects})


def test_mctiny_takes_as_long_a_request_as_it_says():
    most = EVERY["mctiny"].offers.upload
    assert Testbed(CLEAN).run("mctiny", Request(request=most)).status == "ok"
    assert Testbed(CLEAN).run("mctiny", Request(request=most + 1)).status == "unsupported"


@pytest.mark.parametrize(("name", "most"), [("udp", 1472), ("utls", 16_384)])
@pytest.mark.parametrize("direction", ["down", "up"])
def test_an_unordered_message_that_does_not_fit_is_unsupported(name, most, direction):
    workload = Messages(size=most, count=2, direction=direction, delivery="unordered")
    assert Testbed(CLEAN).run(EVERY[name], workload).status == "ok"
    outcome = Testbed(CLEAN).run(EVERY[name], workload.at(size=most + 1))
    assert outcome.status == "unsupported" and f"{most:,} bytes" in outcome.reason


class Flipping(Layer):
    def data_received(self, data):
        super().data_received(data[:-1] + bytes([data[-1] ^ 1]))


class Corrupting(PlainTcp):
    def client_side(self, host, application):
        return Flipping(application)


@pytest.mark.parametrize("workload", [Bulk(), PACED, Voice(), PAGE])
def test_one_wrong_bit_fails_the_trial(workload):
    outcome = Testbed(CLEAN).run(Corrupting, workload)
    assert outcome.status == "failed" and WRONG_BYTES in outcome.reason


@pytest.mark.parametrize("workload", [Bulk(), Bulk(direction="up"), PACED, Voice(), PAGE])
def test_on_a_dead_path_nothing_is_ok(workload):
    outcome = Testbed(CLEAN.at(loss=1)).run("tcp", workload.at(timeout=3 * SECOND))
    assert (outcome.status, outcome.complete_s) == ("timeout", None) and outcome.reason


def test_a_lost_greeting_on_udp_is_sent_again():
    found = Testbed(CLEAN.at(drop="up:1")).run(Udp, PACED).measurement
    assert len(found.arrived) == 30 and 1 < found.first_byte_s < 1.1


@pytest.mark.parametrize("name", sorted(STREAMS))
def test_hundreds_of_streams_open_and_close(name):
    bed = Testbed(CLEAN)
    assert bed.run(name, Page(objects=(100,) * 300)).status == "ok"
    during = bed.server.memory.used
    bed.finish()
    assert bed.server.memory.used < during


@pytest.mark.parametrize("name", ["tcp", *sorted(STREAMS)])
def test_a_flood_waits_for_room_and_fills_the_link(name):
    delivery = "ordered" if name == "tcp" else "streams"
    workload = Messages(size=1000, count=1000, interval=0, streams=2, delivery=delivery)
    found = Testbed(CLEAN.at(rate="4Mbit")).run(name, workload).measurement
    assert 2 < found.complete_s < 2.8 and found.written[-1] > 500 * MS


@pytest.mark.parametrize("direction", ["down", "up"])
def test_goodput_nears_the_rate_of_its_direction(direction):
    slow = CLEAN.at(**{f"rate_{direction}": "2Mbit"})
    found = Testbed(slow).run("tcp", Bulk(direction=direction)).measurement
    assert found.goodput_bps == pytest.approx(2e6 * 1448 / 1500, rel=0.04)


@pytest.mark.parametrize("name", sorted(ON_A_STREAM))
def test_later_requests_take_one_round_trip_on_the_same_connection(name):
    row = Testbed(CLEAN).run(name, Request(response=1000, count=3, gap=2 * SECOND)).row
    assert row["later_requests_s"] == pytest.approx([0.04, 0.04], abs=0.002)
    one = Testbed(CLEAN).run(name, Request(response=1000))
    assert row["complete_s"] == pytest.approx(one.complete_s + 4.08, abs=0.005)
    assert row["stall_s"] < 0.045  # a gap is none


@pytest.mark.parametrize("direction", ["down", "up"])
def test_goodput_over_time_adds_up_to_the_transfer(direction):
    row = Testbed(CLEAN.at(rate="2Mbit")).run("tls13", Bulk(size=99_999, direction=direction)).row
    *whole, last = row["goodput_over_time_bps"]
    step = row["goodput_step_s"]
    bits = step * sum(whole) + last * (row["complete_s"] - step * len(whole))
    assert bits / 8 == pytest.approx(99_999, abs=1) and 40 <= len(whole) < 100


def test_a_transfer_for_a_time_ends_then():
    row = Testbed(CLEAN.at(rate="2Mbit")).run("tcp", Bulk(duration=3 * SECOND)).row
    assert row["complete_s"] == 3
    assert row["goodput_bps"] == pytest.approx(2e6 * 1448 / 1500 * 2.92 / 3, rel=0.02)


def test_messages_report_ranks_of_delay_and_the_shares_late_and_lost():
    conditions = CLEAN.at(drop="down:10,11", reorder=0.1, reorder_delay=30 * MS)
    outcome = Testbed(conditions).run("udp", Messages(count=200))
    row = outcome.row
    held = sum(45 * MS < delay < SECOND for delay in outcome.measurement.delays)
    assert 10 < held < 35 and (row["late_share"], row["lost_share"]) == (held / 200, 0.01)
    assert [row[f"delay_p{p}_s"] for p in (50, 95)] == pytest.approx([0.02, 0.05], abs=0.001)


@pytest.mark.parametrize(
    ("delay", "loss", "score"),
    [(0, 0, 4.409), (150, 0, 4.328), (300, 0, 3.719), (500, 0, 2.828), (250, 0.005, 3.563)],
)
def test_the_e_model_agrees_with_flent(delay, loss, score):
    """As `flent.util.mos_score` gives them, which takes Bpl as 4.3."""
    assert emodel.mos(emodel.rating(delay, loss, bpl=4.3)) == pytest.approx(score, abs=0.002)


def test_a_call_is_rated_by_its_buffer_its_losses_and_their_bursts():
    def call(buffer=60, **keys):
        voice = Voice(duration=1900 * MS, jitter_buffer=buffer * MS)
        return Testbed(CLEAN.at(**keys)).run("udp", voice).row

    apart, together = call(drop="down:10,30,50,70"), call(drop="down:10,11,12,13")
    assert (apart["burst_lengths"], together["burst_lengths"]) == ([1, 1, 1, 1], [4])
    assert call()["mos"] == pytest.approx(emodel.mos(emodel.rating(20 + 20 + 60, 0)), abs=0.001)
    assert call()["mos"] > apart["mos"] > together["mos"]
    assert call(5, jitter=15 * MS)["late_share"] > 0.4 > call(jitter=15 * MS)["late_share"] == 0
    assert call(rtt=600 * MS)["late_share"] == 0 and call(rtt=600 * MS)["mos"] < 3.5


@pytest.mark.parametrize("workload", [Bulk(size=50_000), PACED, Voice(duration=100 * MS)])
@pytest.mark.parametrize("name", ["tls13", "quic"])
def test_strangers_at_the_server_take_no_part_in_the_run(name, workload):
    attacked = CLEAN.at(attacker=Attacker(attack="costly", bandwidth=200_000))
    outcome = Testbed(attacked).run(name, workload.at(start=300 * MS))
    assert (outcome.status, outcome.row.get("lost_share", 0)) == ("ok", 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"size": "1MB"},
            "size is for the workload bulk or messages or voice, and this one is req",
        ),
        ({"workload": "bulk", "size": "1MB", "duration": "1s"}, "Give only one"),
        ({"workload": "vocie"}, "Did you mean voice"),
        ({"gap": "1s"}, "gap needs count"),
    ],
)
def test_a_key_that_would_do_nothing_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        kit.trial("tcp", **options)


@pytest.mark.parametrize("direction", ["down", "up"])
def test_a_timed_transfer_resumes_though_a_full_handshake_would_outlast_it(direction):
    timed = {"workload": "bulk", "duration": "800ms", "direction": direction}
    table = compare("tfo", "quic", path="satellite", state="resumed", **timed)
    assert list(table["status"]) == ["ok", "ok"] and list(table["complete_s"]) == [0.8, 0.8]
