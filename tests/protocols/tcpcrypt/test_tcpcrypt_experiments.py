"""The slides' experiments, where a quick run's verdicts are not enough."""

from functools import cache

import pytest
from pandas import DataFrame

from experiments import load
from experiments.catalogue import experiment
from experiments.config import InputError
from experiments.papers.tcpcrypt import batch
from experiments.papers.tcpcrypt.load import deploy
from sim import Profile, Seeds
from tests.support import ROOT, measured

SMALL = {
    "connect": {"setups": "tcp,tcpcrypt-cached,ssl-cached,password"},
    "rates": {"charts": "connections", "clients": 2},
    "batch": {"loads": "0,200,500", "duration": "1ms"},
    "throughput": {"setups": "tcpcrypt", "size": "1MB"},
    "session-id": {},
    "forgery": {},
    "middleboxes": {"paths": 40, "versions": "tcpcrypt"},
}
ALL_FAILED = {
    "connect_ms": float("nan"), "mbit_per_s": float("nan"), "rate": 0.0, "failed": 1,
    "signatures": 0, "waiting_ms": float("nan"), "ids_equal": False,
}  # fmt: skip
FAILED_OUTCOME = {"session-id": "failed", "forgery": "error", "middleboxes": "broken"}


@cache
def table(name, **settings):
    found = experiment(f"tcpcrypt-{name}")
    return DataFrame(measured(found, found.configure(True, SMALL[name] | settings)))


def present(name, rows):
    found = experiment(f"tcpcrypt-{name}")
    assert len(found.summary(rows)) and all(draw(rows).axes for draw in found.figures.values())
    return {claim.id: claim.verdict for claim in found.claims(rows)}


@pytest.mark.parametrize("name", SMALL)
def test_no_claim_holds_when_every_trial_failed(name):
    rows = table(name)
    failed = ALL_FAILED | {"outcome": FAILED_OUTCOME.get(name)}
    verdicts = present(name, rows.assign(**{k: v for k, v in failed.items() if k in rows}))
    assert set(verdicts.values()) == (set() if name in ("throughput", "forgery") else {"differs"})


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("connect", {"setups": "rfc"}),
        ("rates", {"charts": "requests", "clients": 1}),
        ("batch", {"loads": "0"}),
        ("session-id", {"checks": "cmac", "versions": "rfc"}),
        ("middleboxes", {"paths": 1, "versions": "rfc"}),
    ],
)
def test_a_claim_whose_points_were_left_out_is_omitted(name, settings):
    assert not present(name, table(name, **settings))


def test_an_overloaded_server_answers_at_nearly_the_rate_that_its_cores_can_sign():
    (row,) = batch.measure(batch.BatchParameters(), {"setup": "signature", "load": 2000}, Seeds())
    most = 8 / (0.01042 + 0.00026)
    assert 0.9 * most < row["rate"] < most


def test_a_duration_that_would_need_too_many_clients_is_refused():
    with pytest.raises(InputError, match="at most 50,000 clients"):
        table("batch", duration="1h")


def test_a_client_that_is_quicker_than_the_server_waits_for_the_signature(monkeypatch):
    def deploy_for_quick_clients(*arguments):
        bed = deploy(*arguments)
        bed.network.profile = Profile.named("free")
        return bed

    monkeypatch.setattr(batch, "deploy", deploy_for_quick_clients)
    rows = table("batch", loads="0,200,2000", duration="40ms")
    (claim,) = batch.claims(rows)
    waited = claim.measured["further ms for which the client is idle"]
    assert waited == pytest.approx(10.42, abs=0.1)


@pytest.mark.parametrize(
    ("name", "control", "outcome"),
    [
        ("session-id", "attacked and check == 'none'", "refused"),
        ("middleboxes", "paths == 'resegment alone'", "encrypted"),
    ],
)
def test_a_claim_differs_if_its_control_fails(name, control, outcome):
    rows, claims = table(name).copy(), experiment(f"tcpcrypt-{name}").claims
    assert claims(rows)[0].verdict == "holds"
    rows.loc[rows.eval(control), "outcome"] = outcome
    assert claims(rows)[0].verdict == "differs"


def test_tcpcrypt_saves_the_server_nothing_once_rsa_is_symmetric():
    control = experiment("tcpcrypt-rates").variants["symmetric-rsa"]
    cost = table("rates", clients=16, **control.settings).set_index("setup")["public_key_us"]
    assert cost["tcpcrypt"] == pytest.approx(cost["ssl"], rel=0.05)


def test_what_a_forged_segment_does():
    rows = table("forgery")
    assert (rows["forged"] == 1).all()
    assert rows.groupby("setup")["outcome"].agg(" ".join).to_dict() == {
        "tcp": "error deceived deceived",
        "ssl": "error error error",
        "tls13": "error error error",
        "rfc": "error error error",
        "tcpcrypt": "error unharmed unharmed",
        "no-resets": "unharmed unharmed unharmed",
    }


def test_the_man_in_the_middle_reads_all_that_nobody_checks():
    attacked = table("session-id").query("attacked")
    assert set(attacked.query("check == 'none'")["outcome"]) == {"read by the attacker"}
    assert set(attacked.query("check != 'none'")["outcome"]) == {"refused"}


@pytest.mark.parametrize(
    ("where", "column", "value"),
    [
        ("setup == 'batch' and load == 0", "connect_ms", 11.4),
        ("setup == 'batch' and load == 2000", "signatures", 60),
        ("setup == 'batch' and load == 500", "rate", 5000),
        ("setup == 'signature' and load == 2000", "rate", 5000),
    ],
)
def test_each_part_of_batch_signing_is_judged(where, column, value):
    rows = load(ROOT / "results/paper/tcpcrypt-batch").variants["free-checks"].table
    assert batch.claims(rows)[0].verdict == "holds"
    rows.loc[rows.eval(where), column] = value
    assert batch.claims(rows)[0].verdict == "differs"
