import ctypes
import json
import multiprocessing
import os
import sys
import threading
import time
import traceback
from contextlib import closing
from functools import partial

import pytest

import experiments
from experiments.runner import ordered, workers
from tests.support import ROOT


@pytest.fixture(autouse=True)
def no_worker_is_left():
    before = multiprocessing.active_children()
    yield
    assert set(multiprocessing.active_children()) <= set(before)


def die_at_first(folder, deaths):
    """As many times as the item says."""
    with (folder / str(deaths)).open("a") as attempts:
        made = attempts.tell()
        attempts.write("x")
    return deaths if made >= deaths else os._exit(1)


def test_an_item_is_blamed_only_for_its_second_death(tmp_path):
    with closing(workers.Pool(partial(die_at_first, tmp_path), 2)) as pool:
        found = sorted(pool.run(range(4), lambda item, overdue: overdue or -item))
    assert found == [-3, -2, 0, 1]
    assert [len((tmp_path / name).read_text()) for name in "0123"] == [1, 2, 2, 2]


def test_no_item_waits_behind_a_long_one_and_closing_does_not_wait_for_it():
    with closing(workers.Pool(time.sleep, 2)) as pool:
        results = pool.run([3600, *[0] * 20], pytest.fail)
        assert [next(results) for _ in range(20)] == [None] * 20


def sleep_in_c(seconds):
    """It holds the interpreter's lock, as a long sum does."""
    return ctypes.PyDLL(None).sleep(seconds)


def test_the_time_limit_ends_a_call_into_c_and_is_for_each_item_alone():
    with closing(workers.Pool(sleep_in_c, 1)) as pool:
        found = list(pool.run([3600, 0, 0], lambda *lost: lost, limit=1))
    assert [each for each in found if each] == [(3600, True)] and len(found) == 3


def test_results_may_be_empty_or_larger_than_a_pipe():
    assert sorted(map(len, workers.each(bytes, [0, 5_000_000, 1], 8))) == [0, 1, 5_000_000]
    assert workers.each(bytes, [], 2) == []


def test_an_error_arrives_with_its_traceback(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        workers.each(partial(die_at_first, tmp_path / "absent"), [0, 0], 2)
    assert "in die_at_first" in str(caught.value.__cause__)


class Picky(Exception):
    def __init__(self, table, column):
        super().__init__(f"{table} lacks {column}")


def refuse(column):
    raise Picky("the table", column)


def test_an_error_that_cannot_be_pickled_still_tells_its_story():
    with pytest.raises((RuntimeError, Picky)) as caught:  # Dask, once imported, can pickle it
        workers.each(refuse, "xx", 2)
    story = "".join(traceback.format_exception(caught.value))
    assert "in refuse" in story and "Picky: the table lacks x" in story
    with pytest.raises(SystemExit, match="why"):
        workers.each(sys.exit, ["why", "why"], 2)


def test_no_result_waits_unread_while_others_keep_coming():
    order = []
    with closing(workers.Pool(abs, 4)) as pool:
        for result in pool.run(range(200), pytest.fail):
            order.append(result)
            time.sleep(0.005)  # a slow disk
    assert set(order[:-10]) >= {0, 1, 2, 3}


def make_a_mess(word):
    print(word, end="")
    threading.Thread(target=time.sleep, args=(3600,), daemon=False).start()
    (child := multiprocessing.Process()).start()
    child.join()
    return child.exitcode


def test_work_may_print_and_start_threads_and_processes(capfd):
    assert workers.each(make_a_mess, "ab", 2) == [0, 0]
    assert sorted(capfd.readouterr().out) == ["a", "b"]


def test_work_that_must_not_be_lost_says_when_it_was():
    with pytest.raises(OSError, match="a worker process died on 3"):
        workers.each(os._exit, [3, 3], 2)


def test_workers_that_start_afresh_store_the_same_files(tmp_path, monkeypatch):
    """As on macOS and Windows, where all that they need must be pickled."""
    spawn = multiprocessing.get_context("spawn")
    monkeypatch.setattr(multiprocessing, "get_context", lambda _: spawn)
    scenario = ROOT / "experiments/studies/scenarios/loss.toml"
    stored = []
    for jobs in (1, 2):
        settings = {"protocols": "tcp", "trials": 1}
        result = experiments.run(scenario, settings=settings, jobs=jobs, out=tmp_path / str(jobs))
        stored.append({path.name: path.read_bytes() for path in result.folder.iterdir()})
    assert stored[0] == stored[1] and {"figure.png", "cpu.pdf"} < stored[0].keys()


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_comparison_is_the_same_on_any_number_of_workers(command, tmp_path, monkeypatch, start):
    context = multiprocessing.get_context(start)
    monkeypatch.setattr(multiprocessing, "get_context", lambda _: context)
    (tmp_path / "own.py").write_text("from experiments.kit import PlainTcp as Own")
    line = "compare quic own:Own --loss 10% --trials 5 --json"
    one, two = (command(f"{line} --jobs {jobs} --pcap {jobs}") for jobs in "12")
    assert one == two
    assert [json.loads(row)["trial"] for row in one.splitlines()] == [*range(5)] * 2
    for name in ("quic.pcapng", "own-Own.pcapng"):
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "2" / name).read_bytes()


def crash(_):
    os._exit(1)


def test_a_trial_that_kills_its_workers_ends_the_comparison_and_says_so():
    with pytest.raises(OSError, match="a trial killed its worker process twice"):
        list(ordered.in_order(crash, 2, jobs=2))


def where(number):
    return number, os.getpid()


@pytest.mark.parametrize(
    ("each_s", "count", "here"), [(0.01, 200, 200), (0.01, 999, 50), (9, 4, 1)]
)
def test_workers_start_only_once_the_rest_is_known_to_be_long(monkeypatch, each_s, count, here):
    clock = iter([0, 0, *(each_s * (done + 0.1) for done in range(1, count))])
    monkeypatch.setattr(ordered, "monotonic", clock.__next__)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    numbers, processes = zip(*ordered.in_order(where, count, None), strict=True)
    assert numbers == tuple(range(count)) and processes.count(os.getpid()) == here


def test_a_script_starts_no_worker_to_compare_unless_it_asks(monkeypatch):
    asked = experiments.compare("tcp", trials=3, loss="20%", jobs=2)
    monkeypatch.setattr(ordered, "monotonic", partial(next, iter(range(0, 1000, 10))))
    monkeypatch.setattr(workers, "Pool", pytest.fail)
    assert experiments.compare("tcp", trials=3, loss="20%").equals(asked)
