"""`KEM+SIGNATURE` at each door, and a user's own signature."""

import json
from pathlib import Path
from random import Random

import pytest

import experiments
from experiments.config import Options
from experiments.config.profiles import choose_profile
from experiments.conformance.hostile import draw
from experiments.studies.latency_map.entrants import security
from protocols.crypto.kem import KEMS
from protocols.crypto.signatures import SIGNATURES
from protocols.tls.suites import PAIRS
from sim import Profile
from tests.support import ROOT, exchange, save_examples

RELEASED_PROFILE = ROOT / "tests/released/format-1/cpu.toml"
EACH = [
    *(f"{kem}+p256" for kem in KEMS),
    *(f"mlkem768+{signature}" for signature in SIGNATURES if signature != "p256"),
]
TIMES = ["first_byte_s", "complete_s", "bytes_up", "bytes_down", "client_cpu_s", "server_cpu_s"]


@pytest.mark.parametrize("suite", EACH)
def test_each_algorithm_runs_twice_alike_on_a_released_profile(suite):
    protocols = ["quic"] if suite.endswith("128s") else ["tls13", "quic", "turbotls"]  # it is slow
    first, second = (
        experiments.compare(*protocols, suite=suite, cpu=RELEASED_PROFILE, option={"issuers": 0})
        for _ in range(2)
    )
    assert set(first["status"]) == {"ok"} and set(first["suite"]) == {suite}
    assert first[TIMES].equals(second[TIMES])
    signing = SIGNATURES[suite.split("+")[1]].name + ".sign"
    assert all(spent[signing] for spent in first["server_cpu_by_operation"])


def test_ecdsa_keeps_its_length_under_randomised_authorities():
    table = experiments.compare("tls13", trials=12, option={"authorities": "mldsa44"})
    assert table["bytes_down"].nunique() == 1 and not table["post_quantum_auth"].any()


@pytest.mark.parametrize("name", PAIRS)
def test_a_named_suite_is_its_pair(name):
    named, pair = (experiments.compare("tls13", suite=s) for s in (name, "+".join(PAIRS[name])))
    assert named[TIMES].equals(pair[TIMES])


@pytest.mark.parametrize(
    ("suite", "column", "kind", "flags"),
    [
        ("x25519+ed25519", "auth", "auth", (False, False)),
        ("hqc128+ed25519", "auth + PQ kex", "hybrid", (True, False)),
        ("x25519+mldsa65", "PQ auth", "pq-auth", (False, True)),
        ("mlkem768+mldsa65", "PQ auth + PQ kex", "pq", (True, True)),
    ],
)
def test_key_exchange_and_authentication_are_told_apart(command, suite, column, kind, flags):
    for line in command(f"compare tls13 quic --suite {suite} --json").splitlines():
        row = json.loads(line)
        assert (row["post_quantum"], row["post_quantum_auth"]) == flags
    assert f"tls13     {column}  " in command(f"compare tls13 --suite {suite}")
    (label,) = (
        experiments.chart(experiments.compare("tls13", suite=suite)).axes[0].get_yticklabels()
    )
    assert label.get_text() == f"TLS 1.3 ({column.replace(' + ', ', ')})"
    assert security(f"tls13+{suite}") == kind


@pytest.mark.parametrize(
    ("suite", "status"),
    [("x25519+rsa2048", "ok"), ("p256+ed25519", "ok"), ("x25519+mldsa44", "unsupported")],
)
def test_tls_12_runs_the_classical_pairs(suite, status):
    outcome, _, _ = exchange("tls12", options=Options(suite=suite))
    assert (outcome.status, outcome.suite) == (status, suite)


@pytest.mark.parametrize(
    ("share", "trips"), [("mlkem768", 3), ("mlkem768+p256", 3), ("hqc128", 4), ("hybrid", 4)]
)
def test_a_key_share_is_a_key_exchanges(share, trips):
    row = experiments.compare("tls13", suite="mlkem768+p256", option={"key-share": share}).iloc[0]
    assert round(row["first_byte_s"] * 10) == trips


def test_a_scenario_sweeps_pairs_however_they_are_typed(tmp_path):
    (file := tmp_path / "s.toml").write_text(
        'protocols = ["tls13"]\n[sweep]\nsuite = ["MLKEM1024 + mldsa87", "x25519+ed25519"]\n'
    )
    table = experiments.run(file, jobs=1, out=tmp_path / "out").table
    assert list(table["suite"].unique()) == ["mlkem1024+mldsa87", "x25519+ed25519"]


