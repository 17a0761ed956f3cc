import csv
import json
from pathlib import Path

import pytest

import experiments
from experiments import scenarios
from experiments.config.profiles import choose_profile
from experiments.runner.runs import _replay_command
from sim import Profile
from tests.support import ROOT, STUBBORN

EXAMPLES = sorted((ROOT / "experiments/studies/scenarios").glob("*.toml"))
CLEAN = """title = "T"
protocols = ["tcp", "tls13"]
cpu-speed = 2
[path]
rtt = "40ms"
[sweep]
rate = ["1Mbit", "10Mbit"]
"""


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    """Runs a scenario's text. Figures are drawn only where a test asks for them."""
    monkeypatch.setattr("experiments.report.results.Result.draw", lambda *_: [])

    def run(text, **arguments):
        (tmp_path / "my.toml").write_bytes(text.encode())
        return experiments.run("my.toml", jobs=1, **arguments)

    return run


def test_the_usual_protocols_follow_a_kind_that_is_set(tmp_path):
    (file := tmp_path / "my.toml").write_text('title = "T"')
    for kind, has_udp in (("voice", True), ("bulk", False)):
        plan = scenarios.reading.read(file, False, {"kind": kind})
        assert ("udp" in [each.name for each in plan.protocols]) == has_udp


def texts(figure):
    return " ".join(item.get_text() for item in figure.findobj(lambda x: hasattr(x, "get_text")))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_every_example_runs(path, tmp_path):
    result = experiments.run(path, settings={"trials": 1}, jobs=1, out=tmp_path)
    is_search = "threshold" in result.summary  # of whose runs about half fail
    assert result.broken.empty
    assert (result.table["status"] == "ok").mean() > (0.3 if is_search else 0.6)
    drawn = {p.name for p in tmp_path.glob("*.p??")}
    assert drawn >= {"figure.png", "figure.pdf"} and ("cpu.png" in drawn) != is_search


