import json
import shutil
import sys
from pathlib import Path

import pytest

import experiments
from experiments import kit
from experiments.config import plugins
from experiments.contenders import contender
from experiments.report import pages
from tests.support import ROOT, STUBBORN, save_examples

SIGNATURE = """
from experiments.kit import Suite, X25519
from protocols.crypto.signatures import Ed25519

class Mine(Ed25519):
    pass

SUITE = Suite("edwards", X25519(), Mine())
"""


@pytest.fixture(autouse=True)
def examples(command, tmp_path):
    save_examples(tmp_path)


def test_the_two_examples_are_under_60_lines(tmp_path):
    kem = (tmp_path / "hqc.py").read_text() + (tmp_path / "hqc.toml").read_text()
    assert kem.count("\n") < 60 and (tmp_path / "swap.py").read_text().count("\n") < 60


def test_a_kem_runs_in_tls_turbotls_and_quic_at_its_own_price():
    from pqcrypto.kem import hqc_128

    usual, own = (
        experiments.compare("tls13", "turbotls", "quic", **options).set_index("protocol")
        for options in ({}, {"suite": "hqc:Hqc", "cpu": "hqc.toml"})
    )
    assert list(own["status"]) == ["ok"] * 3 and own["fallback"].isna().all()
    assert list(own["suite"]) == ["hqc128"] * 3 and own["post_quantum"].all()
    assert own.loc["turbotls", "server_cpu_by_operation"]["hqc128.encapsulate"] == 200e-6
    growth = (own["bytes_down"] - usual["bytes_down"])["tls13"]
    assert growth == pytest.approx(hqc_128.CIPHERTEXT_SIZE, rel=0.1)


def test_the_output_says_where_another_suite_ran(command, tmp_path):
    (tmp_path / "mine.py").write_text(STUBBORN)
    table = command("compare tls13 mine:Stubborn --suite hqc:Hqc --cpu hqc.toml")
    assert "Stubborn: ran the suite hybrid, not hqc128" in table and "tls13: ran" not in table


@pytest.mark.parametrize(("name", "suite"), [("Mine", "ed25519"), ("SUITE", "edwards")])
def test_a_signature_runs_alone_or_in_a_suite(tmp_path, name, suite):
    (tmp_path / "signing.py").write_text(SIGNATURE)
    row = experiments.compare("tls13", suite=f"signing:{name}").iloc[0]
    assert (row["status"], row["suite"]) == ("ok", suite)
    assert "ed25519.sign" in row["server_cpu_by_operation"]


def test_a_handshake_delivers_through_loss_and_hides_the_text(tmp_path):
    table = experiments.compare("swap:Swap", loss="5%", trials=10, response="100kB", pcap="out")
    assert set(table["status"]) == {"ok"} and not table["authenticated"].any()
    assert b"firstflight re" not in (tmp_path / "out/swap-Swap.pcapng").read_bytes()
    assert experiments.chart(table).axes[0].get_yticklabels()[0].get_text().startswith("Key swap")


def test_a_middlebox_stops_full_size_packets():
    small = {"datagram-size": "1200B"}
    table = experiments.compare("tcp", "quic", middlebox="black_hole:BlackHole", option=small)
    assert list(table["status"]) == ["failed", "ok"] and "idle time-out" in table["reason"][0]


def test_an_experiment_runs_in_workers_and_its_table_opens_without_it(tmp_path):
    result = experiments.run("crowd:EXPERIMENT", quick=True, jobs=2)
    assert list(result.summary["clients"]) == [1, 2, 4] and (result.folder / "crowd.pdf").exists()
    assert result.summary["complete_s"].is_monotonic_increasing
    manifest = result.folder / "manifest.json"
    manifest.write_text(manifest.read_text().replace("crowd:", "gone:"))
    assert len(experiments.load(result.folder).table) == 7


def unseen(*modules):
    """From now on, importing one of these leaves a file."""
    plugins.forget()
    for name in modules:
        Path(f"{name}.py").write_text(f"open('imported', 'w')\n{Path(f'{name}.py').read_text()}")


def test_a_stored_experiment_shows_what_is_stored_until_the_user_names_it(command):
    ran = experiments.run("crowd:EXPERIMENT", quick=True, jobs=1, out="all/a")
    assert len(ran.summary) == 3 and ran.figures["crowd"].axes[0].lines
    claim = {"id": "a", "kind": "exact", "paper": "", "measured": {}, "verdict": "<x>", "note": ""}
    Path("all/a/scorecard.json").write_text(json.dumps([claim]))
    shutil.copytree(ROOT / "results/paper/minimalt-headers", "all/b")
    unseen("crowd")
    stored = experiments.load("all/a")
    assert stored.summary.equals(stored.table) and stored.claims[0].id == "a"
    assert stored.figures["crowd"].axes[0].images and not stored.warning
    assert "data:image/png" in stored._repr_html_() and "<x>" not in stored._repr_html_()
    assert "--experiment MODULE:OBJECT" in command("plot all/a", status=2)
    pages.write(Path("all"), [])
    assert (
        "all/a" not in command("plot all") and 'alt="crowd"' in Path("all/report.html").read_text()
    )
    assert "no run in all is of other:IT" in command("plot all --experiment other:IT", status=2)
    assert "name a plug-in" in command("plot all/a --experiment crowd.py", status=2)
    assert not Path("imported").exists()
    for folder in ("all", "all/a"):
        assert "all/a/crowd.pdf" in command(f"plot {folder} --experiment crowd:EXPERIMENT")
    assert experiments.load("all/a", experiment="crowd:EXPERIMENT").summary.equals(ran.summary)
    assert Path("imported").exists()


