"""Sweeps that are stopped, that meet broken trials, and that run on a cluster."""

import json
import os
import resource
import shlex
import shutil
import signal
import subprocess
import sys
import time
from asyncio import CancelledError
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import Mock

import pytest

import experiments
from experiments import kit
from experiments.report.results import Result
from experiments.runner import provenance, store
from tests.support import ROOT

# Each trial is counted in a file. The eighth and later wait while a file named `hold` exists.
PLUGINS = """
import multiprocessing, os, sys, time
from pathlib import Path
from experiments.kit import PlainTcp

HOME = Path({home!r})

class Counted(PlainTcp):
    def serve(self, host, service):
        with (HOME / "ran").open("a") as file:
            print(self.seeds.trial, os.getpid(), file=file)
        while self.seeds.trial >= 8 and (HOME / "hold").exists():
            time.sleep(0.01)
        super().serve(host, service)

class Faulty(PlainTcp):
    def serve(self, host, service):
        super().serve(host, service)
        match self.seeds.trial:
            case 1: 1 / 0
            case 2: sys.exit(3)
            case 3: (timer := host.timer(lambda: timer.start(host.now))).start(host.now)
            case 4:
                while True: pass
            case 5: os._exit(1)

class Slow(PlainTcp):
    title = "Slow"
    def serve(self, host, service):
        while self.seeds.trial: pass
        super().serve(host, service)

class Crashing(Counted):
    def serve(self, host, service):
        super().serve(host, service)
        (child := multiprocessing.Process()).start()
        child.join()
        if self.seeds.trial == 1: os._exit(1)
"""
EXPERIMENT = """
from functools import cached_property
from experiments import kit

class Asked(kit.Parameters):
    trials: int = 2

    @cached_property
    def twice(self):
        return 2 * self.trials

def points(asked):
    return [{{"trial": trial}} for trial in range(asked.twice // 2)]

def measure(asked, point, seeds):
    with open("ran", "a") as file:
        print(point["trial"], 0, file=file)
    return [{{"value": {value}}}]

IT = kit.Experiment(Asked, {{}}, points, measure, lambda table: table, {{}})
"""
SCENARIO = 'protocols = "odd:Counted"\ntrials = 20\npath.loss = "10%"'
# On a full disk, Python would leave bytecode that is cut short.
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": "1"}
DRAW = Result.draw


@pytest.fixture(autouse=True)
def files(command, tmp_path, monkeypatch):
    monkeypatch.setattr("experiments.report.results.Result.draw", lambda *_: [])
    (tmp_path / "odd.py").write_text(PLUGINS.format(home=str(tmp_path)))
    (tmp_path / "my.toml").write_text(SCENARIO)


def table(folder):
    return Path(folder, "trials.csv").read_bytes()


def started():
    """Each trial that has begun, with its process."""
    lines = Path("ran").read_text().splitlines() if Path("ran").exists() else []
    return [tuple(map(int, line.split())) for line in lines]


def stored():
    path = Path("out/progress.jsonl")
    return path.read_text().count("]}\n") if path.exists() else 0


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", str(pid)], capture_output=True, text=True).stdout
    return bool(state) and not state.startswith("Z")