def test_a_row_is_what_compare_gives_with_the_axes_as_numbers(run):
    table = run(CLEAN, settings={"loss": "5%", "trials": 3}).table
    assert list(table.columns[:4]) == ["rate_bps", "protocol", "label", "trial"]
    for rate, rows in table.groupby("rate_bps"):
        options = {"rtt": "40ms", "rate": f"{rate}bit", "loss": "5%", "cpu_speed": 2}
        direct = experiments.compare("tcp", "tls13", trials=3, **options)
        assert list(rows["complete_s"]) == pytest.approx(list(direct["complete_s"]), abs=1e-12)
    operations = table.filter(like="server_cpu_s.").sum(axis=1)
    assert list(operations) == pytest.approx(list(table["server_cpu_s"]))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "plot = 'Complete-S'\n" + CLEAN,
        CLEAN.replace("\n", "  \n\n\t").replace("cpu-speed", "CPU_Speed").replace("path", "Path"),
        CLEAN.replace("40ms", "0.04 s").replace("1Mbit", "1 Mbit/s").replace("0Mbit", "0Mbps"),
        CLEAN.replace("rate =", "path.rate =").replace('"tcp"', '{ Name = " TCP" }'),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(run, text):
    assert run(text).table.equals(run(CLEAN).table)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[path]\nrate = 10", "rate needs a unit: write 10Mbit"),
        ("[path]\nloss = 5", "loss needs a unit: write 5%"),
        ("[path]\nrtt = 100ms", "line 2, column 10) in 'rtt = 100ms'"),
        ("[path]\nrtt = “100ms”", "straight quotes"),
        ("[path]\nlos = '1%'", "[path]: unknown key 'los'. Did you mean loss?"),
        ("[path]\nrtt = '1ms'\nRTT = '2ms'", "rtt is given twice"),
        ("[path]\nqueue = true", "queue is True"),
        ("[path]\nlink-trace = 'none.txt'", "none.txt"),
        ("\n", "it is empty"),
        ("[pth]", "Did you mean path?"),
        ("path = 'lte'", "must be a table"),
        ("rtt = '1ms'", "rtt belongs under [path]"),
        ("[path]\ntrials = 3", "trials belongs at the top"),
        ("protocols = ['tls31']", "Did you mean tls13?"),
        ("protocols = []", "from 1 to 40"),
        ("protocols = ['tcp', 'TCP']", "two protocols have the label"),
        ("protocols = [{label = 'a'}]", "needs a name"),
        ("protocols = [{name = 'turbotls', wiat = '1ms'}]", "Did you mean wait?"),
        ("protocols = [{name = 'turbotls', wait = 2}]", "wait needs a unit"),
        ("trials = 1.5", "trials is 1.5"),
        ("format = 2", "format is 2"),
        ("plot = 'complete'", "Did you mean complete_s?"),
        ("cpu-speed = nan", "cpu-speed is nan"),
        ("[[flows]]\nstart = '2s'\nstop = '1s'", "start is 2 s, but must be before stop, 1 s"),
        ("[[flows]]\nkind = 'udp'", "needs a rate"),
        ("[[flows]]\nstart = '350s'", "starts at 350 s, but the warm-up has ended by 300 s"),
        ("[[flows]]\nstart = '1h'", "starts at 3600 s, but the measurement has ended by 420 s"),
        ("workload.start = '1s'\nflows = [{}]\nsweep.flows.start = ['0s', '3min']", "by 121 s"),
        ("[[flows]]\nrate = '1Mbit'", "rate is only for the kind udp"),
        ("[attacker]\nattack = 'idel'\nbandwidth = '1Mbit'", "Did you mean idle?"),
        ("[attacker]\nattack = 'idle'", "bandwidth is missing"),
        ("attacker = {attack = 'slow', bandwidth = '1Mbit', read-gap = '0s'}", "from 10ms"),
        (
            "attacker = {attack = 'idle', bandwidth = '1Mbit', read-gap = '1s'}",
            "only for the attack slow",
        ),
        ("[sweep]\nattacker.cores = [1, 2]", "needs a table named attacker"),
        ("[sweep]\nrtt = []", "rtt has no values"),
        ("[sweep]\nrtt = ['100ms', '0.1s']", "has the value '0.1s' twice"),
        ("[sweep]\nrtt = ['1ms', '2h']", "from 0ms to 60s"),
        ("[sweep]\nresponce = ['1B']", "Did you mean response?"),
        ("trials = 100000", "trials in all, and the limit is 1,000,000"),
        (f"[sweep]\nqueue = {[*range(101)]}\nmtu = {[*range(100)]}", "the limit is 10,000"),
        ("#" * 1_000_001, "longer than the limit"),
        ("a = " + "[" * 5000, "not TOML"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_gets_one_line_and_leaves_nothing(command, tmp_path, text, message):
    (tmp_path / "my.toml").write_text(text)
    error = command("run my.toml", status=2)
    assert message in error and error.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["my.toml"]


def test_a_file_in_another_encoding_is_named(command, tmp_path):
    (tmp_path / "my.toml").write_text(CLEAN, "utf-16")
    assert "Save it as UTF-8" in command("run my.toml", status=2)


def test_a_protocol_s_own_options_win_and_a_swept_option_reaches_those_that_have_it(run):
    table = run("""
        protocols = ["tls13", "turbotls", {name = "turbotls", wait = "50ms"}]
        path.middleboxes = "block-udp"
        sweep.wait = ["10ms", "20ms"]
    """).table.pivot(index="label", columns="wait_s", values="first_send_s")
    cost = (table - table.loc["TLS 1.3"]).round(3)
    assert cost.loc["TurboTLS"].tolist() == [0.01, 0.02]
    assert cost.loc["TurboTLS, wait 50ms"].tolist() == [0.05, 0.05]


def test_files_are_found_beside_the_scenario(command, tmp_path):
    (folder := tmp_path / "study").mkdir()
    (folder / "link").write_text("1\n")
    (folder / "cpu.toml").write_text('extends = "free"')
    (folder / "my.toml").write_text('protocols = "tcp"\ncpu = "cpu.toml"\npath.link-trace = "link"')
    result = experiments.run("study/my.toml", jobs=1)
    assert list(result.manifest["hashes"]["files"]) == ["study/cpu.toml", "study/link"]
    assert result.table["server_cpu_s"].item() == 0
    assert result.table["complete_s"].item() == pytest.approx(0.21, abs=0.002)


@pytest.mark.parametrize(
    ("flow", "least", "most"),
    [
        ("kind = 'udp'\nrate = '1Mbit'", 1.9, 2.1),
        ("kind = 'udp'\nrate = '1Mbit'\nstop = '1s'", 1, 1),
        ("kind = 'udp'\nrate = '1Mbit'\ndirection = 'up'", 1, 1.02),
        ("kind = 'tcp'", 1.5, 6),
        ("kind = 'clients'\ncount = 2", 2, 6),
    ],
)
def test_others_take_their_share_of_the_link_while_they_run(run, flow, least, most):
    head = """
        protocols = "tcp"
        path = {rate = "2Mbit", rtt = "10ms", queue = 10, middleboxes = "nat"}
        workload = {response = "300kB", start = "2s"}
    """
    alone, shared = run(head).table.iloc[0], run(f"{head}\n[[flows]]\n{flow}").table.iloc[0]
    assert least <= round(shared["complete_s"] / alone["complete_s"], 2) <= most
    assert shared["packets_up"] < 1.3 * alone["packets_up"]


def test_an_attacker_costs_the_server_in_step_with_its_bandwidth(run):
    table = run("""
        protocols = "tls13"
        workload.start = "200ms"
        attacker = {attack = "spoofed"}
        sweep.attacker.bandwidth = ["0", "500kbit", "1Mbit"]
    """).table
    quiet, some, more = table["server_cpu_s.packet.receive"]
    assert (more - quiet) / (some - quiet) == pytest.approx(2, rel=0.2)


def test_trials_that_all_fail_or_all_agree_have_a_table_and_a_figure(run):
    text = "protocols = ['tcp']\ntrials = 20\nworkload.timeout = '1s'\n"
    for more in ("path.loss = '100%'", "path.loss = '100%'\nsweep.rtt = ['1ms']", ""):
        result = run(text + more)
        assert result.summary["ok"].item() == ("0/20" if more else "20/20")
        assert ("20 did not complete" in texts(result.figures["figure"])) == bool(more)
        assert result.figures["cpu"]._repr_png_().startswith(b"\x89PNG")


def test_names_and_many_panels_are_drawn(run):
    result = run("""
        protocols = "tcp"
        sweep = {middleboxes = [[], ["nat", "resegment"]], cc = ["reno", "bbr"], queue = [5, 6, 7]}
    """)
    assert list(result.figures) == ["figure", "figure-2", "cpu"]
    assert list(result.table["middleboxes"].unique()) == ["none", "nat + resegment"]
    assert "controller bbr, queue 7" in texts(result.figures["figure-2"])


@pytest.mark.parametrize("label", ["=1+1", "'=a", "NA", "007", "_a $x^$ <script>", 'a,"b" | é'])
def test_a_user_s_text_stays_text(run, label):
    quoted = json.dumps(label)
    result = run(f"title = {quoted}\nprotocols = [{{name='tcp', label={quoted}}}]\nsweep.mtu = 999")
    assert result.table["label"].item() == label
    with (result.folder / "trials.csv").open(newline="") as file:
        assert next(csv.DictReader(file))["label"][0] != "="
    assert label in result.figures["figure"].legends[0].get_texts()[0].get_text()
    page = result._repr_html_()
    assert "<script>" not in page and "data:image/png" in page


def test_set_changes_a_key_or_makes_an_axis(tmp_path):
    (tmp_path / "my.toml").write_text(CLEAN)
    changes = {"rate": "5Mbit", "queue": "5, 10", "RTT": "1ms", "protocols": "quic", "seed": "7"}
    plan = scenarios.read(tmp_path / "my.toml", False, changes)
    assert plan.sweep == {"rate": ["5Mbit"], "queue": [5, 10]}
    assert (plan.settings["rtt"], plan.seed, plan.protocols[0].name) == ("1ms", 7, "quic")


def test_a_profile_reads_the_same_however_it_was_saved(tmp_path):
    text = (
        '\ufeffExtends = " Default"\r\nSCALE = 2\r\n[Costs]\r\n"SHA256" = {NS = 1, ns-per-byte = 2}'
    )
    (tmp_path / "cpu.toml").write_bytes(text.encode())
    costs = choose_profile(str(tmp_path / "cpu.toml")).costs
    assert costs == Profile.named("default").slowed(2).costs | {"sha256": (1, 2)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extend = 'default'", "Did you mean extends?"),
        ("extends = 'defualt'", "Did you mean default?"),
        ("format = 2", "format is 2"),
        ("cores = 0", "cores is 0"),
        ("costs.sha256 = {ns = -1}", "costs.sha256.ns is -1"),
        ("costs.sha256 = {ns_per_byte = 1}", "costs.sha256.ns is missing"),
        ("costs.p256.keygen = {ns = 1}", "unknown key 'keygen'"),
        ("cores = 1", "has no cost for"),
    ],
)
def test_a_bad_profile_is_named(command, tmp_path, text, message):
    (tmp_path / "cpu.toml").write_text(text)
    assert message in command("compare tcp --cpu cpu.toml", status=2)


