"""Figure 14: page loads at 1.5 Mbit/s and 60 ms, by pipelined HTTP/1.1 and on msTCP.

Each load opens a connection, and is timed from its SYN. The paper's trace cannot be shipped, so the
pages are synthetic unless `pages_file` names a CSV.
"""

from pathlib import Path
from statistics import fmean

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter
from pandas import DataFrame, cut
from pydantic import Field

from experiments.harness.claims import Claim, decide
from experiments.harness.errors import InputError
from experiments.harness.experiment import Experiment, Parameters, Row
from experiments.harness.style import FAILURE, colour
from experiments.papers.minion.testbed import TCP, UTCP, Testbed
from experiments.workloads import web
from experiments.workloads.pages import MAX_PAGES, read, synthetic
from netmodels.presets import PATHS
from protocols.minion import Mstcp, Ucobs
from protocols.runtime import MS
from sim import Seeds

_STACKS = {
    "http11": ("Pipelined HTTP/1.1 on TCP", colour("tcp"), "-"),
    "mstcp": ("Parallel HTTP/1.0 on msTCP", colour("ucobs"), "--"),
}
_GROUPS = ("1-2 requests", "3-8 requests", "9+ requests")
_TIMES = {"load_ms": "Page load time (ms)", "first_byte_ms": "Mean time to first byte (ms)"}
_PAPER_KILOBYTES = 128
_LEAST_PAGES = 5  # in a bucket, for its median to count


class WebParameters(Parameters):
    pages: int = Field(600, ge=1, le=MAX_PAGES)
    """How many to draw, or the most to take from the file."""
    pages_file: Path | None = None


def points(parameters: WebParameters) -> list[Row]:
    if file := parameters.pages_file:
        try:
            found, source = read(file)[: parameters.pages], f"pages of {file.name}"
        except ValueError as error:
            raise InputError(f"pages_file {file}: {error}") from None
    else:
        random, source = Seeds(parameters.seed).stream("pages"), "synthetic pages"
        found = [synthetic(random) for _ in range(parameters.pages)]
    return [
        {"source": source, "trial": number, "objects": " ".join(map(str, page)), "stack": stack}
        for number, page in enumerate(found)
        for stack in _STACKS
    ]


def measure(_: WebParameters, point: Row, seeds: Seeds) -> list[Row]:
    page, testbed = (
        tuple(map(int, point["objects"].split())),
        Testbed(seeds, PATHS["minion-web"][0]),
    )
    client, server = testbed.client, testbed.server
    site, load = web.Site(server, page), web.Load(client, len(page), testbed.done.succeed)
    if point["stack"] == "mstcp":
        serving = Ucobs(server, Mstcp(server, web.ParallelServer(site)))
        testbed.run(serving, Ucobs(client, Mstcp(client, web.ParallelBrowser(load))), UTCP)
    else:
        testbed.run(web.PipeliningServer(site), web.PipeliningBrowser(load), TCP)
    row: Row = {"requests": len(page), "page_bytes": sum(page)} | dict.fromkeys(_TIMES)
    if load.time and load.bodies == dict(enumerate(site.bodies)):
        row |= {"load_ms": load.time / MS, "first_byte_ms": fmean(load.first_bytes.values()) / MS}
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
    return DataFrame(times.median()[times.size() >= _LEAST_PAGES].unstack()).reindex(
        columns=[*_STACKS]
    )


def summary(table: DataFrame) -> DataFrame:
    groups = _grouped(table).groupby(["source", "group", "stack"])
    found = groups[[*_TIMES]].median().add_prefix("median ").round(1)
    failed = groups.size() - groups["load_ms"].count()
    return found.assign(pages=groups.size(), failed=failed).reset_index()


def claims(table: DataFrame) -> list[Claim]:
    loads, firsts = (_medians(table, column) for column in _TIMES)
    if _GROUPS[-1] not in loads.index.get_level_values("group"):
        return []
    slowdown = (loads["mstcp"] / loads["http11"]).max() - 1
    cuts = 1 - firsts["mstcp"] / firsts["http11"]
    drawn = cuts[cuts.index.get_level_values("bucket") <= _PAPER_KILOBYTES]
    measured = {
        "load time, greatest increase": round(slowdown, 3),
        "time to first byte, greatest cut": round(cuts.max(), 3),
        f"the same up to {_PAPER_KILOBYTES} kB, where the paper's axes end": round(drawn.max(), 3),
    }
    paper = "msTCP loads a page as fast, and cuts objects' mean time to first byte by up to half"
    note = (
        f"On {table['source'].iloc[0]}. Medians of buckets of size with {_LEAST_PAGES} pages or "
        "more. No load time may grow by over 5%, and some time to first byte must fall by 40%."
    )
    holds = slowdown <= 0.05 and cuts.max() >= 0.4
    return [decide("minion.web", "shape", paper, measured, holds, note)]


def figure_14(table: DataFrame) -> Figure:
    figure, rows = Figure(figsize=(9, 6)), _grouped(table)
    panels = figure.subplots(2, 3, sharex="col", sharey="row")
    for line, (column, quantity) in zip(panels, _TIMES.items(), strict=True):
        medians = _medians(table, column).reset_index()
        for axes, group in zip(line, _GROUPS, strict=True):
            curve = medians[medians["group"] == group]
            for stack, (label, shade, style) in _STACKS.items():
                each = rows[(rows["group"] == group) & (rows["stack"] == stack)]
                axes.scatter(each["kilobytes"], each[column], 5, shade, alpha=0.35, linewidths=0)
                axes.plot(curve["bucket"], curve[stack], style, c=shade, lw=2, label=label)
            axes.update_datalim([(4, 100), (64, 1000)])  # even where a group is empty
            axes.set(xscale="log", yscale="log")
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_formatter(StrMethodFormatter("{x:,g}"))
                axis.set_minor_formatter(NullFormatter())
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.grid()
        line[0].set_ylabel(quantity)
    for above, below, group in zip(*panels, _GROUPS, strict=True):
        above.set_title(f"{group} a page")
        below.set_xlabel("Total page size (kB)")
        if failed := rows.loc[rows["group"] == group, "load_ms"].isna().sum():
            above.text(0.03, 0.93, f"{failed} failed", c=FAILURE, transform=above.transAxes)
    figure.legend(*panels[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.suptitle(f"Figure 14, on {table['source'].iloc[0]}. The curves are medians")
    return figure


EXPERIMENT = Experiment(
    WebParameters, {"pages": 300}, points, measure, summary, {"figure-14": figure_14}, claims
)