def parent(pid):
    return int(subprocess.check_output(["ps", "-o", "ppid=", str(pid)]))


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def process(line, **options):
    words = [sys.executable, "-m", *shlex.split(line)]
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    options.setdefault("preexec_fn", lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    with subprocess.Popen(words, env=ENVIRONMENT, text=True, **options) as child:
        try:
            yield child
        finally:
            child.kill()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_sweep_goes_on_to_the_same_table(command, how):
    Path("hold").touch()
    with process("experiments run my.toml --jobs 2 --out out", stderr=subprocess.PIPE) as child:
        wait_for(lambda: stored() == 8)
        child.send_signal(how)
        assert ("8 of 20 points are stored" in child.communicate()[1]) == (how == signal.SIGINT)
    wait_for(lambda: not any(alive(pid) for _, pid in started()))
    assert "was stopped" in command("plot out", status=2)
    for name in ("hold", "ran"):
        Path(name).unlink()
    command("run my.toml --jobs 1 --out out")
    assert [trial for trial, _ in started()] == list(range(8, 20))
    command("run my.toml --jobs 1 --out whole")
    assert table("out") == table("whole") and not stored()


def test_ctrl_c_ends_a_comparison_and_its_workers():
    Path("hold").touch()
    line = "experiments compare odd:Counted --trials 20 --json --jobs 2"
    with process(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        assert [json.loads(child.stdout.readline())["trial"] for _ in range(8)] == [*range(8)]
        child.send_signal(signal.SIGINT)
        assert child.communicate() == ("", "") and child.returncode == 130
    assert not any(alive(pid) or pid == child.pid for _, pid in started())


def test_sweeps_share_their_workers_and_each_gets_its_own_rows():
    Path("own.py").write_text(
        EXPERIMENT.format(value="asked.trials, 'process': __import__('os').getpid()")
        + "from experiments.experiment import Variant\n"
        + "IT.variants.update({str(n): Variant('', [], {'trials': n}) for n in (1, 3, 9)})"
    )
    result = experiments.run("own:IT", jobs=2, out="out")
    tables = [each.table for each in (result, *result.variants.values())]
    assert [list(each["value"]) for each in tables] == [[n] * n for n in (2, 1, 3, 9)]
    assert len({process for each in tables for process in each["process"]}) <= 2


@pytest.mark.parametrize("room", [100, 5000])
def test_it_goes_on_after_the_disk_was_full(command, room):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    line = "experiments run my.toml --jobs 1 --out out"
    with process(line, stderr=subprocess.PIPE, preexec_fn=fill_disk) as child:
        name = "manifest.json" if room == 100 else "progress.jsonl"
        assert f"File too large: 'out/{name}'" in child.communicate()[1] and child.returncode == 2
    before, done = len(started()), stored()
    command("run my.toml --jobs 1 --out out")
    assert len(started()) - before == 20 - done and bool(done) == (room == 5000)
    command("run my.toml --jobs 1 --out whole")
    assert table("out") == table("whole")


@pytest.mark.parametrize(
    ("name", "addition", "why"),
    [
        ("my.toml", '\npath.rtt = "1ms"', "other parameters"),
        ("odd.py", "\nCHANGE = 1", "other plug-in code"),
        ("cpu.toml", "\nscale = 2", "another profile, trace or input file"),
        ("link", "\n2", "another profile, trace or input file"),
    ],
)
def test_a_different_run_is_never_mixed_in(command, name, addition, why):
    Path("cpu.toml").write_text('extends = "default"')
    Path("link").write_text("1")
    line = "run my.toml --quick --jobs 1 --set cpu=cpu.toml --set link-trace=link"
    first = Path(command(line).split()[-1])
    before = table(first)
    Path(name).write_text(Path(name).read_text() + addition)
    assert why in command(f"{line} --out {first}", status=2)
    second = Path(command(line).split()[-1])
    assert second != first and table(first) == before
    ran = len(started())
    assert Path(command(line).split()[-1]) == second and len(started()) == ran


def test_other_code_is_a_different_run(command, monkeypatch):
    command("run my.toml --quick --jobs 1 --out out")
    monkeypatch.setattr("experiments.runner.provenance.code_hash", lambda: "other")
    assert "other firstflight code" in command("run my.toml --quick --out out", status=2)


def test_a_trial_that_breaks_is_a_row_that_says_how_to_replay_it(command):
    line = "run my.toml --set protocols=odd:Faulty --set trials=7 --set loss=0%"
    output = command(f"{line} --jobs 2 --time-limit 3s --out out")
    result = experiments.load("out")
    assert list(result.table["status"]) == ["ok", *["failed"] * 3, *["missing"] * 2, "ok"]
    assert [reason.split()[0] for reason in result.broken["reason"]] == [
        "ZeroDivisionError:", "SystemExit:", "Stalled:", "it", "its",
    ]  # fmt: skip
    assert (result.summary["ok"].item(), result.summary["missing"].item()) == ("2/5", 2)
    assert "3 of 7 rows are of points that broke, and count as failures" in output
    assert "2 of 7 rows are missing measurements" in output
    with pytest.raises(ZeroDivisionError):
        command(result.broken["replay"].iloc[0].removeprefix("firstflight"))
    replayed = json.loads(command(f"{line} --replay 6"))
    assert replayed["complete_s"] == result.table["complete_s"].iloc[6]


def test_no_claim_is_judged_on_a_table_with_holes_until_a_rerun_fills_them(monkeypatch):
    def run():
        settings = {"paths": "oregon,australia", "handshakes": 2}
        return experiments.run("turbotls-latency", settings=settings, jobs=1, out="out")

    with monkeypatch.context() as patch:
        patch.delitem(sys.modules["netmodels.presets"].PATHS, "turbotls-australia")
        holed = run()
    assert holed.claims == [] and set(holed.summary["path"]) == {"oregon"}
    assert "are left out" in holed.warning
    assert run().claims and experiments.load("out").broken.empty


@contextmanager
def cluster(*options):
    """A worker for each option. They start in an empty folder, so that all must be sent."""
    (elsewhere := Path("elsewhere")).mkdir()
    quiet = {"cwd": elsewhere, "stderr": subprocess.DEVNULL}
    local = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0 --scheduler-file where"
    worker = f"dask worker {local} --nthreads 1 --local-directory ."
    with ExitStack() as stack:
        stack.enter_context(process(f"dask scheduler {local} --port 0", **quiet))
        crew = [stack.enter_context(process(f"{worker} {own}", **quiet)) for own in options]
        wait_for(lambda: any("tcp://" in path.read_text() for path in elsewhere.glob("where")))
        yield json.loads((elsewhere / "where").read_text())["address"], crew


def test_a_cluster_gives_the_same_table_though_a_worker_is_killed(command):
    Path("cpu.toml").write_text('extends = "default"\nscale = 3')
    Path("hold").touch()
    line = "run my.toml --set cpu=cpu.toml"
    with (
        cluster("--no-nanny", "--no-nanny") as (address, (first, second)),
        process(f"experiments {line} --scheduler {address} --out out") as client,
    ):
        both = {first.pid, second.pid}
        wait_for(lambda: {parent(pid) for trial, pid in started() if trial >= 8} == both)
        first.kill()
        Path("hold").unlink()
        assert client.wait(120) == 0
        wait_for(lambda: not any(alive(pid) for _, pid in started()))
    command(f"{line} --jobs 1 --out here")
    assert table("out") == table("here")


def test_on_a_cluster_a_point_may_start_a_process_and_one_that_crashes_is_tried_twice(command):
    line = "run my.toml --set protocols=odd:Crashing --set trials=3 --out out --scheduler"
    with cluster("--nanny") as (address, _):
        command(f"{line} {address}")
    assert list(experiments.load("out").table["status"]) == ["ok", "missing", "ok"]
    assert sorted(trial for trial, _ in started()) == [0, 1, 1, 2]


def test_a_worker_with_other_code_or_libraries_is_refused():
    from experiments.runner.cluster import _Parcel

    with pytest.raises(experiments.InputError, match="other firstflight code"):
        _Parcel("other", provenance.libraries(), {}, b"")(("", {}))
    with pytest.raises(experiments.InputError, match=r"other libraries: simpy 4\S+, not 0\.1"):
        _Parcel(provenance.code_hash(), {"simpy": "0.1"}, {}, b"")(("", {}))


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("run my.toml", "figure.pdf"),
        ("run my.toml", "scorecard.json"),
        ("run my.toml", "trials.csv"),
        ("reproduce turbotls", "report.html"),
        ("reproduce turbotls", "scorecard.json"),
    ],
)
def test_a_user_s_file_is_not_overwritten(command, line, name):
    Path(name).write_text("mine")
    assert f"{name} would be overwritten" in command(f"{line} --quick --out .", status=2)
    assert Path(name).read_text() == "mine"


