"""Measuring the points that a journal lacks, here or on workers."""

import sys
from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from functools import partial

from experiments.harness import cluster, workers
from experiments.harness.errors import InputError
from experiments.harness.experiment import Row
from experiments.harness.job import Job, Task, broken
from experiments.harness.journal import Journal
from experiments.harness.progress import progress

_AHEAD = 4  # tasks for each worker, so that none waits for the next
_Lines = Generator[str, None, None]


@dataclass(frozen=True)
class Sweep:
    title: str
    job: Job
    points: Sequence[Row]
    sources: Mapping[str, bytes]
    """The plug-ins' files."""

    def run(self, journal: Journal, jobs: int, scheduler: str | None) -> None:
        tasks = deque(task for task in enumerate(self.points) if task[0] not in journal.lines)
        total, done = len(self.points), len(self.points) - len(tasks)
        if scheduler:
            lines = _spread(partial(cluster.remote, self.job, scheduler, self.sources), tasks)
        elif jobs > 1:
            lines = _spread(partial(workers.local, self.job, min(jobs, len(tasks))), tasks)
        else:
            lines = (self.job(task) for task in tasks)
        try:
            with closing(lines):
                journal.record(progress(lines, self.title, total, done))
        except (KeyboardInterrupt, OSError, InputError):
            if stored := len(journal.lines):
                words = f"{stored:,} of {total:,} points are stored. The same command goes on"
                print(f"{self.title}: {words} from there.", file=sys.stderr)
            raise


def _spread(
    hire: Callable[[], AbstractContextManager[workers.Workers]],
    tasks: deque[Task],
    singly: bool = False,
) -> _Lines:
    """When a worker dies, all that was under way is tried singly, to find what killed it."""
    while tasks:
        running: dict[Future[str], Task] = {}
        with hire() as hired:
            most = 1 if singly else _AHEAD * hired.count
            try:
                while tasks or running:
                    while tasks and len(running) < most:
                        running[hired.submit(tasks[0])] = tasks[0]
                        tasks.popleft()
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        yield future.result()
                        del running[future]
            except hired.death:
                pass
        if singly:
            yield from (broken(task, "its worker process died") for task in running.values())
        else:
            yield from _spread(hire, deque(running.values()), singly=True)
