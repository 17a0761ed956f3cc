"""Events in a run: the path changes, goes out, or gives the client a new address."""

from dataclasses import replace

import pytest

import experiments
from experiments import InputError
from experiments.config import Conditions, Path
from experiments.config.events import Event
from experiments.contenders import EVERY_NAME, NAMES, contender
from experiments.exchange.setups import Setups
from experiments.testbed import Testbed
from experiments.workloads import Bulk, Messages, Page, Request, Voice
from experiments.workloads.pages import Resource
from experiments.workloads.web import PageFile
from protocols.ip.wire import TCP, Packet
from protocols.runtime import MS, SECOND
from protocols.tcp.wire import ACK, SYN, Segment
from sim import Seeds
from sim.capture import Capture

SLOW = Conditions.of(rtt=40 * MS, rate=2_000_000, chain="minimal")
MOVE = Event(400 * MS, new_address=True)
CHAINED = tuple(Resource(100, parent=n - 1 if n else None) for n in range(16))
MIGRATING = {"quic", "minimalt", "mctiny"}
WORKLOADS = {
    "requests": Request(request=20_000, response=20_000, count=3),
    "download": Bulk(size=120_000),
    "upload": Bulk(size=120_000, direction="up"),
    "messages": Messages(count=40),
    "streams up": Messages(count=40, size=900, streams=3, direction="up"),
    "flood": Messages(count=120, size=1000, interval=0),
}


def goodputs(row):
    return row["goodput_over_time_bps"], row["goodput_step_s"]


@pytest.mark.parametrize("name", sorted(set(EVERY_NAME) - {"mctiny"}))
@pytest.mark.parametrize("kind", WORKLOADS)
def test_every_byte_arrives_once_across_moves_at_any_moment(kind, name):
    seeds = Seeds(trial=len(kind + name))
    rng = seeds.stream("test")
    is_lossy = name == "udp" or (name == "quic" and kind in ("messages", "flood"))
    first = rng.randrange(300 * MS)
    second = Event(first + rng.randrange(250 * MS), outage=rng.choice((0, 50 * MS)))
    events = (replace(MOVE, at=first), replace(second, new_address=True))
    row = Testbed(SLOW.at(events=events, loss=0.01), seeds).run(name, WORKLOADS[kind]).row
    if name == "udp" and not WORKLOADS[kind].bears_loss:
        assert row["status"] == "unsupported"
        return
    assert (row["status"], row["reason"], row["events_missed"]) == ("ok", None, 0)
    assert row.get("lost_share", 0) <= (0.9 if is_lossy else 0)


@pytest.mark.parametrize("state", ["cold", "known", "resumed"])
@pytest.mark.parametrize("direction", ["down", "up"])
@pytest.mark.parametrize("at", [10, 50, 70, 110])
def test_quic_s_datagrams_go_on_after_a_move_in_the_handshake(at, direction, state):
    """For longer than the server keeps the connection that was left."""
    bed = Testbed(SLOW.at(events=(replace(MOVE, at=at * MS),)))
    workload = Messages(count=10, interval=10 * SECOND, direction=direction, state=state)
    row = bed.run("quic", workload).row
    assert (row["status"], row["delivery"]) == ("ok", "unordered") and row["lost_share"] <= 0.1


@pytest.mark.parametrize("name", ["udp", "quic", "minimalt", "tls13"])
def test_a_call_goes_on_from_behind_a_nat(name):
    events = ["at=1200ms,new-address=true"]
    call = experiments.compare(
        name, workload="voice", duration="1s", middlebox="nat", events=events
    )
    assert call["lost_share"].item() <= 0.12


@pytest.mark.parametrize("name", NAMES)
def test_a_protocol_migrates_or_connects_again_and_asks_for_the_rest(name):
    def run(*events):
        conditions = SLOW.at(events=events, rate_up=100_000_000, queue_down=10)
        outcome = Testbed(conditions).run(name, Bulk(size=150_000), capture := Capture())
        packets = [Packet.decode(each.data) for each in capture.packets]
        segments = [Segment.decode(each.payload) for each in packets if each.protocol == TCP]
        return outcome, len({s.source_port for s in segments if s.flags & (SYN | ACK) == SYN})

    still, _ = run()
    moved, syns = run(replace(MOVE, at=round(SECOND * still.complete_s) - 200 * MS))
    assert moved.status == "ok" and syns == (0 if name in MIGRATING else 2)
    assert moved.bytes_down < still.bytes_down + 90_000  # it had some 100 kB by then


@pytest.mark.parametrize(
    ("name", "round_trips"), [("udp", 1), ("quic", 1), ("tcp", 2), ("tls13", 2), ("tls12", 3)]
)
def test_a_stall_is_the_outage_and_the_round_trips_of_resuming(name, round_trips):
    """TLS 1.3 resumes with early data, and TLS 1.2 in one round trip of its two."""
    move = Event(1200 * MS, outage=300 * MS, new_address=True)
    bed = Testbed(SLOW.at(rtt=100 * MS, events=(move,)))
    stall = bed.run(name, Voice(duration=SECOND + 500 * MS)).stall_s
    assert stall == pytest.approx(0.3 + 0.1 * round_trips + 0.015, abs=0.03)


@pytest.mark.parametrize("name", ["udp", "tcp"])
def test_a_call_that_never_recovers_stalls_until_its_end(name):
    bed = Testbed(SLOW.at(events=(Event(1500 * MS, outage=60 * SECOND),)))
    assert bed.run(name, Voice(duration=2 * SECOND)).stall_s == pytest.approx(1.5, abs=0.04)


