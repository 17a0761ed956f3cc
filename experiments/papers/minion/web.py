"""Figure 14: page loads at 1.5 Mbit/s and 60 ms, by pipelined HTTP/1.1 and on msTCP.

Each load opens a connection, and is timed from its SYN. The paper's trace cannot be shipped, so the
pages are synthetic unless `pages_file` names a CSV.
"""

from pathlib import Path
from statistics import fmean
from typing import Annotated

import numpy as np
from matplotlib.ticker import LogLocator
from pandas import DataFrame, Series, cut

from experiments import plotting as plot
from experiments.config import InputError
from experiments.config.readers import quantity, whole
from experiments.config.units import SIZE
from experiments.experiment import (
    Claim,
    Estimate,
    Experiment,
    Row,
    Variant,
    at_most,
    decide,
    estimate,
    every,
    grid,
    today,
)
from experiments.experiment.stats import LEAST_FOR_INTERVAL
from experiments.papers.minion.judging import (
    counting_buffers,
    dummynet_queue,
    greatest,
    least,
    rounded,
    without_utcp,
)
from experiments.papers.minion.testbed import PATIENCE, TESTBED, MinionParameters
from experiments.workloads import Page
from experiments.workloads.page_list import read
from experiments.workloads.pages import MAX_PAGES, Sizes, synthetic
from protocols.runtime import MS
from sim import Seeds

_CLAIM = "minion.web"
_STACKS = {
    "http11": plot.Look("Pipelined HTTP/1.1 on TCP", plot.colour("tcp")),
    "mstcp": plot.Look("Parallel HTTP/1.0 on msTCP", plot.colour("ucobs"), line="--"),
}
_GROUPS = ("1-2 requests", "3-8 requests", "9+ requests")
_TIMES = {"load_ms": "Page load time (ms)", "first_byte_ms": "Mean time to first byte (ms)"}
_PAPER_KILOBYTES = 128  # the last size on its axes
_SMALLEST = 1500  # bytes: its axes begin at the bucket of 2 kB
_DRAWS = 10  # for each page that is kept
_HALF = (1 / 3 + 1 / 2) / 2  # from here, a cut is nearer to a half than to a third
_LEAST_PAGES = LEAST_FOR_INTERVAL  # in a bucket, for its median to count


class WebParameters(MinionParameters):
    pages: Annotated[int, whole(1, MAX_PAGES)] = 900
    """How many to draw, or the most to take from the file."""
    pages_file: Path | None = None
    largest: Annotated[int, quantity(SIZE, "10kB", "500MB")] = _PAPER_KILOBYTES * 1000
    """Of the pages that are drawn."""


def points(parameters: WebParameters) -> list[Row]:
    if not (file := parameters.pages_file):
        return grid(source=["synthetic pages"], trial=_draw(parameters), stack=_STACKS)
    try:
        found = read(file)[: parameters.pages]
    except ValueError as error:
        raise InputError(f"pages_file {file}: {error}") from None
    source = f"pages of {file.name}"
    return [
        {"source": source, "trial": number, "objects": " ".join(map(str, page)), "stack": name}
        for number, page in enumerate(found)
        for name in _STACKS
    ]


def _page(seeds: Seeds) -> Sizes:
    return synthetic(seeds.stream("pages"))


def _draw(parameters: WebParameters) -> list[int]:
    """Trials whose pages fill the buckets evenly. Those that decide the claim are rare."""
    pages = [_page(Seeds(parameters.seed, trial)) for trial in range(_DRAWS * parameters.pages)]
    drawn = DataFrame({"requests": map(len, pages), "page_bytes": map(sum, pages)})
    drawn = _grouped(drawn[drawn["page_bytes"].between(_SMALLEST, parameters.largest)])
    turns = drawn.groupby(["group", "bucket"]).cumcount()
    return sorted(map(int, turns.nsmallest(parameters.pages).index))


def measure(parameters: WebParameters, point: Row, seeds: Seeds) -> list[Row]:
    page = tuple(map(int, point["objects"].split())) if "objects" in point else _page(seeds)
    bed = parameters.testbed(TESTBED.at(preset="minion-web"), seeds)
    protocol, http = ("ucobs", "2") if point["stack"] == "mstcp" else ("tcp", "pipelined")
    workload = Page(objects=page, http=http, state="known", timeout=PATIENCE)
    load = bed.run(parameters.protocol(bed, protocol), workload).measurement
    row: Row = {"requests": len(page), "page_bytes": sum(page)}
    row |= dict.fromkeys(_TIMES)
    if load and load.status == "ok":
        row["load_ms"] = round(max(load.last_bytes.values()) / MS, 1)
        row["first_byte_ms"] = round(fmean(load.first_bytes.values()) / MS, 1)
    return [row]


