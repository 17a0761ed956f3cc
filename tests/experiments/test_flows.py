"""Competing flows of any protocol, and the counts that explain a slow row."""

import pytest

import experiments
from experiments import InputError
from experiments.contenders import NAMES
from experiments.testbed.flows import jain

LINK = {"workload": "bulk", "duration": "2s", "rate": "1Mbit", "rtt": "20ms", "start": "1s"}


def row(protocol="tcp", **options):
    return experiments.compare(protocol, **LINK | options).iloc[0]


def test_jains_index():
    assert [jain(rates) for rates in ([3, 3, 3], [5, 0, 0, 0], [1, 3], [0])] == [1, 0.25, 0.8, None]


@pytest.mark.parametrize("protocol", NAMES)
def test_any_protocol_is_a_flow_and_leaves_tcp_its_half_behind_fq_codel(protocol):
    found = row(
        aqm="fq-codel", rate_up="100Mbit", flows=[{"protocol": protocol}], start="2s", duration="5s"
    )
    (theirs,) = found["flow_goodput_bps"]
    assert theirs > 0.1e6 and 0.4e6 < found["goodput_bps"] < 1.1e6 - theirs
    assert found["fairness"] == jain([theirs, found["goodput_bps"]])


def test_a_flow_that_goes_the_other_way_has_no_part_in_the_index():
    found = row(flows=["kind=udp,rate=100kbit,direction=up"])
    assert found["flow_goodput_bps"] == [pytest.approx(1e5 * 1200 / 1228, rel=0.05)]
    assert found["fairness"] == 1


def test_a_flow_has_its_own_round_trip_and_options():
    """In the call's second a flow sends a window or two, or none if its handshake is too long."""

    def sent(flow):
        options = {"workload": "voice", "duration": "20ms", "rate": "100Mbit", "start": "0s"}
        found = row("udp", **options, flows=[{"protocol": "tls13", "stop": "2s", **flow}])
        return found["flow_goodput_bps"][0]

    assert sent({"rtt": "600ms"}) == 0
    assert 0 < 3 * sent({"rtt": "200ms"}) < sent({"rtt": "200ms", "initial-window": 100})


def test_a_flow_is_measured_only_while_it_is_there():
    flows = ["kind=udp,rate=200kbit,stop=2s", "kind=udp,rate=200kbit,stop=500ms"]
    found = row(flows=flows, rate="4Mbit")
    assert found["flow_goodput_bps"] == [pytest.approx(2e5, rel=0.1), None]


def test_the_queues_delay_is_that_of_its_packets():
    """Twice the link's rate keeps the queue full, and half of what is sent is dropped."""
    found = row("udp", workload="voice", duration="1s", queue=10, flows=["kind=udp,rate=2Mbit"])
    assert found["queue_delay_s"] == pytest.approx(10 * 1228 * 8 / 1e6, rel=0.25)
    assert found["queue_drops"] > 200


@pytest.mark.parametrize(
    ("flow", "message"),
    [
        ({"protocol": "mctiny", "direction": "up"}, "mctiny cannot go up"),
        ("protocol=quick", "Did you mean quic"),
        ("protocol=quic,kind=udp", "Give only one"),
        ("protocol=quic,sack=off", "unknown key 'sack'"),
        ("protocol=udp", "needs a rate"),
        ("kind=udp,rate=1Mbit,cc=bbr", "cc is not for a flow of udp"),
        ("protocol=quic,pacing=maybe", "must be on or off"),
        ("kind=clients", "makes one request"),
    ],
)
def test_a_bad_flow_is_refused(flow, message):
    with pytest.raises(InputError, match=message):
        row(flows=[flow])


@pytest.mark.parametrize("protocol", sorted(set(NAMES) - {"mctiny"}))
def test_a_row_that_a_loss_slowed_counts_a_repair_or_a_fallback(protocol):
    def run(**options):
        return experiments.compare(protocol, response="3kB", state="cold", **options).iloc[0]

    clean = run()
    assert clean[["queue_drops", "retransmissions", "timeouts"]].tolist() == [0, 0, 0]
    for drop in ("up:1", "up:2", "up:3", "down:1", "down:2", "down:3", "down:4"):
        found = run(drop=drop)
        if found["complete_s"] > clean["complete_s"] + 0.15 and not found["fallback"]:
            assert found["retransmissions"] or found["timeouts"], drop


def test_the_table_shows_troubles_only_where_there_are_some(command):
    assert "drops" not in command("compare tcp")
    header = command("compare tcp --queue 2 --response 100kB").splitlines()[3]
    assert "drops" in header and "missions" in header


def test_another_client_s_fallback_is_not_the_measured_one_s():
    """TurboTLS takes two round trips, and at least three once it has fallen back."""
    others = {"flows": [{"kind": "clients", "count": 5}], "start": "1s"}
    table = experiments.compare("turbotls", loss="2%", trials=4, **others)
    is_quick = table["complete_s"] < 0.25
    assert is_quick.any() and table.loc[is_quick, "fallback"].isna().all()
    assert table["fallback"].notna().any()