def test_a_stored_scenario_is_drawn_without_its_plug_ins(command):
    Path("my.toml").write_text(
        'protocols = ["swap:Swap", "tls13"]\ncpu = "hqc.toml"\noptions.suite = "hqc:Hqc"\n'
        'sweep.middleboxes = ["nat", "black_hole:BlackHole"]'
    )
    ran = experiments.run("my.toml", jobs=1, out="a")
    unseen("swap", "hqc", "black_hole")
    stored = experiments.load("a")
    assert stored.summary.equals(ran.summary) and "data:image/png" in stored._repr_html_()
    assert "figure.pdf" in command("plot a") and not Path("imported").exists()


def test_a_name_in_the_table_of_one_of_our_experiments_is_not_imported(tmp_path):
    shutil.copytree(ROOT / "results/paper/turbotls-latency", "a")
    unseen("swap")
    stored = experiments.load("a")
    assert stored.claims and str(tmp_path) not in sys.path
    with pytest.raises(experiments.InputError, match="stored data may not import code"):
        stored._apply(lambda table: contender("swap:Swap"))
    assert not Path("imported").exists() and contender("swap:Swap")


def test_the_sources_are_the_file_and_its_neighbours_that_it_imports(tmp_path):
    (tmp_path / "outer.py").write_text("import json\nfrom swap import Swap")
    assert list(plugins.sources("outer:Swap")) == ["outer.py", "swap.py"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare nowhere:Thing", "No module named 'nowhere'"),
        ("compare swap:Swop", "has no Swop"),
        ("compare swap:SwapLayer", "must be a subclass of Contender"),
        ("compare experiments.kit:Contender", "with serve and connect"),
        ("compare dir/swap.py:Swap", "write a plug-in as module:object"),
        ("compare --suite swap:Swap", "must be a Suite"),
        ("compare --suite experiments.kit:Kem", "_decapsulate"),
        ("compare --middlebox hqc:Hqc", "must be a middlebox"),
        ("compare tls13 --suite shake:Shake", "has no cost for slhshake128f.sign"),
        ("run swap:Swap", "must be an Experiment"),
    ],
)
def test_a_wrong_plug_in_is_named(command, line, message):
    assert message in command(line, status=2)


def test_the_sources_of_packages_with_and_without_an_init(tmp_path):
    files = {
        "loose/part.py": "def later():\n    import swap",
        "pack/__init__.py": "",
        "pack/main.py": "from . import near\nfrom .near import part",
        "pack/near.py": "import csv\nfrom loose import part",
    }
    for name, text in (files | {"csv.py": "# the library's comes first"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(plugins.sources("pack.main:part")) == [*files, "swap.py"]


def test_each_run_executes_the_file_that_it_hashes(tmp_path, monkeypatch):
    monkeypatch.setattr("experiments.report.results.Result.draw", lambda *_: [])
    for folder, title in (("a", "First"), ("b", "Elsewhere"), ("b", "Edited since")):
        (home := tmp_path / folder).mkdir(exist_ok=True)
        (home / "my.toml").write_text("protocols = 'own:Own'")
        (home / "words.py").write_text(f"TITLE = {title!r}")
        (home / "own.py").write_text(
            "import experiments.kit as kit, words\nclass Own(kit.PlainTcp): title = words.TITLE"
        )
        assert experiments.run(home / "my.toml", jobs=1).table["label"].item() == title


def test_a_measure_that_gives_no_list_of_rows_is_named(command, tmp_path):
    text = (tmp_path / "crowd.py").read_text()
    for name, rows in {"bare": "{'complete_s': 1}", "empty": "[]"}.items():
        early = f"    return {rows}\n    network ="
        (tmp_path / f"{name}.py").write_text(text.replace("    network =", early))
    assert "must return a list of dicts" in command("run bare:EXPERIMENT --jobs 1")
    assert "no point gave a row" in command("run empty:EXPERIMENT --jobs 1", status=2)


def test_the_kit_refuses_an_option_that_would_have_no_effect():
    with pytest.raises(experiments.InputError, match="unknown option 'seed'"):
        kit.network(seed=3)
    with pytest.raises(experiments.InputError, match="unknown option 'state'"):
        kit.protocol("tls13", state="resumed")


@pytest.mark.parametrize("suite", ["hybrid", "hqc:Hqc"])
def test_a_kem_that_takes_no_seed_gives_the_same_numbers_each_time(suite):
    first, again = (
        experiments.compare("tls13", "turbotls", suite=suite, cpu="hqc.toml", trials=5)
        for _ in range(2)
    )
    assert first.equals(again) and set(first["status"]) == {"ok"}
