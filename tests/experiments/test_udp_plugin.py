"""The protocol over UDP in examples/rudp.py."""

import re

import pytest

import experiments
from experiments import kit
from experiments.workloads.flows import BulkSource, Counting
from experiments.workloads.service import Program
from tests.support import save_examples

RUDP = "rudp:Rudp"


@pytest.fixture(autouse=True)
def examples(command, tmp_path):
    save_examples(tmp_path)


def test_it_imports_only_the_kit(tmp_path):
    modules = re.findall(r"(?m)^(?:from|import) (\S+)", (tmp_path / "rudp.py").read_text())
    assert modules == ["struct", "experiments.kit"]


def test_it_conforms_on_hostile_paths():
    assert [p for trial in range(40) for p in experiments.check_protocol(RUDP, trial)] == []


@pytest.mark.parametrize(("window", "round_trips"), [(10, 3), (50, 1)])
def test_its_slow_start_doubles_the_initial_window(window, round_trips):
    """41 packets take windows of 10, 20 and 11."""
    path = {"rtt": "100ms", "rate": "1Gbit", "cpu": "free"}
    row = experiments.compare(RUDP, response="60kB", initial_window=window, **path).iloc[0]
    assert row["complete_s"] == pytest.approx(0.1 * round_trips, abs=0.005)


def test_it_has_the_event_log_and_a_breakdown():
    path = {"response": "60kB", "rate": "1Gbit"}
    row = experiments.breakdown(RUDP, **path).iloc[0]
    assert (row["propagation"], row["window"]) == pytest.approx((0.1, 0.2), abs=0.001)
    events = experiments.events(RUDP, drop="down:5", **path)
    assert events["retransmission"].sum() == 1 and events["ssthresh_bytes"].notna().any()


def test_it_obeys_the_controller():
    """BBR does not take random loss for congestion."""
    reno, bbr = (
        experiments.compare(RUDP, response="1MB", loss="3%", cc=cc).iloc[0]
        for cc in ("reno", "bbr")
    )
    assert (reno["status"], bbr["status"]) == ("ok", "ok")
    assert bbr["complete_s"] < reno["complete_s"] / 2


def test_an_endless_flow_fills_the_link():
    network, rudp, sink = kit.network(rtt="20ms", rate="5Mbit"), kit.protocol(RUDP), Counting()
    client, server = network.add_client(), network.add_server()
    rudp.serve(server, Program(lambda: sink))
    client.run(lambda: rudp.connect(client, server.address, BulkSource()))
    network.clock.run(2 * kit.SECOND)
    assert 4e6 < sink.received * 8 / 2 < 5e6