def test_plot_leaves_a_user_s_report_alone(command):
    command("run my.toml --quick --jobs 1 --out .")
    Path("report.html").write_text("mine")
    command("plot .")
    assert Path("report.html").read_text() == "mine"


def test_points_that_were_mended_reach_the_table_though_the_disk_filled_first(command, monkeypatch):
    line = "run my.toml --quick --jobs 1 --out out"
    Path("ran").mkdir()  # so that every trial raises
    assert "3 of 3 rows" in command(line)
    Path("ran").rmdir()
    with monkeypatch.context() as patch:
        patch.setattr("experiments.runner.store.write_table", Mock(side_effect=OSError("full")))
        command(line, status=2)
    assert "3/3" in command(line)


def test_what_a_cluster_cannot_run_is_refused_at_once(command, monkeypatch):
    monkeypatch.setattr("experiments.runner.cluster.spread", Mock(side_effect=AssertionError))
    monkeypatch.setattr(sys.modules["__main__"], "Mine", kit.PlainTcp, raising=False)
    monkeypatch.setattr(sys.modules["__main__"], "__file__", "odd.py", raising=False)
    assert "scheduler is empty" in command("run my.toml --scheduler ''", status=2)
    line = "run my.toml --set protocols=__main__:Mine --scheduler unused"
    assert "put the plug-in in a module" in command(line, status=2)


