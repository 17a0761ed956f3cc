"""The flood study: small attacks, run afresh and held against queueing formulas."""

from dataclasses import replace

import pandas as pd
import pytest

import experiments
from experiments.config import InputError
from experiments.report.tables import cells
from experiments.studies.dos import EXPERIMENT
from experiments.studies.dos.parameters import DosParameters
from experiments.studies.dos.probe import Prober
from experiments.studies.dos.target import Case
from experiments.studies.dos.thresholds import cheapest, denies, thresholds
from protocols.runtime import SECOND
from protocols.tcp import Limits
from sim import Profile, Seeds
from tests.support import ROOT, measured

PROFILE = Profile.named("default")
SYN_BITS = 60 * 8
ONE_CHOICE = {"attacker_cores": 4, "addresses": 1000, "size_scales": 1, "unscaled": "none"}


def prober(protocol, defences, attack, clients=12, **changes):
    case = Case(protocol, attack, None, "p256", defences, 2 * SECOND, 4, 1000, 125, 1.0)
    return Prober(DosParameters(clients=clients), replace(case, **changes), Seeds())


def study(**settings):
    parameters = EXPERIMENT.configure(False, ONE_CHOICE | {"clients": 12} | settings)
    return pd.DataFrame(measured(EXPERIMENT, parameters))


@pytest.mark.parametrize(
    ("case", "seconds"),
    [
        (("tcp", "none", "spoofed"), 1 + 2 + 4 + 8 + 16 + 32),
        (("tls13", "operator", "stalled"), 60),
        (("tls13", "operator", "idle"), 75),
        (("tls13", "protocol", "idle"), 300),
        (("tls13", "protocol", "slow"), 300),
        (("minimalt", "protocol", "idle"), 180 + 90),
        (("tls13", "operator", "costly"), 0),
    ],
)
def test_the_wait_outlasts_the_state_that_an_attempt_leaves(case, seconds):
    assert seconds <= prober(*case).hold / SECOND <= seconds + 1


def test_half_are_denied_when_syns_come_twice_as_fast_as_the_queue_frees_them():
    """Erlang's loss formula, for a large queue. A client's second SYN raises it by 1.7 at most."""
    table = study(protocols="tcp", attacks="spoofed", defences="none")
    (found,) = thresholds(table).itertuples()
    erlang = 2 * Limits.syn_queue / 63 * SYN_BITS
    assert found.low < 1.7 * erlang and erlang < found.high < 4 * found.low
    assert found.attempt_rate == pytest.approx(found.sent / SYN_BITS, rel=0.2)
    assert (found.ran_out, table["trial"].nunique()) == ("a table", 6)


def test_idle_connections_fill_memory_by_littles_law():
    run = prober("tls13", "operator", "idle").run(300_000)
    each = PROFILE.sizes["tcp.connection"] + PROFILE.sizes["tls.session"]
    assert run["server_bytes"] == pytest.approx(run["attempt_rate"] * 75 * each, rel=0.2)


def test_a_threshold_on_memory_halves_when_sizes_double():
    changes = {
        "size_scales": "1,0.5,2",
        "trials": 1,
        "longest_wait": "10s",
        "scale": 50,
        "clients": 3,
    }
    table = study(protocols="tls13", attacks="stalled", defences="protocol", **changes)
    found = thresholds(table)
    half, usual, double = (cheapest(found, v).iloc[0] for v in ("sizes ×0.5", "", "sizes ×2"))
    assert usual["ran_out"] == "memory"
    assert half["sent"] > 1.3 * usual["sent"] > 1.3**2 * double["sent"] > half["sent"] / 4


def test_eviction_turns_an_attack_on_memory_into_a_race():
    assert denies(prober("tls13", "protocol", "stalled").run(10**6))
    assert prober("tls13", "operator", "stalled").run(10**6)["served"] == 12


def test_a_slow_reader_that_waits_longer_than_eviction_does_is_evicted():
    case = Case("tls13", "slow", None, "p256", "operator", 2 * SECOND, 4, 1000, 125, 1.0)
    paces = (DosParameters(clients=6, operator_read_gap=gap) for gap in ("800ms", "10s"))
    assert [denies(Prober(each, case, Seeds()).run(10**7)) for each in paces] == [True, False]


