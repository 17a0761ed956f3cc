"""Measuring the points that journals lack, here or on workers.

All the sweeps of a command share the workers. So none is idle while a sweep's last point runs, and
the keys and chains that each has made serve the next sweep too.
"""

import sys
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from experiments.config import InputError
from experiments.config.units import DURATION
from experiments.runner import cluster, workers
from experiments.runner.job import Job, Jobs, Line
from experiments.runner.journal import Journal
from experiments.runner.progress import progress
from protocols.runtime import SECOND


@dataclass(frozen=True)
class RunOptions:
    """How to run a sweep. None of this changes a measurement."""

    jobs: int
    scheduler: str | None
    time_limit: float

    @classmethod
    def of(cls, jobs: int | None, scheduler: str | None, time_limit: str) -> "RunOptions":
        if scheduler is not None and not scheduler.strip():
            raise InputError("scheduler is empty: give its address, such as tcp://HOST:8786")
        if scheduler and jobs is not None:
            raise InputError("give jobs or scheduler, not both: a cluster has its own workers")
        limit = DURATION.parse("time-limit", time_limit, "10ms", "720h")
        return cls(workers.count_jobs(jobs), scheduler, float(limit / SECOND))


@dataclass(frozen=True)
class Sweep:
    title: str
    job: Job
    journal: Journal
    sources: Mapping[str, bytes]
    """The plug-ins' files."""

    def tell(self, words: str) -> None:
        stored = f"{self.journal.stored:,} of {len(self.journal):,} points are stored"
        print(f"{self.title}: {stored}. {words}.", file=sys.stderr)


def complete(sweeps: Sequence[Sweep], options: RunOptions) -> Generator[Journal]:
    """Each one's journal in turn, once it is whole."""
    for sweep in sweeps:
        if sweep.journal.stored:
            sweep.tell(
                "Only the rest are measured" if sweep.journal.left else "Nothing was measured"
            )
    with closing(_lines(sweeps, options)) as lines:
        for sweep in sweeps:
            journal = sweep.journal
            try:
                own = _record(lines, sweeps, journal)
                for _ in progress(own, sweep.title, len(journal), journal.stored):
                    pass
            except (KeyboardInterrupt, OSError, InputError):
                if journal.stored:
                    sweep.tell("The same command goes on from there")
                raise
            yield journal


def _record(lines: Iterator[Line], sweeps: Sequence[Sweep], awaited: Journal) -> Iterator[str]:
    """Put each line in its sweep's journal until this one is whole, and yield its own."""
    while awaited.left:
        number, line = next(lines)
        (journal := sweeps[number].journal).record(line)
        if journal is awaited:
            yield line


def _lines(sweeps: Sequence[Sweep], options: RunOptions) -> Generator[Line]:
    work = Jobs([sweep.job for sweep in sweeps], options.time_limit)
    tasks = [(n, task) for n, sweep in enumerate(sweeps) for task in sweep.journal.lacking()]
    if options.scheduler:
        sources = {name: text for sweep in sweeps for name, text in sweep.sources.items()}
        yield from cluster.spread(work, tasks, options.scheduler, sources)
    elif options.jobs == 1:
        yield from map(work.without_worker, tasks)
    else:
        with closing(workers.Pool(work, min(options.jobs, len(tasks)))) as pool:
            yield from pool.run(tasks, work.lost, work.time_limit)
