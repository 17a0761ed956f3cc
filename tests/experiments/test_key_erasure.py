"""What the thieves read, that each of their ways in works, and that no key outlives the store's."""

import gc
from types import FunctionType, ModuleType

import pytest
from pandas import DataFrame

import experiments
from experiments.config import InputError, Options
from experiments.contenders import NAMES, contender
from experiments.studies.key_erasure import EXPERIMENT
from experiments.studies.key_erasure.scene import RSA, TARGETS, Scene
from experiments.workloads import Contender
from protocols.runtime import SECOND, Secret
from sim import Seeds
from sim.clock import Clock
from sim.network import Side
from tests.support import ROOT, measured

GAP = 60 * SECOND
TLS_13 = ["tls13", "tls13-tfo", "turbotls", "utls", "quic", "kemtls", "kemtls-pdk"]
TCPCRYPT = ["tcpcrypt", "tcpcrypt-rfc"]


def findings(**settings):
    parameters = EXPERIMENT.configure(False, {"duration": "40min", "step": "10min"} | settings)
    table = DataFrame(measured(EXPERIMENT, parameters))
    return EXPERIMENT.summary(table).set_index("protocol")


def scene(protocol, history, seconds):
    made = Scene(protocol, history, GAP, Seeds())
    made.run_until(seconds * SECOND)
    return made


def test_every_protocol_that_encrypts_has_a_thief():
    assert {name for name in NAMES if contender(name)(Options(), Seeds()).suite} <= set(TARGETS)


def test_the_reference_run():
    found = experiments.load(ROOT / "results/paper/key-erasure").summary.set_index("protocol")
    everything = "all 60 min"
    expected = {name: ["nothing"] * 3 + [everything] for name in TLS_13 + TCPCRYPT} | {
        RSA: [everything] * 4,
        "tls12": ["nothing", "30 min", "30 min", everything],
        "tls12-false-start": ["nothing", "30 min", "30 min", everything],
        "minimalt": ["30 min", "30 min", "30 min", "30 min, later 39 s"],
        "mctiny": ["8 min", "8 min", everything, "does not apply"],
    }
    assert found.drop(columns="control read").T.to_dict("list") == expected


def test_a_returning_client_is_read_for_as_long_as_the_servers_secrets_last():
    found = findings(histories="returning", return_gap="200s")["returning"].to_dict()
    assert found == dict.fromkeys(TLS_13 + TCPCRYPT, "nothing") | {
        RSA: "all 40 min",
        "tls12": "30 min",
        "tls12-false-start": "30 min",
        "minimalt": "30 min",
        "mctiny": "all 40 min",
    }


@pytest.mark.parametrize("protocol", [name for name in TARGETS if name != "mctiny"])
def test_an_open_connection_is_read_from_its_start(protocol):
    run = Scene(protocol, "open", 20 * SECOND, Seeds())
    run.run_until(70 * SECOND)
    assert len(run.read_with(run.server.keys.seize())) == len(run.messages) == 8
    other = scene(protocol, "closed", 3)  # the same long-lived keys, and no session
    assert bool(run.read_with(other.server.keys.seize())) == (protocol in (RSA, "minimalt"))


@pytest.mark.parametrize(
    ("protocol", "messages"),
    [(name, 1) for name in TLS_13 if name != "utls"] + [(name, 2) for name in TCPCRYPT],
)
def test_a_cached_secret_opens_the_next_connection_and_not_the_last(protocol, messages):
    """A ticket's key opens only the early data, which is the request."""
    run = scene(protocol, "returning", 30)
    loot = run.server.keys.seize()
    run.run_until(GAP + 30 * SECOND)
    assert run.read_with(loot) == [GAP] * messages


def test_kemtls_s_long_term_key_opens_only_a_handshake_that_was_under_way():
    run = Scene("kemtls", "closed", GAP, Seeds())
    run.run_until(SECOND // 5)  # the server has sent its certificate
    loot = run.server.keys.seize()
    run.run_until(3 * SECOND)
    key = [each for each in loot if each[0].startswith("kemtls")]
    assert len(run.read_with(loot)) == 2
    assert run.read_with(key) == run.read_with([each for each in loot if each not in key]) == []


def test_keys_that_are_not_erased_are_noticed(monkeypatch):
    monkeypatch.setattr(Secret, "erase", lambda _: None)
    found = findings(protocols=TLS_13 + TCPCRYPT, histories="closed", duration="5min", step="5min")
    assert set(found["closed"]) == {"all 5 min"}


def test_a_thief_who_cannot_read_is_not_taken_for_safety(monkeypatch):
    monkeypatch.setitem(TARGETS, "tls13", lambda *_: [b"secret"])
    assert findings(protocols="tls13", histories="closed")["closed"].item() == "control failed"


def reachable(server):
    """The server's own objects. The contender is the experiment's, and knows the client too."""
    found, waiting = {}, [server]
    while waiting:
        each = waiting.pop()
        if id(each) in found or isinstance(each, type | ModuleType | Clock | Side | Contender):
            continue
        found[id(each)] = each
        is_function = isinstance(each, FunctionType)
        waiting += (each.__closure__ or ()) if is_function else gc.get_referents(each)
    return found.values()


@pytest.mark.parametrize("protocol", TARGETS)
def test_an_erased_key_is_nowhere_else_in_the_server(protocol):
    run = scene(protocol, "cached", {"minimalt": 1801, "mctiny": 481}.get(protocol, 3))
    erased = {key for _, key in run.ever_held} - {key for _, key in run.server.keys.seize()}
    objects = reachable(run.server)
    assert erased
    assert not [o for o in objects if isinstance(o, bytes) and any(key in o for key in erased)]
    assert not {type(o).__name__ for o in objects} & {"AesGcm", "AesCbc", "AEAD", "HmacSha1"}


def test_a_quick_run_draws_and_a_protocol_without_keys_is_refused(tmp_path):
    settings = {"protocols": "mctiny,tls13", "histories": "open", "duration": "1min"}
    result = experiments.run("key-erasure", quick=True, settings=settings, jobs=1, out=tmp_path)
    assert list(result.summary["open"]) == ["does not apply", "all 59 s"]
    assert (tmp_path / "key-erasure.png").exists()
    with pytest.raises(InputError, match="unknown protocol 'tcp'"):
        EXPERIMENT.configure(False, {"protocols": "tcp"})