def test_a_scheduler_that_is_lost_while_a_result_is_fetched_leaves_nothing_pending():
    from experiments.runner.cluster import _fetch

    _fetch(here := Future(), Mock(result=Mock(side_effect=CancelledError)))
    assert isinstance(here.exception(timeout=0), CancelledError)


def test_a_folder_is_locked_while_it_is_measured_drawn_and_reported(command, monkeypatch):
    Path("hold").touch()
    with process("experiments run my.toml --jobs 1 --out out"):
        wait_for(lambda: stored() == 8)
        for line in ("run my.toml --out out", "run my.toml --set trials=2 --out out", "plot out"):
            assert "out is in use by another command" in command(line, status=2)
    refusals = []

    def intrude(*_):
        for folder in ("all", "all/turbotls-latency"):
            refusals.append(command(f"plot {folder}", status=2))
        return []

    monkeypatch.setitem(experiments.catalogue.GROUPS, "turbotls", ["turbotls-latency"])
    monkeypatch.setattr(Result, "draw", intrude)
    monkeypatch.setattr("experiments.report.pages.write", intrude)
    experiments.reproduce("turbotls", quick=True, settings={"paths": "oregon"}, jobs=1, out="all")
    assert len(refusals) == 4 and all("in use" in words for words in refusals)


def test_another_run_s_journal_or_table_does_not_pass_for_this_one_s(command):
    line = "run my.toml --quick --jobs 1"
    command(f"{line} --out a")
    command(f"{line} --set loss=30% --out b")
    own = table("b")
    for name in (store.TABLE, store.ARCHIVE):
        shutil.copy(Path("a", name), "b")
    assert table("b") != own and "another run's" in command("plot b", status=2)
    command(f"{line} --set loss=30% --out b")
    assert table("b") == own
    Path("b", store.TABLE).write_bytes(own.replace(b"\n", b"\r\n"))  # as git may check it out
    assert len(experiments.load("b").table) == 3
    Path("b", store.ARCHIVE).write_bytes(Path("b", store.ARCHIVE).read_bytes()[:-20])
    assert "points.jsonl.gz is damaged" in command(f"{line} --set loss=30% --out b", status=2)


def test_a_finished_command_says_that_it_measured_nothing(capsys):
    for said in ("", "my: 3 of 3 points are stored. Nothing was measured.\n"):
        experiments.run("my.toml", quick=True, jobs=1)
        assert capsys.readouterr().err == said and len(started()) == 3


@pytest.mark.parametrize("finished", [False, True])
def test_a_run_does_not_go_on_with_other_libraries(command, monkeypatch, finished):
    line = "run my.toml --quick --jobs 1"
    folder = Path(command(line).split()[-1])
    if not finished:
        (folder / store.TABLE).unlink()
    before = (folder / store.MANIFEST).read_bytes()
    monkeypatch.setattr(provenance, "libraries", Mock(return_value={"simpy": "9"}))
    assert "other libraries (simpy 4" in command(f"{line} --out {folder}", status=2)
    assert Path(command(line).split()[-1]) != folder and len(started()) == 6
    assert (folder / store.MANIFEST).read_bytes() == before


