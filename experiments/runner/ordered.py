"""Numbered trials that nothing stores, as `compare` has: on workers, with results in order."""

from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from time import monotonic
from typing import NoReturn, TypeVar

from experiments.runner import workers

R = TypeVar("R")
_TO_JUDGE = 0.5  # seconds of trials, from which to expect how long the rest will take
_WORTH_WORKERS = 2  # seconds, about what they take to start where they cannot be forked
_BATCHES = 50  # for each worker, so that none is left alone with a long one
_LONGEST_BATCH = 20


def in_order(work: Callable[[int], R], count: int, jobs: int | None) -> Generator[R]:
    """`map(work, range(count))`. If `jobs` is not given, a short run starts no worker."""
    most = workers.count_jobs(jobs)
    began = monotonic()
    for done in range(count):
        left, spent = count - done, monotonic() - began
        is_long = spent > _TO_JUDGE and spent * left > _WORTH_WORKERS * done
        if min(most, left) > 1 and (jobs or is_long):
            yield from _spread(work, range(done, count), min(most, left))
            return
        yield work(done)


def _spread(work: Callable[[int], R], numbers: range, jobs: int) -> Generator[R]:
    """In batches, since a trial may take less time than its way to a worker and back."""
    size = min(len(numbers) // (_BATCHES * jobs) + 1, _LONGEST_BATCH)
    batches = (numbers[at : at + size] for at in range(0, len(numbers), size))
    early: dict[int, R] = {}
    due = numbers.start
    with closing(workers.Pool(partial(_batch, work), jobs)) as pool:
        for results in pool.run(batches, _lost):
            early |= results
            while due in early:
                yield early.pop(due)
                due += 1


def _batch(work: Callable[[int], R], numbers: range) -> dict[int, R]:
    return {number: work(number) for number in numbers}


def _lost(*_: object) -> NoReturn:
    raise OSError("a trial killed its worker process twice: it crashed, or ran out of memory")