@pytest.mark.parametrize(
    ("key", "value", "column", "stored"),
    [
        ("response", "1kb,2kb", "response_bytes", [1000, 2000]),
        ("rate", "1mb,2mb", "rate_bps", [1e6, 2e6]),
        ("ipv6", "True,false", "ipv6", [True, False]),
        ("link-trace", "none,007,1Mbit", "link_trace", ["none", "007", "1Mbit"]),
        ("drop", "none,down:1,2,up:1+up:2", "drop", ["none", "down:1,2", "up:1+up:2"]),
        ("middleboxes", [[], ["nat", "block-udp"]], "middleboxes", ["none", "nat + block-udp"]),
    ],
)
def test_an_axis_is_stored_as_it_was_meant_and_replays(run, command, key, value, column, stored):
    for name in ("007", "1Mbit"):
        Path(name).write_text("1")
    table = run("protocols = 'quic'", settings={key: value}).table
    assert list(table[column]) == stored
    line = _replay_command("my.toml", False, {key: value}).removeprefix("firstflight")
    replayed = [json.loads(command(f"{line} {point}")) for point in table.index]
    assert [row["bytes_up"] for row in replayed] == list(table["bytes_up"])


def test_set_is_obeyed_or_refused(run, command):
    text = "protocols = [{name = 'tcp', cc = 'reno'}, {name = 'turbotls', cc = 'bbr'}]\n"
    settings = {"protocols": "tcp", "trials": 4}
    assert len(run(text + "options.wait = '1ms'", quick=True, settings=settings).table) == 4
    for changes, message in {
        "rtt=1ms --set rtt=2ms": "rtt is given twice",
        "rtt=1ms --set RTT=2ms": "rtt is given twice",
        "rtt=1ms --set path.rtt=2ms": "rtt is given twice",
        "cc=cubic": "would do nothing",
        "protocols=tcp --set wait=2ms": "unknown key 'wait'",
        "cpu=1.50": "CPU profile 1.50",
    }.items():
        assert message in command(f"run my.toml --set {changes}", status=2)


