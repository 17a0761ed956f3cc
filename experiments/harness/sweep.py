"""Measuring every point of an experiment, on as many cores as are asked for."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from experiments.harness.errors import within
from experiments.harness.experiment import Experiment, P, Row
from experiments.harness.progress import progress
from sim import Seeds


def count_jobs(jobs: int | None) -> int:
    return (os.cpu_count() or 1) if jobs is None else within("jobs", jobs, 1, 256)


def sweep(name: str, experiment: Experiment[P], parameters: P, jobs: int) -> list[Row]:
    """The rows are in the order of the points, whichever worker finishes first."""
    points, work = experiment.points(parameters), partial(_measure, experiment.measure, parameters)

    def gather(results: Iterable[list[Row]]) -> list[Row]:
        return [row for rows in progress(results, name, len(points)) for row in rows]

    if jobs == 1:
        return gather(map(work, points))
    with ProcessPoolExecutor(min(jobs, len(points))) as pool:
        return gather(pool.map(work, points))


def _measure(
    measure: Callable[[P, Row, Seeds], Sequence[Row]], parameters: P, point: Row
) -> list[Row]:
    seeds = Seeds(parameters.seed, point.get("trial", 0))
    return [point | row for row in measure(parameters, point, seeds)]