def test_thresholds_are_shown_to_two_figures():
    shown = cells(experiments.load(ROOT / "results/paper/dos").summary)["Mbit/s"]
    assert shown.str.match(r"0\.0\d").any() and not shown.str.match(r"\d{3}\.").any()


def test_few_addresses_cannot_fill_more_than_half_the_memory():
    runs = [prober("tls13", "operator", "idle", addresses=n).run(3 * 10**6) for n in (10, 1000)]
    assert runs[0]["memory_load"] < 0.7 < runs[1]["memory_load"]


def test_a_syn_flood_strips_tcpcrypt_while_cookies_keep_it_serving():
    runs = map(prober("tcpcrypt", "protocol", "spoofed", clients=3).run, (10_000, 200_000))
    assert [(run["served"], run["fell_back"]) for run in runs] == [(3, False), (3, True)]


def test_garbage_denies_no_more_when_it_is_scaled_further():
    """A full core lets in the share of packets that it has time for, whatever the scale."""
    cost = PROFILE.costs["packet.receive"][0] + PROFILE.costs["packet.send"][0]
    twice = 2 * 56 * 8 * SECOND // cost  # each draws an ACK
    for scale in (200, 50):
        run = prober("tcp", "operator", "garbage", 100, scale=scale, patience=SECOND // 5).run(
            twice
        )
        assert run["served"] == pytest.approx(100 / 2**2, abs=13)  # a SYN and a request get in


def test_each_transport_is_tried_and_each_attack_has_its_row():
    table = study(protocols="turbotls", attacks="spoofed", defences="off", trials=1, steps=2)
    (row,) = EXPERIMENT.summary(table).to_dict("records")
    assert set(table["transport"]) == {"tcp", "udp"}
    assert (row["defences"], row["note"], row["ran out"]) == ("none", "TCP", "a table")


def test_a_level_that_changes_nothing_takes_the_threshold_of_the_last():
    settings = {"protocols": "tls13", "attacks": "stalled", "defences": "protocol,none", "steps": 2}
    first, second = EXPERIMENT.summary(study(**settings, clients=3)).to_dict("records")
    assert (first["same as"], second["same as"]) == ("", "protocol")
    assert first["Mbit/s low"] < first["Mbit/s"] == second["Mbit/s"] <= first["Mbit/s high"]


def test_a_flood_too_slow_for_puzzles_is_found_although_a_fast_one_fails():
    settings = {"defences": "operator,protocol", "clients": 4, "steps": 1, "trials": 1}
    found = thresholds(study(protocols="minimalt", attacks="spoofed", **settings))
    assert list(found["sent"] < 2e7) == [False, True]


def test_a_server_that_nothing_denies_is_summarised_and_drawn():
    settings = {"clients": 3, "steps": 1, "trials": 1, "rate": "100Mbit"}
    table = study(protocols="minimalt", attacks="costly", defences="protocol", **settings)
    assert list(EXPERIMENT.summary(table)["ran out"]) == ["nothing"]
    assert all(draw(table).axes for draw in EXPERIMENT.figures.values())


@pytest.mark.parametrize("setting", [{"rate": "1Mbit"}, {"memory": "1MB"}, {"rtt": "1s"}])
def test_what_the_method_cannot_measure_is_refused(setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))}.*: "):
        EXPERIMENT.configure(False, setting)


def test_a_quick_run_has_a_row_for_each_attack(tmp_path):
    summary = experiments.run("dos", quick=True, jobs=1, out=tmp_path).summary
    assert summary[["attack", "ran out"]].values.tolist() == [
        ["spoofed", "a table"],
        ["idle", "memory"],
    ]


def test_the_server_that_buffers_keys_runs_out_of_memory_and_not_of_a_table():
    summary = experiments.load(ROOT / "results/paper/dos").summary.set_index(
        ["protocol", "defences", "attack"]
    )
    assert summary.sort_index().loc[("mctiny", "none", "idle"), "ran out"] == "memory"