def test_a_figure_says_what_really_ran(run, tmp_path):
    (tmp_path / "mine.py").write_text(STUBBORN)
    figure = run("""
        protocols = ["tls13", "tls12", "quic", "turbotls", "mine:Stubborn"]
        plot = "bytes_down"
        sweep = {rtt = "10ms", middleboxes = ["none", "block-udp"], suite = "PQ"}
    """).figures["figure"]
    words = " ".join(texts(figure).split())
    assert "Stubborn ran hybrid for PQ" in words and "TurboTLS fell back in 1 of 2" in words
    assert "TLS 1.3 ran" not in words and figure.axes[-1].get_xlabel() == "Middleboxes"
    drawn = [[y > 0 if y == y else None for y in line.get_ydata()] for line in figure.axes[0].lines]
    assert drawn == [[True, True], [None, None], [True, None], [True, True], [True, True]]


def test_a_misspelt_value_of_a_parameter_gets_the_nearest(command):
    assert "Did you mean oregon?" in command("run turbotls-latency --set paths=orgon", status=2)


def test_the_measurement_waits_for_a_flow_to_fill_its_queue(run):
    text = "protocols = 'tcp'\npath = {rate = '2Mbit', queue = 300}\nflows = [{kind = 'tcp'}]\n"
    usual, early = (run(text + start).table.iloc[0] for start in ("", "workload.start = '2s'"))
    assert usual["settled"] and not early["settled"] and early["began_s"] == 2 < usual["began_s"]
    full = 300 * 1500 * 8 / 2e6  # CUBIC keeps the queue above 0.7 of this
    assert early["first_send_s"] < 0.3 * full < 0.7 * full < usual["first_send_s"]


