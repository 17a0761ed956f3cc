"""Worker processes, in a pool of pebble's, which replaces one that dies or passes its time."""

import multiprocessing
import os
import pickle
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import closing
from itertools import islice
from typing import Any, Generic, NoReturn, TypeVar

from pebble import ProcessExpired, ProcessPool

from experiments.config.errors import within

T = TypeVar("T")
R = TypeVar("R")
_work: Callable[[Any], object]  # in a worker. It crosses once, since it may hold a long trace.


def count_jobs(jobs: int | None) -> int:
    return (os.cpu_count() or 1) if jobs is None else within("jobs", jobs, 1, 256)


def completed(
    submit: Callable[[T], Future[R]], items: Iterable[T], most: int
) -> Iterator[tuple[T, Future[R]]]:
    """For any executor. Only `most` are submitted at a time, as there may be a million."""
    waiting = iter(items)
    running: dict[Future[R], T] = {}
    while running := running | {submit(it): it for it in islice(waiting, most - len(running))}:
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), future


class Pool(Generic[T, R]):
    def __init__(self, work: Callable[[T], R] | bytes, jobs: int, start: str | None = None) -> None:
        """`work` may be pickled already."""
        context: Any = multiprocessing.get_context(start)
        self._pool = ProcessPool(jobs, initializer=_begin, initargs=(work,), context=context)
        self._most = 4 * jobs

    def run(
        self, items: Iterable[T], lost: Callable[[T, bool], R], limit: float | None = None
    ) -> Iterator[R]:
        """An item that is overdue, or kills two workers, has the result `lost(item, overdue)`."""

        def submit(item: T) -> Future[Any]:
            return self._pool.schedule(_attempt, [item], timeout=limit)

        suspects: list[T] = []
        for attempts in (items, suspects):
            for item, future in completed(submit, attempts, self._most):
                match future.exception():
                    case ProcessExpired() if attempts is items:
                        suspects.append(item)
                    case ProcessExpired() | TimeoutError() as error:
                        yield lost(item, isinstance(error, TimeoutError))
                    case BrokenExecutor() as error:
                        raise OSError(f"the worker processes were lost: {error}")
                    case _:
                        yield future.result()

    def close(self) -> None:
        self._pool.stop()
        self._pool.join()


def each(work: Callable[[T], R], items: Sequence[T], jobs: int) -> list[R]:
    """The results, in any order."""

    def fail(item: T, _: bool) -> NoReturn:
        raise OSError(f"a worker process died on {item!r}")

    if jobs == 1 or len(items) <= 1:
        return list(map(work, items))
    with closing(Pool(work, min(jobs, len(items)))) as pool:
        return list(pool.run(items, fail))


def _begin(work: Callable[[Any], object] | bytes) -> None:
    global _work
    _work = pickle.loads(work) if isinstance(work, bytes) else work
    threading.Thread(target=_leave_with_parent, daemon=True).start()


def _attempt(item: object) -> object:
    try:
        return _work(item)
    except Exception as error:
        try:
            pickle.loads(pickle.dumps(error))
        except Exception:  # it would break the pool, with no word of its cause
            raise RuntimeError("".join(traceback.format_exception(error))) from None
        raise
    finally:
        print(end="", flush=True)  # what a plug-in printed, since a worker ends by a signal


def _leave_with_parent() -> None:
    """Or a point that spins would outlive a command that was killed."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
