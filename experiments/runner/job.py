"""Measuring one point, in whatever process. A fault in it becomes a row."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from experiments.config import InputError, plugins
from experiments.experiment import Row
from experiments.runner.overdue import Overdue, limited
from experiments.runner.provenance import ADJUSTABLE
from sim import Seeds
from sim.clock import rare_collections

Task = tuple[str, Row]
"""A point, after its key in the journal."""
Item = tuple[int, Task]
"""A task, after its job's place among `Jobs`."""
Line = tuple[int, str]
"""A line for a journal, likewise."""
DIED = "its worker process died"
OVERDUE = "it had not ended at the time limit"


@dataclass(frozen=True)
class Job:
    measure: Callable[[Any, Row, Seeds], Sequence[Row]]
    parameters: Any
    _read: set[str] = field(default_factory=set)

    @cached_property
    def variant(self) -> str:
        """It ends the key of a line that holds only for these values of what is adjustable."""
        return repr([getattr(self.parameters, name, None) for name in ADJUSTABLE])

    @rare_collections()
    def rows(self, point: Row) -> Sequence[Row]:
        seeds = Seeds(self.parameters.seed, point.get("trial", 0))
        found = self.measure(self._watched, point, seeds)
        rows = list(found) if isinstance(found, Iterable) else [found]
        if not all(isinstance(row, dict) for row in rows):
            raise TypeError(f"measure must return a list of dicts, not {found!r:.100}")
        return rows

    def __call__(self, task: Task) -> str:
        """A line for the journal."""
        key, point = task
        try:
            rows = self.rows(point)
            key += self.variant if self._read else ""
            return json.dumps({"point": key, "rows": rows}, default=_plain)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            return self.broken(task, "failed", f"{type(error).__name__}: {error}")

    def broken(self, task: Task, status: str, reason: str) -> str:
        row = {"status": status, "reason": " ".join(reason.split())[:500]}
        return json.dumps({"point": task[0] + self.variant, "broken": row})

    @cached_property
    def _watched(self) -> Any:
        """The parameters, noting in `_read` whether `measure` has ever looked at one like `trials`.

        A plug-in may also get at it through a dump of them all, or through what it has cached.
        """
        kind = type(self.parameters)
        read = self._read
        names = {*ADJUSTABLE} & kind.model_fields.keys()
        if names and kind.__module__.split(".")[0] not in plugins.PACKAGES:
            cached = vars(self.parameters).keys() - kind.model_fields.keys()
            names |= {"__dict__", *cached, *kind.__private_attributes__}

        class Watched(kind):  # type: ignore[misc, valid-type]
            def __getattribute__(self, name: str) -> Any:
                if name in names:
                    read.add(name)
                return super().__getattribute__(name)

            def __reduce__(self) -> tuple[Any, ...]:
                return object.__new__, (kind,), self.__getstate__()

        watched: Any = object.__new__(Watched)
        watched.__setstate__(self.parameters.__getstate__())
        return watched


@dataclass(frozen=True)
class Jobs:
    """All that a command asks of its workers."""

    each: Sequence[Job]
    time_limit: float
    """For one point, in seconds by the wall clock."""

    def __call__(self, item: Item) -> Line:
        number, task = item
        return number, self.each[number](task)

    def without_worker(self, item: Item) -> Line:
        try:
            with limited(self.time_limit):
                return self(item)
        except Overdue:
            return self.lost(item, overdue=True)

    def lost(self, item: Item, overdue: bool) -> Line:
        """That tells of this machine, and nothing of the protocol."""
        number, task = item
        reason = f"{OVERDUE} of {self.time_limit:g} s" if overdue else DIED
        return number, self.each[number].broken(task, "missing", reason)


def _plain(value: Any) -> object:
    return value.item() if hasattr(value, "item") else str(value)  # numpy's scalars have `item`