def test_the_measurement_waits_for_an_attack_to_fill_the_server(run):
    text = """
        protocols = "tls13"
        server = {memory = "2 MB", defences = "protocol"}
        attacker = {attack = "idle", bandwidth = "20kbit"}
    """
    usual, early = (run(text + more) for more in ("", "workload.start = '2s'"))
    assert usual.table["status"].item() != "ok" == early.table["status"].item()
    assert usual.summary["settled"].item() == "1/1"
    assert "1 of 1 began before the other" in " ".join(texts(early.figures["figure"]).split())


def test_the_warm_up_has_a_cap_and_meets_traffic_that_starts_late_or_stops(run, monkeypatch):
    def warm_up(flow):
        text = "protocols = 'tcp'\npath = {rate = '100kbit', queue = 100000}\n"
        return tuple(
            run(f"{text}[[flows]]\nkind = 'udp'\n{flow}").table.iloc[0][["began_s", "settled"]]
        )

    assert warm_up("rate = '110kbit'") == (300, False)
    assert warm_up("rate = '200kbit'\nstop = '20s'") == (10, False)
    assert warm_up("rate = '200kbit'\nstop = '1s'") == (0.5, False)
    second = "[[flows]]\nkind = 'udp'\nrate = '200kbit'\nstart = '8s'"
    assert warm_up(f"rate = '10kbit'\nstop = '10s'\n{second}") == (9, False)
    assert warm_up("rate = '200kbit'\ncount = 0\n[workload]\nstart = '1s'") == (1, True)
    assert warm_up("rate = '10kbit'\nstart = '30s'") == (34, True)
    monkeypatch.setattr("experiments.testbed.warm_up.MOST_PACKETS", 200)
    assert warm_up("rate = '200kbit'") == (pytest.approx(9.8, abs=0.1), False)


def test_a_rate_beside_a_trace_is_named_for_the_link_that_it_changes(run):
    Path("link").write_text("1")
    result = run("protocols = 'tcp'\npath.link-trace = 'link'\nsweep.rate = ['1Mbit', '9Mbit']")
    assert result.table.columns[0] == "rate_up_bps"
    assert result.figures["figure"].axes[0].get_xlabel() == "Rate up (Mbit/s)"


def test_the_summary_has_no_tail_from_few_trials_and_shows_unequal_settings(run):
    result = run("protocols = ['tcp', 'tfo', {name = 'tcp', label = 'B', cc = 'bbr'}]")
    assert result.summary["P95 ms"].isna().all()
    assert list(result.summary["cc"]) == ["cubic", "cubic", "bbr"]
    assert "B ran with controller bbr" in " ".join(texts(result.figures["figure"]).split())
