"""Our TLS 1.3 and QUIC against the timings of real ones, in real_stacks.csv.

They are of OpenSSL 3.6.5 on Linux's TCP, quic-go and quinn, each with its defaults, on the link of
`linux_tcp.py`. A new client connects to a known address, sends 100 bytes and reads 1 to 400 kB. A
third of the cases drop the first packet of one direction. Each was run three times. Where those
runs disagree and ours is near the fastest, its mark lies below the figure's band.
"""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd

from experiments import config
from experiments import plotting as plot
from experiments.config import Conditions, InputError, keys
from experiments.config.errors import naming
from experiments.config.readers import Reader, number, one_of, whole
from experiments.config.tables import Table, parse, plain, read_text
from experiments.experiment import Experiment, Parameters, Row
from experiments.testbed import Testbed
from experiments.workloads import Request
from protocols.runtime import MS
from protocols.tls import SUITES
from sim import Seeds

_CASES = Path(__file__).with_suffix(".csv")
_LOOKS = {
    "openssl": plot.Look("OpenSSL", plot.colour("tls13"), "o", ""),
    "quic-go": plot.Look("quic-go", plot.PALETTE[1], "s", ""),
    "quinn": plot.Look("quinn", plot.colour("quic"), "^", ""),
}
_SHARE = 0.05
_START_UP_S = 0.010
"""What the real programs spend on starting and on computing, beyond what we charge."""

_Stack = Annotated[str, one_of(_LOOKS, "stack")]
_Seconds = Annotated[float, number(1e-6, 3600)]


class Case(Table):
    """A line of the file. Its other columns are ignored."""

    stack: _Stack
    suite: Annotated[str, one_of(SUITES, "suite")]
    issuers: Annotated[int, whole(0, 100)]
    rtt_ms: Annotated[float, number(0, 60_000)]
    rate_mbit: Annotated[float, number(0.001, 10**6)]
    queue_packets: keys.Queue
    size_bytes: Annotated[int, whole(1, 500_000_000)]
    drop: str = "none"
    complete_s: _Seconds
    min_s: _Seconds
    max_s: _Seconds


@dataclass(frozen=True)
class CaseFile:
    name: str
    cases: tuple[Case, ...]


def _read_cases(key: str, name: object) -> CaseFile:
    """As a spreadsheet saves it, too: with semicolons and decimal commas, or with tabs."""
    with naming(f"{key} {name}"):
        lines = read_text(Path(str(name))).strip().splitlines()
        delimiter = max(",;\t", key=lines[0].count)
        try:
            header, *rows = csv.reader(lines, delimiter=delimiter)
        except csv.Error as error:
            raise InputError(f"it is not CSV: {error}") from None
        cases = []
        for line, row in enumerate(rows, 2):
            if "".join(row).strip():
                with naming(f"line {line}"):
                    cases.append(_read_case(header, row))
        if not cases:
            raise InputError("it has no cases")
    return CaseFile(str(name), tuple(cases))


def _read_case(header: list[str], row: list[str]) -> Case:
    if len(row) != len(header):
        raise InputError(f"it has {len(row)} values for {len(header)} columns")
    cells = {plain(name): cell.strip() for name, cell in zip(header, row, strict=True)}
    values = {
        name: cell if name == "drop" else cell.replace(",", ".")
        for name, cell in cells.items()
        if cell and name in Case.model_fields
    }
    case = parse(Case, values)
    parse(config.Path, {"drop": case.drop})  # so that a bad one is refused with its line
    return case


class RealStackParameters(Parameters):
    stacks: keys.Several[_Stack] = tuple(_LOOKS)
    cases: Annotated[CaseFile, Reader("FILE", _read_cases, lambda file: file.name)] | None = None
    """Other timings from the same rig, in the columns of real_stacks.csv."""


def points(parameters: RealStackParameters) -> list[Row]:
    found = []
    for place, case in enumerate((parameters.cases or _read_cases("cases", _CASES)).cases, 1):
        if case.stack in parameters.stacks:
            values: dict[str, Any] = case.model_dump()
            values["real_s"] = values.pop("complete_s")
            found.append({"case": place} | values)
    if not found:
        raise InputError(f"no case is of {' or '.join(parameters.stacks)}")
    return found


def measure(parameters: RealStackParameters, point: Row, seeds: Seeds) -> list[Row]:
    is_tls = point["stack"] == "openssl"
    conditions = Conditions.of(
        rtt=round(point["rtt_ms"] * MS),
        rate=round(point["rate_mbit"] * 10**6),
        queue=point["queue_packets"],
        drop=point["drop"],
        suite=point["suite"],
        issuers=point["issuers"],
        own={} if is_tls else {"stack": point["stack"]},
    )
    request = Request(response=point["size_bytes"])
    outcome = Testbed(conditions, seeds).run("tls13" if is_tls else "quic", request)
    return [{"status": outcome.status, "ours_s": outcome.complete_s}]


def cases(table: pd.DataFrame) -> pd.DataFrame:
    """With each one's tolerance: 5% beyond the real runs, and 10 ms more below them."""
    ours = table["ours_s"].astype(float)
    least = (1 - _SHARE) * table["min_s"] - _START_UP_S
    return table.assign(
        ours_s=ours,
        within=ours.between(least, (1 + _SHARE) * table["max_s"]),
        error=100 * (ours / table["real_s"] - 1),
        loss=np.where(table["drop"] == "none", "no drop", "a drop"),
    )


def summary(table: pd.DataFrame) -> pd.DataFrame:
    found = cases(table)
    found["error"] = found["error"].abs()
    columns = {
        "cases": ("within", "size"),
        "within tolerance": ("within", "sum"),
        "median error %": ("error", "median"),
        "largest error %": ("error", "max"),
    }
    return found.groupby(["stack", "loss"]).agg(**columns).round(1).reset_index()


def agreement(table: pd.DataFrame) -> plot.Figure:
    """Each mark is a case that a real stack ran too. Marks on the diagonal, and inside the grey
    band, agree with it.
    """
    found = cases(table)
    count = f"{found['within'].sum()} of {len(found)} cases within tolerance"
    figure, (time, error) = plot.panels(f"TLS and QUIC against real stacks: {count}", columns=2)
    plot.lines(time, found, "real_s", "ours_s", "stack", _LOOKS, mfc="none")
    plot.lines(error, found, "real_s", "error", "stack", _LOOKS, mfc="none")
    miss = plot.Look("A miss", plot.FAILURE, "x", "")
    plot.lines(error, found, "real_s", "error", "within", {False: miss})
    plot.failures(time, found["ours_s"].isna().sum())
    times = np.geomspace(0.8 * found["real_s"].min(), 1.25 * found["real_s"].max())
    band = -100 * (_SHARE + _START_UP_S / times), 100 * _SHARE
    text = "Tolerance, where the real runs agree"
    error.fill_between(times, *band, color=plot.FAINT, lw=0, zorder=0, label=text)
    time.plot(times, times, color=plot.INK, lw=0.5, zorder=1)
    plot.label(time, "Real (s)", "firstflight (s)", log="xy", title="Time to the last byte")
    plot.label(error, "Real (s)", "firstflight less real (%)", log="x", title="Its error")
    return plot.legend(figure, 5)


EXPERIMENT = Experiment(
    RealStackParameters, {}, points, measure, summary, {"real-stacks": agreement}
)