@pytest.mark.parametrize("out", ["", "--out out"])
def test_a_new_title_plot_or_number_of_trials_keeps_what_is_measured(command, out):
    text = 'protocols = ["odd:Counted", "tls13"]\nsweep.loss = ["0%", "20%"]\n'
    folders = set()
    for step, (addition, flags, new) in enumerate(
        [
            ("trials = 2", "", [0, 1]),
            ("trials = 2\ntitle = 'New'\nplot = 'bytes_up'", "", []),
            ("trials = 4", "", [2, 3]),
            ("trials = 1", "", []),
            ("", "--set trials=5 --set title=Newer", [4]),
        ]
    ):
        Path("my.toml").write_text(text + addition)
        Path("ran").write_text("")
        folders.add(folder := command(f"run my.toml --jobs 1 {flags} {out}").split()[-1])
        assert [trial for trial, _ in started()] == new * 2
        command(f"run my.toml --jobs 1 {flags} --out fresh{step}")
        for name in (store.TABLE, store.MANIFEST):
            assert Path(folder, name).read_bytes() == Path(f"fresh{step}", name).read_bytes()
    assert len(folders) == 1


@pytest.mark.parametrize(
    ("value", "measured"),
    [
        ("asked.seed", [2]),
        ("asked.trials", [0, 1, 2]),
        ("asked.twice", [0, 1, 2]),
        ("asked.model_dump()['trials']", [0, 1, 2]),
        ("dict(asked)['trials']", [0, 1, 2]),
        ("(p := __import__('pickle')).loads(p.dumps(asked)).trials", [0, 1, 2]),
    ],
)
def test_more_trials_keep_the_points_of_an_experiment_unless_they_depend_on_it(value, measured):
    def run(trials, out):
        Path("ran").write_text("")
        experiments.run("own:IT", settings={"trials": trials}, jobs=1, out=out)
        return [trial for trial, _ in started()]

    Path("own.py").write_text(EXPERIMENT.format(value=value))
    run(2, "out")
    first = table("out")
    assert run(3, "out") == measured
    run(3, "fresh")
    assert table("out") == table("fresh")
    assert run(2, "out") == [] and table("out") == first


def test_a_table_stays_until_the_next_is_whole_and_is_never_the_only_copy_lost(command):
    command("run my.toml --set trials=8 --jobs 1 --out out")
    Path("hold").touch()
    with process("experiments run my.toml --jobs 1 --out out"):
        wait_for(lambda: len(started()) == 9)
    assert experiments.load("out").manifest["parameters"]["trials"] == 8
    Path("out", store.ARCHIVE).unlink()
    assert "no points.jsonl.gz" in command("run my.toml --set trials=2 --out out", status=2)


@pytest.mark.parametrize("name", ["figure.png", "figure.pdf"])
def test_a_failed_write_leaves_the_figure_that_was_there_and_names_it(command, monkeypatch, name):
    monkeypatch.setattr(Result, "draw", DRAW)
    command("run my.toml --quick --jobs 1 --out out")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    figure = experiments.load("out").figures["figure"]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=f"File too large: 'out/{name}'"):
            experiments.plotting.save(figure, Path("out", name))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert before == {path: path.read_bytes() for path in Path("out").iterdir()}


@pytest.mark.parametrize(("jobs", "sweep"), [(1, ""), (2, "sweep.rtt = ['1ms', '9ms']")])
def test_a_point_past_the_time_limit_is_missing_and_no_failure(jobs, sweep):
    Path("my.toml").write_text(f"protocols = ['odd:Slow', 'tcp']\ntrials = 3\n{sweep}")
    result = experiments.run("my.toml", jobs=jobs, time_limit="1s")
    older = Result(result.folder, result.manifest, result.table.replace("missing", "failed"))
    assert list(result.table["status"][:4]) == ["ok", "missing", "missing", "ok"]
    for each in (result, older):
        slow, tcp = each.summary.iloc[0], each.summary.iloc[1]
        assert (slow["ok"], slow["missing"], tcp["missing"]) == ("1/1", 2, 0)
        assert slow["last byte ms"] == tcp["last byte ms"]
        texts = each.figures["figure"].findobj(lambda part: hasattr(part, "get_text"))
        words = " ".join(" ".join(text.get_text() for text in texts).split())
        assert "were not measured" in words and "omplete" not in words
        assert "missing measurements" in each.warning and "as failures" not in each.warning