def _grouped(table: DataFrame) -> DataFrame:
    """With each page's group, and the middle of its bucket: sizes within a factor of two."""
    kilobytes = table["page_bytes"].clip(lower=1) / 1000
    return table.assign(
        group=cut(table["requests"], [0, 2, 8, np.inf], labels=_GROUPS).astype(str),
        kilobytes=kilobytes,
        bucket=2 ** np.log2(kilobytes).round(),
    )


def _medians(table: DataFrame, column: str) -> DataFrame:
    """By group and bucket, with a column for each stack. A failure ranks last."""
    rows = _grouped(table).fillna({column: np.inf})
    times = rows.groupby(["group", "bucket", "stack"])[column]
    medians = DataFrame(times.median()[times.size() >= _LEAST_PAGES].unstack())
    return medians.reindex(columns=[*_STACKS])


def summary(table: DataFrame) -> DataFrame:
    groups = _grouped(table).groupby(["source", "group", "stack"])
    found = groups.apply(
        lambda pages: Series(
            estimate(pages["load_ms"]).columns("median load_ms", 1)
            | estimate(pages["first_byte_ms"]).columns("median first_byte_ms", 1)
        )
    )
    failed = groups.size() - groups["load_ms"].count()
    return found.assign(pages=groups.size(), failed=failed).reset_index()


def _ratios(rows: DataFrame, column: str) -> list[Estimate]:
    """For each bucket, the median of its pages' times on msTCP over those on HTTP/1.1."""
    times = rows.pivot(index=["group", "bucket", "trial"], columns="stack", values=column)
    times = times.reindex(columns=[*_STACKS])
    buckets = (times["mstcp"] / times["http11"]).groupby(["group", "bucket"])
    return [estimate(pages) for _, pages in buckets if len(pages) >= _LEAST_PAGES]


def claims(table: DataFrame) -> list[Claim]:
    drawn = _grouped(table)
    if not _ratios(drawn[drawn["group"] == _GROUPS[-1]], "load_ms"):
        return []
    load = greatest(_ratios(drawn, "load_ms"))
    first_byte = least(_ratios(drawn, "first_byte_ms"))
    measured = {
        "load time over HTTP/1.1's, at most": rounded(load, 3),
        "time to first byte over HTTP/1.1's, at least": rounded(first_byte, 3),
    }
    paper = "msTCP loads a page as fast, and cuts objects' mean time to first byte by up to half"
    note = (
        f"On {table['source'].iloc[0]}. Medians of buckets of size with {_LEAST_PAGES} pages or "
        f"more, up to {drawn['kilobytes'].max():,.0f} kB. No load time may "
        "grow by over 5%, and the greatest cut must be nearer to a half than to a third."
    )
    holds = every(at_most(load, 1.05), at_most(first_byte, 1 - _HALF))
    return [decide(_CLAIM, "shape", paper, measured, holds, note)]


def figure_14(table: DataFrame) -> plot.Figure:
    """Pages load about as fast on either stack. msTCP brings the first byte of a page's objects
    sooner, the more so where it has many. Each dot is a page.
    """
    title = f"Figure 14, on {table['source'].iloc[0]}. The curves are medians"
    figure, panels = plot.panels(title, 2, 3, sharex="col", sharey="row")
    for line, (column, measured) in zip(panels, _TIMES.items(), strict=True):
        medians = _medians(table, column).reset_index()
        for axes, group in zip(line, _GROUPS, strict=True):
            rows = _grouped(table).query("group == @group")
            curve = medians[medians["group"] == group]
            for name, look in _STACKS.items():
                each = rows[rows["stack"] == name]
                axes.scatter(each["kilobytes"], each[column], 5, look.colour, alpha=0.35, lw=0)
                axes.plot(curve["bucket"], curve[name], lw=2, **look.style)
            axes.update_datalim([(4, 100), (64, 1000)])  # even where a group is empty
            plot.label(axes, "Total page size (kB)", measured, log="xy", title=f"{group} a page")
            plot.rule(axes, "The paper's largest size", x=_PAPER_KILOBYTES)
            plot.failures(axes, rows[column].isna().sum())
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.label_outer()
    return plot.legend(figure)


VARIANTS = {
    "ordered": without_utcp(_CLAIM, pages=200),
    "today": today(_CLAIM, pages=400),
    "queue-50": dummynet_queue(_CLAIM, pages=400),
    "prototype": counting_buffers(_CLAIM, pages=400),
    "larger": Variant("pages of up to 360 kB", [_CLAIM], {"largest": "360kB"}, {"pages": 600}),
}
FIGURES = {"figure-14": figure_14}
EXPERIMENT = Experiment(
    WebParameters, {"pages": 140}, points, measure, summary, FIGURES, claims, variants=VARIANTS
)
