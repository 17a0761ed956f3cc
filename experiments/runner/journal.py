"""The points of a run that are done, a line each, on disk as soon as each one is.

A line's key is a hash of its point and of the run's identity, so no other run's line is ever taken.
When the table is written, the measured lines move to a compressed file, where a run with more or
fewer trials finds them. Those that broke do not, and so are tried again.
"""

import gzip
import json
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from experiments.config import InputError, files
from experiments.experiment import Row
from experiments.runner import store
from experiments.runner.job import Task


class Journal:
    def __init__(self, folder: Path, identity: str, variant: str, points: Sequence[Row]) -> None:
        self._path = folder / store.JOURNAL
        self._archive = folder / store.ARCHIVE
        self._variant = variant
        self._tasks = list(_keyed(identity, points))
        self._lines: dict[str, bytes] = {}
        self._broken: set[str] = set()
        try:
            with suppress(FileNotFoundError), gzip.open(self._archive) as archive:
                self._note(archive)
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise InputError(f"{self._archive} is damaged. Remove it to measure again") from None
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            self._note(file)
        self.left = len(self.lacking())
        self._lead = b"\n"  # ends a line that was cut short

    def __len__(self) -> int:
        return len(self._tasks)

    @property
    def stored(self) -> int:
        return len(self) - self.left

    def lacking(self) -> list[Task]:
        return [task for task in self._tasks if not self._line(task[0])]

    def record(self, line: str) -> None:
        """Of a point that was lacking."""
        whole = f"{line}\n".encode()
        self._append(self._lead + whole)
        self._lead = b""
        self._note([whole])
        self.left -= 1

    def rows(self, replay: str) -> Iterator[Row]:
        """In the order of the points, whichever finished first."""
        for number, (key, point) in enumerate(self._tasks):
            entry = json.loads(self._line(key))
            if "broken" in entry:
                yield point | entry["broken"] | {"replay": f"{replay} {number}"}
            else:
                yield from (point | row for row in entry["rows"])

    def archive(self) -> None:
        if self._path.exists():
            kept = b"".join(self._lines[key] for key in sorted(self._lines.keys() - self._broken))
            with files.replacing(self._archive) as draft:
                draft.write_bytes(gzip.compress(kept, 6, mtime=0))
            self._path.unlink()

    def _line(self, key: str) -> bytes:
        return self._lines.get(key) or self._lines.get(key + self._variant, b"")

    def _append(self, line: bytes) -> None:
        try:
            with self._path.open("ab") as file:
                file.write(line)
        except OSError as error:
            raise files.unwritten(self._path, error) from None

    def _note(self, lines: Iterable[bytes]) -> None:
        for line in lines:
            with suppress(ValueError):  # cut short by a kill or a full disk
                entry = json.loads(line)
                self._lines[key := str(entry["point"])] = line.rstrip() + b"\n"
                (self._broken.add if "broken" in entry else self._broken.discard)(key)


def _keyed(identity: str, points: Iterable[Row]) -> Iterator[Task]:
    seen = Counter[str]()  # an experiment may list a point twice
    for point in points:
        seen[key := sha256(f"{identity}{point!r}".encode()).hexdigest()[:16]] += 1
        yield f"{key}.{seen[key]}", point
