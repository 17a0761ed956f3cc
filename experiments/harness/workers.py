"""Worker processes on this machine. `cluster` offers the same on Dask."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

from experiments.harness.errors import within

Work = Callable[[Any], Any]


@dataclass(frozen=True)
class Workers:
    submit: Callable[[Any], Future[Any]]
    count: int
    death: type[Exception]
    """What a task raises if a worker died under it."""


def count_jobs(jobs: int | None) -> int:
    return (os.cpu_count() or 1) if jobs is None else within("jobs", jobs, 1, 256)


@contextmanager
def local(job: Work, count: int) -> Iterator[Workers]:
    dismissed, dismiss = multiprocessing.Pipe(duplex=False)
    with ProcessPoolExecutor(count, initializer=_start, initargs=(job, dismissed)) as pool:
        try:
            yield Workers(lambda task: pool.submit(_work, task), count, BrokenExecutor)
        except BaseException:
            dismiss.send(None)  # or else Ctrl-C would wait for every point that was handed out
            raise


def each(work: Work, items: Sequence[object], jobs: int) -> None:
    """For work that only writes files."""
    if jobs == 1:
        for item in items:
            work(item)
        return
    with local(work, jobs) as hired:
        for future in list(map(hired.submit, items)):
            future.result()


_job: Work  # in a worker. It crosses once, since it may hold a long trace


def _start(job: Work, dismissed: Connection) -> None:
    global _job
    _job = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_leave_with_parent, args=(dismissed,), daemon=True).start()


def _leave_with_parent(dismissed: Connection) -> None:
    parent = multiprocessing.parent_process()
    assert parent
    wait([dismissed, parent.sentinel])
    os._exit(1)


def _work(task: object) -> object:
    return _job(task)
