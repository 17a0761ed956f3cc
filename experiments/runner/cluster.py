"""Workers of a Dask cluster. They need the same firstflight; plug-ins are sent to them.

Each measures in a pool of its own, so a point may do what it may here, and a crash spares Dask.
"""

import logging
import multiprocessing
import operator
import pickle
import sys
import tempfile
import threading
import weakref
from collections.abc import Generator, Iterable, Mapping
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from experiments.config import InputError
from experiments.runner import provenance, workers
from experiments.runner.job import Item, Jobs, Line

_PATIENCE = 20  # seconds, for the scheduler and then for a worker
_AHEAD = 4  # tasks for each thread, so that none waits for the next


def spread(
    job: Jobs, tasks: Iterable[Item], address: str, sources: Mapping[str, bytes]
) -> Generator[Line]:
    """Lines for the journals, as they finish."""
    try:
        import cloudpickle
        from distributed import Client, KilledWorker
        from distributed.client import ClosedClientError
        from distributed.comm.core import CommClosedError
    except ImportError:
        raise InputError("scheduler needs Dask: install firstflight[cluster]") from None
    # It would print tracebacks for a lost scheduler, ahead of our one line.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"scheduler {address!r} cannot be reached: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_PATIENCE)
        except TimeoutError:
            raise InputError(f"scheduler {address!r} has no workers") from None
        software = (provenance.code_hash(), provenance.libraries())
        packed = _Parcel(*software, sources, cloudpickle.dumps(job))
        # Only the standard library is named in a task, so the scheduler needs nothing of ours.
        parcel = client.submit(pickle.loads, pickle.dumps(packed), pure=False)

        def submit(task: Item) -> Future[Line]:
            there = client.submit(operator.call, parcel, task, pure=False)
            there.add_done_callback(partial(_fetch, here := Future[Line]()))
            return here

        try:
            threads = sum(client.nthreads().values()) or 1
            for task, future in workers.completed(submit, tasks, _AHEAD * threads):
                killed = isinstance(future.exception(), KilledWorker)
                yield job.lost(task, overdue=False) if killed else future.result()
        except ModuleNotFoundError as error:
            raise InputError(f"a worker lacks what this run needs: {error}") from None
        except (CancelledError, ClosedClientError, CommClosedError):
            raise InputError(f"scheduler {address!r} was lost") from None


def _fetch(here: Future[Line], there: Any) -> None:
    """Dask's own executor leaves a future pending if the scheduler is lost during this."""
    try:
        here.set_result(there.result())
    except BaseException as error:
        here.set_exception(error)


@dataclass(frozen=True, eq=False)
class _Parcel:
    """A job that is opened by each worker that meets it, one that joins late too."""

    code: str
    libraries: Mapping[str, str]
    sources: Mapping[str, bytes]
    job: bytes

    def __call__(self, task: Item) -> Line:
        with _opening:
            job, pool = _opened.get(self) or _opened.setdefault(self, self._open())
        return next(pool.run([task], job.lost, job.time_limit))

    def _open(self) -> tuple[Jobs, workers.Pool[Item, Line]]:
        if provenance.code_hash() != self.code:
            raise InputError("a worker has other firstflight code. Install the same on each")
        if other := provenance.other_libraries(provenance.libraries(), self.libraries):
            raise InputError(f"a worker has other libraries: {other}. Install the same on each")
        folder = tempfile.TemporaryDirectory(prefix="firstflight-")
        for name, source in self.sources.items():
            (path := Path(folder.name, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(source)
            module = name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
            sys.modules.pop(module, None)  # an earlier run's
        sys.path.insert(0, folder.name)
        multiprocessing.current_process().daemon = False  # or it could start no process
        threads = sys.modules["distributed"].get_worker().state.nthreads
        pool = workers.Pool[Item, Line](
            self.job, threads, "spawn"
        )  # a fork would share Dask's loop
        weakref.finalize(self, folder.cleanup)  # Dask drops the parcel when its client leaves
        weakref.finalize(self, pool.close)
        return pickle.loads(self.job), pool


_opening = threading.Lock()
_opened = weakref.WeakKeyDictionary[_Parcel, tuple[Jobs, workers.Pool[Item, Line]]]()
