import json
import sys
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from math import inf, isfinite, nan
from typing import Annotated, Any

from typer import Argument, Option

from experiments.cli.options import Jobs, Json, Pcap, Plot, Qlog, with_flags
from experiments.cli.output import milliseconds, print_table
from experiments.cli.printing import Style, TableFile, Width, figure_saver
from experiments.exchange.comparison import Comparison
from experiments.exchange.estimates import choose_baseline, estimates, frame
from experiments.exchange.summary import (
    Summary,
    counted,
    differing,
    flow_goodputs,
    shown_fields,
    troubles,
    typical,
)
from experiments.exchange.trial import Folders
from experiments.experiment import Estimate, Row
from experiments.experiment.stats import LEAST_FOR_INTERVAL
from experiments.runner.ordered import in_order
from experiments.runner.progress import progress
from experiments.workloads.fields import column, digits
from protocols.runtime import SECOND

_MOST_FLOWS = 12
_ACROSS = 110  # letters, for a table of intervals
_BASELINE = "Also give each protocol's paired difference from this one."
_TROUBLES = {
    "queue_drops": "queue\ndrops",
    "retransmissions": "retrans-\nmissions",
    "timeouts": "timeouts",
}
_KEY = (
    "encrypted: to a server that is not identified. auth: to one that is.\n"
    "PQ kex: a quantum computer cannot read a recording. PQ auth: it cannot pose as the server."
)


@with_flags
def command(
    flags: dict[str, Any],
    protocols: Annotated[
        list[str] | None, Argument(metavar="PROTOCOL", help="See `firstflight list`.")
    ] = None,
    as_json: Json = False,
    pcap: Pcap = None,
    qlog: Qlog = None,
    plot: Plot = None,
    baseline: Annotated[str | None, Option(metavar="PROTOCOL", help=_BASELINE)] = None,
    style: Style = None,
    width: Width = None,
    table: TableFile = None,
    jobs: Jobs = None,
) -> None:
    """A workload over each protocol, or all. By default, one request and its response."""
    comparison = Comparison(protocols or (), flags)
    baseline = choose_baseline(baseline, comparison.protocols)
    trials = in_order(partial(comparison.row, Folders(pcap, qlog)), len(comparison), jobs)
    save = figure_saver(plot, style, width)
    if table:
        from experiments.report import tables

        tables.check_destination(table)
    rows = []
    # A bar would be drawn over rows that go to the same terminal.
    is_quiet = as_json and sys.stdout.isatty()
    with closing(trials):
        for row in trials if is_quiet else progress(trials, "compare", len(comparison)):
            rows.append(row)
            if as_json:
                print(json.dumps(row), flush=True)
    if not as_json:
        _print(comparison, rows, baseline)
    if save:
        from experiments.exchange import charts

        save(charts.comparison_chart(rows, comparison.about))
    if table:
        tables.save(frame(rows, comparison.about, baseline), table)


def _print(comparison: Comparison, rows: list[Row], baseline: str | None) -> None:
    summaries = Summary.of(rows, comparison.suite)
    trials = comparison.repeats.trials
    rtt = comparison.rtt / SECOND
    unequal = differing(summaries)
    is_request = comparison.kind == "request"
    fields = shown_fields(comparison.kind, rows)[2 * is_request :]
    counts = troubles(rows)
    words = ["page"] * (len(comparison.cases) > 1)
    words += ["delivery"] * (len({row.get("delivery") for row in rows} - {None}) > 1)

    def cells(summary: Summary) -> Iterator[tuple[str, str]]:
        yield "protocol", summary.protocol
        yield "security", summary.security
        yield from ((name, str(summary.rows[0].get(name, "-"))) for name in words)
        yield from ((name.replace(" ", "\n"), summary.settings[name]) for name in unequal)
        for name, field in (("first", "first_byte_s"), ("last", "complete_s")) * is_request:
            seconds = summary.percentile(field)
            yield f"{name} byte\nms", milliseconds(seconds)
            yield "round\ntrips", f"{seconds / rtt:.1f}" if seconds and rtt else "-"
        for field in fields:
            name, unit, size = column(field)
            value = typical(summary.rows, field).value
            head = f"{name}\n{unit}" if unit else name.replace(" ", "\n")
            yield head, f"{value / size:.{digits(field)}f}" if isfinite(value) else "-"
        if is_request:
            yield "packets\nup", str(summary.cost("packets_up") or "-")
            yield "down", str(summary.cost("packets_down") or "-")
        for field in counts:
            yield _TROUBLES[field], Estimate(counted(summary.rows, field).value).show(0)
        yield "server\nCPU ms", milliseconds(summary.cost("server_cpu_s"))
        if trials > 1:
            yield "ok", f"{summary.ok}/{trials}"

    table = [[text for _, text in cells(summary)] for summary in summaries]
    remark = f"; medians of {trials} trials"
    print(comparison.title + remark * (trials > 1) + "\n")
    worded = range(2 + len(words) + ("cc" in unequal))
    print_table([name for name, _ in cells(summaries[0])], table, worded)
    _print_intervals(comparison, summaries, baseline)
    notes = [f"{each.protocol}: {note}" for each in summaries for note in each.notes]
    notes += [f"{each.protocol}: {note}" for each in summaries for note in _flows(each.rows)]
    print("", *notes, _KEY, sep="\n")


def _print_intervals(
    comparison: Comparison, summaries: list[Summary], baseline: str | None
) -> None:
    """As many columns to a table as fit. With too few trials, only the differences."""
    trials = comparison.repeats.trials
    found = estimates(summaries, comparison.kind, baseline)
    heads = list(dict.fromkeys(head for row in found for head in row))
    if trials >= LEAST_FOR_INTERVAL:
        print("\nWith 95% intervals" + "; a difference pairs the trials" * bool(baseline))
    else:
        heads = [head for head in heads if f" less {baseline}" in head]
        if trials > 1:
            print(f"\nA 95% interval needs {LEAST_FOR_INTERVAL} trials.")
    names = {"protocol": [each.protocol for each in summaries]}
    if len(comparison.cases) > 1:
        names["page"] = [str(each.rows[0]["page"]) for each in summaries]
    tables: list[dict[str, list[str]]] = []
    for head in heads:
        values = [row.get(head, Estimate(nan)) for row in found]
        is_large = any(100 <= abs(each.value) < inf for each in values)
        is_count = all(n == round(n) for each in values for n in each if isfinite(n))
        cells = {head: [each.show(0 if is_count else 1 if is_large else 2) for each in values]}
        if not tables or _letters(tables[-1] | cells) > _ACROSS:
            tables.append(dict(names))
        tables[-1] |= cells
    for table in tables:
        print()
        print_table(list(table), zip(*table.values(), strict=True), range(len(names)))


def _letters(table: dict[str, list[str]]) -> int:
    return sum(max(map(len, [head, *cells])) + 2 for head, cells in table.items())


def _flows(rows: list[Row]) -> Iterator[str]:
    if rates := flow_goodputs(rows)[:_MOST_FLOWS]:
        shown = ", ".join(f"{rate / 1e6:.2f}" if isfinite(rate) else "-" for rate in rates)
        yield f"the other flows had {shown}{', ...' * (len(rates) == _MOST_FLOWS)} Mbit/s"