@pytest.mark.parametrize(
    ("suite", "hint"),
    [
        ("mlkem768", "mlkem768+p256"),
        ("mldsa65", "x25519+mldsa65"),
        ("mldsa65+mlkem768", "mlkem768+mldsa65"),
        ("ml-kem-768+mldsa65", "mlkem768"),
        ("mlkem768+mldsa66", "mldsa65"),
        ("hybird", "hybrid"),
    ],
)
def test_a_wrong_name_gets_the_nearest(command, suite, hint):
    assert f"Did you mean {hint}?" in command(f"compare tls13 --suite {suite}", status=2)


def test_hostile_trials_draw_every_algorithm():
    drawn = {draw("tls13", Random(seed)).conditions.options.suite for seed in range(800)}
    assert {half for name in drawn for half in name.split("+")} >= {*KEMS, *SIGNATURES}


def test_the_list_has_sizes(command):
    listed = command("list")
    assert "Public key 2,241 B, reply 4,433 B" in listed
    assert "Public key 1,952 B, signature 3,309 B" in listed


def test_no_default_price_is_a_portable_builds():
    assert "pqcrypto" not in (ROOT / "sim/profiles/default.toml").read_text("utf-8")


def test_a_stored_profile_may_spell_a_plug_in_nearly_as_a_newer_algorithm(tmp_path):
    (file := tmp_path / "cpu.toml").write_text(
        'extends = "default"\n[costs]\n"hqc.keygen" = {ns = 1}\n"ml-dsa-65.sign" = {ns = 2}\n'
    )
    costs = choose_profile(str(file)).costs
    assert costs["hqc.keygen"] == (1, 0)
    assert costs["mldsa65.sign"] == Profile.named("default").costs["mldsa65.sign"]
    file.write_text('extends = "default"\n[costs]\n"mldsa65.sing" = {ns = 2}\n')
    with pytest.raises(experiments.InputError, match=r"Did you mean mldsa65\.sign"):
        choose_profile(str(file))


@pytest.mark.parametrize(("name", "secret"), [("Shake", False), ("SUITE", True)])
def test_the_docs_signature_runs_at_its_own_price(command, tmp_path, name, secret):
    save_examples(tmp_path)
    table = experiments.compare("tls13", "quic", suite=f"shake:{name}", cpu="shake.toml")
    for row in table.itertuples():
        assert (row.status, row.post_quantum, row.post_quantum_auth) == ("ok", secret, True)
        assert row.server_cpu_by_operation["slhshake128f.sign"] == 0.02


@pytest.mark.parametrize("name", ["Shake", "SUITE"])
@pytest.mark.parametrize(
    ("oid", "why"),
    [
        ('oid = "2.999.1"', "no ObjectIdentifier"),
        ("", "no ObjectIdentifier"),
        ('oid = ObjectIdentifier("2.16.840.1.101.3.4.3.17")', "another algorithm's"),  # ML-DSA-44
        ('oid = ObjectIdentifier("2.16.840.1.101.3.4.3.21")', "another algorithm's"),  # with SHA-2
        ('oid = ObjectIdentifier("1.3.101.112")', "another algorithm's"),  # Ed25519
        ('oid = ObjectIdentifier("1.2.840.113549.1.1.11")', "another algorithm's"),  # RSA
        ('oid = ObjectIdentifier("1.2.840.10045.2.1")', "another algorithm's"),  # a curve's key
    ],
)
def test_a_wrong_oid_is_refused_at_once(command, tmp_path, name, oid, why):
    save_examples(tmp_path)
    right = 'oid = ObjectIdentifier("2.16.840.1.101.3.4.3.27")'
    Path("shake.py").write_text(Path("shake.py").read_text().replace(right, oid))
    said = command(f"compare tls13 --suite shake:{name} --cpu shake.toml", status=2)
    assert f"suite shake:{name}: its oid" in said and why in said


@pytest.mark.parametrize("scheme", ["EcdsaP256", "Rsa2048", "MlDsa65", "SlhDsa128f"])
def test_a_known_algorithm_keeps_its_oid(scheme):
    table = experiments.compare("tls13", suite=f"protocols.crypto.signatures:{scheme}")
    assert list(table["status"]) == ["ok"]