def test_an_event_counts_from_the_measurement_and_changes_the_rate():
    options = {"workload": "bulk", "duration": "4s", "rate": "2Mbit", "rtt": "20ms", "queue": 20}
    events = [{"at": "2 s", "Rate": "1Mbit"}]
    table = experiments.compare("tcp", **options, start="5s", state="resumed", events=events)
    rates, step = goodputs(table.iloc[0])
    before, after = (rates[round(at / step) : round((at + 1) / step)] for at in (1, 3))
    assert sum(before) / len(before) == pytest.approx(2e6 * 1448 / 1500, rel=0.1)
    assert sum(after) / len(after) == pytest.approx(1e6 * 1448 / 1500, rel=0.15)


@pytest.mark.parametrize("rtt", ["2ms", "300ms"])
def test_a_new_delay_holds_for_what_leaves_from_then_on(rtt):
    change = Event(SECOND, Path(rtt=rtt, rate=2_000_000))
    found = Testbed(SLOW.at(events=(change,))).run("udp", Messages()).measurement
    one_way = change.path.rtt // 2
    assert (found.delays[0], found.delays[-1]) == pytest.approx((21 * MS, one_way + MS), abs=MS)
    full = Testbed(SLOW.at(events=(change,))).run("tcp", Bulk(size=400_000))
    assert full.status == "ok"  # with a queue behind the change


def test_an_event_can_add_a_middlebox_or_loss_and_end_it():
    def lost(*events):
        table = experiments.compare("udp", workload="messages", events=list(events))
        return table["lost_share"].item()

    assert lost("at=1100ms,middleboxes=block-udp") == pytest.approx(0.5, abs=0.03)
    assert lost("at=1s,loss=100%", "at=1500ms,loss=0%") == pytest.approx(0.25, abs=0.02)
    assert lost("at=1s,outage=400ms", "at=1200ms,outage=400ms") == pytest.approx(0.3, abs=0.02)
    assert lost("at=500ms,rate=1Mbit") == 0


@pytest.mark.parametrize(
    ("first", "change", "then"),
    [
        ({"rtt": "5ms", "rate": "1Mbit", "loss": "1%"}, {"preset": "lte"}, {"loss": "1%"}),
        ({"preset": "lte", "rate_down": "1Mbit"}, {"rate": "2Mbit"}, {"preset": "lte"}),
        ({"rate": "2Mbit"}, {"rate_up": "1Mbit"}, {"rate": "2Mbit"}),
        ({"rate": "2Mbit", "rate_up": "1Mbit"}, {"rate_down": "3Mbit"}, {"rate_up": "1Mbit"}),
        ({"loss_up": "1%", "aqm": "codel"}, {"loss": "0%"}, {"aqm": "codel"}),
    ],
)
def test_a_change_wins_over_what_came_before_and_keeps_the_rest(first, change, then):
    setups = Setups()
    (event,) = setups.events([{"at": "1s", **change}], first)
    assert event.path == setups.table(Path, then | change)


def test_a_rate_takes_the_place_of_a_trace_and_a_trace_of_a_rate(tmp_path):
    (trace := tmp_path / "link").write_text("1\n")
    events = [{"at": "1s", "rate": "1Mbit"}, {"at": "2s", "link_trace": str(trace)}]
    first, second = (e.path.build() for e in Setups().events(events, {"link_trace": str(trace)}))
    assert (first.down.rate, second.down.mean_rate, second.up.rate) == (1e6, 12e6, 1e6)


def test_a_move_ends_the_dead_spell_of_a_trace(tmp_path):
    (trace := tmp_path / "link").write_text("0 10\n0.5 0\n30 10\n")
    options = {"workload": "messages", "link_trace": trace, "events": ["at=1s,rate=1Mbit"]}
    row = experiments.compare("udp", **options).iloc[0]
    assert (row["lost_share"], row["stall_s"]) == (0, pytest.approx(0.51, abs=0.02))
    assert row["delay_p99_s"] < 0.6


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({"rtt": "5ms"}, "needs a time"),
        ({"at": "1s"}, "needs a key of the path"),
        ({"at": 1, "rtt": "5ms"}, "at needs a unit"),
        ({"at": "1s", "mtu": 1280}, "mtu cannot change"),
        ({"at": "1s", "outtage": "1s"}, "Did you mean outage"),
        ({"at": "1s", "loss-burst": 3}, "at 1 s: loss-burst needs loss"),
    ],
)
def test_a_bad_event_is_refused(event, message):
    with pytest.raises(InputError, match=message):
        experiments.compare("tcp", events=[event])


def test_a_run_that_ends_before_its_event_says_so(command):
    assert "tcp: 1 of 1 ended before an event" in command("compare tcp --event at=5s,outage=1s")


def test_only_those_that_migrate_say_so():
    usual = contender("tcp").migrate
    assert {name for name in EVERY_NAME if contender(name).migrate is not usual} == MIGRATING


@pytest.mark.parametrize("name", ["ucobs", "utls", "quic"])
def test_a_look_up_that_a_move_overtook_opens_no_connection(name):
    """The first query is lost, and is answered when it is sent again, in the middle of the page."""
    conditions = SLOW.at(events=(replace(MOVE, at=MS),), drop="up:1", rtt=400 * MS)
    outcome = Testbed(conditions).run(name, Page(file=PageFile("chain", (CHAINED,))))
    assert (outcome.status, outcome.reason) == ("ok", None)


@pytest.mark.parametrize("name", ["tcp", "ucobs"])
def test_a_hello_that_was_overtaken_on_the_slower_path_displaces_no_connection(name):
    handover = replace(MOVE, at=310 * MS, path=SLOW.path.at(rtt=10 * MS))
    outcome = Testbed(SLOW.at(rtt=300 * MS, events=(handover,))).run(name, Messages(count=20))
    assert (outcome.status, outcome.reason) == ("ok", None)
