"""Link traces from files. The first line of numbers says which of the two forms a file has."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from netmodels.trace import MahimahiTrace, ThroughputLog, Trace
from protocols.runtime import MS, SECOND

MAX_FILE_BYTES = 100_000_000
_MBIT = 10**6
_MAX_SECONDS = 10**11  # above the epoch's seconds, and below its milliseconds
_MAX_MBITS = 10**6
_FORMS = (
    "A trace is UTF-8 text with one column, of whole milliseconds (Mahimahi), "
    "or with two, of seconds and Mbit/s"
)

_CELL = re.compile(r'[^\s;|",](?:[^\s;|"]*[^\s;|",])?')
_HEADING = re.compile(r"(?![-+]?[\d.,]+[\s;|\",]|#[A-Z/0]+[!?]?$|(?i:nan)$)(?=.*[^\W\d_]{2}|\D*$)")
_OTHER_UNIT = re.compile(
    r"(?<![A-Za-z])(MB(?=/s|ps)|"
    r"(?i:[mun]s|msecs?|millis[a-z]*|[kg]?(bps|b/s|bits?)|[kmg]?bytes?))(?![A-Za-z])"
)
_RATE_FIRST = re.compile(r"^.{0,40}(mbps|mbit|rate|throughput).{0,40}[,;\t]\W?(time|sec)", re.I)
_MILLISECONDS = re.compile(r"[0-9]{1,12}(?=(\.0*)?$)")
_NUMBER = re.compile(r"\+?([0-9]{1,30}[.,]?[0-9]{0,40}|\.[0-9]{1,40})([eE][-+]?[0-9]{1,3})?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2},[0-9]{3}")
_GROUP = re.compile(r"0[0-9]{2}")


class _Row(NamedTuple):
    line: int
    text: str
    cells: list[str]

    def refused(self, why: str) -> ValueError:
        return ValueError(f"line {self.line}: {self.text[:40]!r} {why}")


def read_trace(file: str) -> Trace:
    if (path := Path(file)).stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes for a trace")
    return parse_trace(path.read_text("utf-8-sig", errors="replace"), file)


def parse_trace(text: str, file: str = "trace") -> Trace:
    try:
        return _parse(_rows(text), file)
    except ValueError as error:
        raise ValueError(f"{Path(file).name}, {error}") from None


def _parse(rows: Iterator[_Row], file: str) -> Trace:
    title = heading = None
    for row in rows:
        if _HEADING.match(row.text.lstrip(';|",')):
            title = title or row
            heading = row
        elif len(row.cells) == 1:
            return _mahimahi(chain([row], rows), file)
        else:
            if heading:
                _check_heading(heading, row)
            return _log(chain([row], rows), file)
    if title:
        raise title.refused(f"does not start with a number. {_FORMS}")
    raise ValueError(f"line 1: it has no numbers. {_FORMS}")


def _rows(text: str) -> Iterator[_Row]:
    for number, line in enumerate(text.splitlines(), 1):
        if line.isdigit():  # nearly every line of a long trace
            yield _Row(number, line, [line])
        elif (cells := _CELL.findall(line)) and cells[0] != "#":  # but not a sheet's #N/A
            # A comma parts the columns if nothing else does.
            yield _Row(number, line.strip(), cells if cells[1:] else cells[0].split(","))


def _check_heading(heading: _Row, first: _Row) -> None:
    """What stands above a log must be no damaged sample, and name no other columns."""
    if heading.line == first.line - 1 and _NUMBER.fullmatch(heading.cells[-1].split(",")[-1]):
        raise heading.refused(f"is not two numbers; start a title with '# '. {_FORMS}")
    if unit := _OTHER_UNIT.search(heading.text):
        raise heading.refused(f"names the unit {unit[0]}. {_FORMS}")
    if _RATE_FIRST.search(heading.text):
        raise heading.refused(f"names the rate before the time. {_FORMS}")


def _mahimahi(rows: Iterable[_Row], file: str) -> MahimahiTrace:
    times: list[int] = []
    for row in rows:
        if len(row.cells) > 1:
            raise row.refused(f"has more columns than the numbers above it. {_FORMS}")
        if not (match := _MILLISECONDS.match(row.cells[0])):
            raise row.refused(f"is not one whole number. {_FORMS}")
        time = int(match[0]) * MS
        if times and time < times[-1]:
            raise row.refused("is before the time above it")
        times.append(time)
    if not times[-1]:
        raise row.refused("ends the trace, which must end with a time above zero")
    return MahimahiTrace(tuple(times), file=file)


def _log(rows: Iterable[_Row], file: str) -> ThroughputLog:
    times: list[int] = []
    rates: list[int] = []
    for row in _with_clear_commas(rows):
        time, rate = _sample(row)
        if times and time < times[-1]:
            raise row.refused("is before the time above it")
        if times and time == times[-1]:  # the rate before held for no time
            del times[-1], rates[-1]
        times.append(time)
        rates.append(rate)
    if len(times) < 2 or not any(rates):
        raise row.refused(f"ends a log, which needs two times and a rate above zero. {_FORMS}")
    times.append(2 * times[-1] - times[-2])  # the last rate holds as long as the one before
    return ThroughputLog(tuple(time - times[0] for time in times), tuple(rates), file=file)


def _sample(row: _Row) -> tuple[int, int]:
    cells = row.cells
    if len(cells) != 2 or not all(map(_NUMBER.fullmatch, cells)) or _GROUP.fullmatch(cells[1]):
        raise row.refused(f"is not two numbers of zero or more. {_FORMS}")
    seconds, mbits = (Decimal(cell.replace(",", ".")) for cell in cells)
    if seconds > _MAX_SECONDS or mbits > _MAX_MBITS:
        raise row.refused(f"is too large to be seconds and Mbit/s. {_FORMS}")
    return round(seconds * SECOND), round(mbits * _MBIT)


def _with_clear_commas(rows: Iterable[_Row]) -> Iterator[_Row]:
    """1,234 has a decimal comma only where some other number must have one, and none a point."""
    unclear = None
    has_point = has_decimal_comma = False
    for row in rows:
        yield row
        has_point |= "." in row.text
        for cell in row.cells:
            if _GROUPED.fullmatch(cell):
                unclear = unclear or row
            else:
                has_decimal_comma |= "," in cell
    if unclear and (has_point or not has_decimal_comma):
        raise unclear.refused("may have decimals or thousands after its comma: write 1.5 or 1500")
