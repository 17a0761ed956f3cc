"""A user's CSV of page, object and size.

An object that is listed twice is fetched twice. Sizes have no thousands separators. Other columns,
a title above the header, empty rows, spaces and letter case do not matter.
"""

import csv
import re
from collections.abc import Iterator
from fractions import Fraction
from io import StringIO
from pathlib import Path
from unicodedata import normalize

from experiments.workloads.pages import MAX_OBJECTS, MAX_PAGE_BYTES, MAX_PAGES, Sizes

MAX_FILE_BYTES = 20_000_000
_COLUMNS = ("page", "object", "size")
_HEADER_WITHIN = 100  # lines
# Three digits after a point may be thousands, unless an exponent follows.
_SIZE = re.compile(r"\d{1,18}([.,]00?)?|\d([.,]\d{1,18})?[eE]\+?\d\d?", re.ASCII)


def read(path: Path) -> list[Sizes]:
    """In the order of their first rows. A `ValueError` names the line and what is wrong."""
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"it is longer than the limit of {MAX_FILE_BYTES:,} bytes")
    # Names are only compared, so bytes that are not UTF-8 can stay as they are.
    lines = StringIO(data.decode("utf-8-sig", "surrogateescape"), newline=None).readlines()
    pages: dict[str, list[int]] = {}
    totals: dict[str, int] = {}
    for number, (page, _, size) in _rows(lines):
        objects = pages.setdefault(key := normalize("NFKC", page).casefold(), [])
        if not _SIZE.fullmatch(size) or (value := Fraction(size.replace(",", "."))) % 1:
            raise ValueError(f"line {number}: size is {size[:40]!r}. Write whole bytes, like 14200")
        objects.append(int(value))
        totals[key] = totals.get(key, 0) + objects[-1]
        for count, limit, what in (
            (len(pages), MAX_PAGES, "pages"),
            (len(objects), MAX_OBJECTS, "objects in a page"),
            (totals[key], MAX_PAGE_BYTES, "bytes in a page"),
        ):
            if count > limit:
                raise ValueError(f"line {number}: past the limit of {limit:,} {what}")
    if not pages:
        raise ValueError(f"line {len(lines)}: no rows follow the header")
    return list(map(tuple, pages.values()))


def _rows(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty: its line, and its page, object and size."""
    above, delimiter, header = _find_header(lines)
    places = [header.index(column) for column in _COLUMNS]
    reader = csv.reader(lines[above:], delimiter=delimiter, skipinitialspace=True)
    number = above + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row] + [""] * (len(header) - len(row))
            if any(cells[len(header) :]):
                raise ValueError(
                    f"line {number}: it has more cells than the header. "
                    f"Quote a name that holds {delimiter!r}, and write sizes in digits alone"
                )
            if any(cells):
                wanted = [cells[place] for place in places]
                if not all(wanted):
                    raise ValueError(f"line {number}: its {_COLUMNS[wanted.index('')]} is missing")
                yield number, wanted
            number = above + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {number}: {error}. Is a quotation mark left open?") from None


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """Its line, the delimiter that it shows, and its names up to the last that is not empty."""
    for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
        for delimiter in ",;\t":
            names = [cell.strip().strip('"').strip().casefold() for cell in line.split(delimiter)]
            if set(_COLUMNS) <= set(names):
                if twice := [column for column in _COLUMNS if names.count(column) > 1]:
                    raise ValueError(f"line {number}: two columns are named {twice[0]}")
                while not names[-1]:
                    names.pop()
                return number, delimiter, names
    raise ValueError(
        f"no header from line 1 to {min(len(lines) or 1, _HEADER_WITHIN)}. Name the columns page, "
        "object and size, with commas, semicolons or tabs between, and save the file as UTF-8"
    )
