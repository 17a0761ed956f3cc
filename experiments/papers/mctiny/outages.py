"""§6.3: how long a cookie works, and so how long an outage in mid-exchange can last.

Both depend on how far into its key's minute the last cookie was made.
"""

from typing import Annotated

from matplotlib.figure import Figure
from pandas import DataFrame
from pydantic import Field

from experiments.harness.claims import Claim, decide
from experiments.harness.experiment import Experiment, Parameters, Row, Several
from experiments.harness.style import FAILURE, INK, colour
from experiments.papers.mctiny.testbed import PATH, Testbed
from netmodels.loss import Outage
from protocols.mctiny import POLICY
from protocols.mctiny.wire import Phase
from protocols.runtime import SECOND
from sim import Seeds

LEAST_S, MOST_S = 7 * 60, 8 * 60
SURE_S = LEAST_S - POLICY.max_timeout // SECOND
_INTO_EXCHANGE_S = 0.6  # when the outage begins: in the middle of phase 1


class OutageParameters(Parameters):
    seconds: Several[Annotated[float, Field(ge=1, lt=60)]] = (1, 15, 30, 45, 55, 59, 59.9)
    """How far into a key's minute the outage begins, or the cookie is made."""
    outages_s: Several[Annotated[int, Field(ge=1, le=600)]] = (390, 410, 411, 425, 445, 465, 480)


def points(parameters: OutageParameters) -> list[Row]:
    """With no outage, the point measures a cookie's life."""
    lengths = (0, *parameters.outages_s)
    return [{"second": s, "outage_s": length} for s in parameters.seconds for length in lengths]


def measure(_: OutageParameters, point: Row, seeds: Seeds) -> list[Row]:
    row = dict.fromkeys(("life_s", "survived", "resumed_phase", "refused_phase"))
    if point["outage_s"]:
        return [row | _outage(point["second"], point["outage_s"], seeds)]
    return [row | {"life_s": _life(point["second"], seeds)}]


def _outage(start_s: float, length_s: int, seeds: Seeds) -> Row:
    outage = (Outage(round(start_s * SECOND), round((start_s + length_s) * SECOND)),)
    testbed = Testbed(seeds, PATH.with_faults(outage, outage))
    queries, replies = testbed.record()
    testbed.run_until(start_s - _INTO_EXCHANGE_S)
    survived = testbed.visit(1200 * SECOND).complete_s is not None
    answered = [reply.step.phase for reply in replies if reply.time_s > start_s + length_s]
    return {
        "survived": int(survived),
        "resumed_phase": int(answered[0]) if answered else None,
        "refused_phase": None if survived else int(queries[-1].step.phase),
    }


def _life(made_s: float, seeds: Seeds) -> float:
    """The greatest age, in whole seconds, at which a query with the first cookie is answered."""
    testbed, delay_s = Testbed(seeds), PATH.up.delay / SECOND
    queries, replies = testbed.record()
    testbed.run_until(made_s - delay_s)
    testbed.visit()
    made_s = replies[0].time_s
    for age in range(10, MOST_S + 60):
        testbed.run_until(made_s + age - delay_s)
        testbed.client.ip.send_raw(testbed.query_packet(testbed.client.address, queries[1].payload))
    return round(replies[-1].time_s - made_s)


def summary(table: DataFrame) -> DataFrame:
    rows = []
    for second, group in table.groupby("second"):
        lengths = (group.loc[group["survived"] == outcome, "outage_s"] for outcome in (1, 0))
        rows.append((second, group["life_s"].max(), next(lengths).max(), next(lengths).min()))
    columns = ["second of the minute", "cookie's life s", "longest survived s", "shortest fatal s"]
    return DataFrame(rows, columns=columns).convert_dtypes()


def outages(table: DataFrame) -> Figure:
    figure = Figure(figsize=(6.5, 4))
    axes, lives = figure.subplots(), table.dropna(subset="life_s").sort_values("second")
    axes.plot(lives["second"], lives["life_s"] / 60, c=colour("mctiny"), label="A cookie's life")
    looks = ((1, "o", INK, "An outage survived"), (0, "x", FAILURE, "The exchange failed"))
    for outcome, shape, shade, label in looks:
        rows = table[table["survived"] == outcome]
        axes.plot(rows["second"], rows["outage_s"] / 60, shape, c=shade, ms=4, label=label)
    axes.axhspan(7, 8, color=INK, alpha=0.07, lw=0, label="The paper's life: 7 to 8 minutes")
    axes.set(xlabel="Time since the last rotation, at the start (s)", ylabel="Minutes")
    figure.legend(loc="outside lower center", ncols=2)
    figure.suptitle("Outages in mid-exchange (McTiny, §6.3)")
    return figure


def claims(table: DataFrame) -> list[Claim]:
    short = table[table["outage_s"].between(1, SURE_S)]
    long = table[table["outage_s"] >= MOST_S]
    if long.empty or SURE_S not in short["outage_s"].to_numpy():
        return []
    lives = table["life_s"]
    measured = {
        "shortest life s": lives.min(),
        "longest life s": lives.max(),
        f"share of outages up to {SURE_S} s survived": short["survived"].mean(),
        f"share from {MOST_S} s survived": long["survived"].mean(),
    }
    in_range = lives.min() >= LEAST_S and lives.max() <= MOST_S
    stale = table[table["resumed_phase"].notna() & (table["refused_phase"] == Phase.COMBINATION)]
    note = f"The longest RTO is {LEAST_S - SURE_S} s."
    if len(stale):
        note += (
            f" After an outage of {stale['outage_s'].min()} s the server answered again, and then"
            " refused a batch. No reply refreshes a Cij, so a client also needs the round trips"
            " that finish its open batches."
        )
    return [
        decide(
            "mctiny.outage",
            "exact",
            "A cookie works for 7 to 8 minutes, so an outage of 7 minutes less one RTO is survived",
            measured,
            bool(in_range and short["survived"].all() and not long["survived"].any()),
            note,
        )
    ]


QUICK = {"seconds": (1, 59.9), "outages_s": (410, 480)}
EXPERIMENT = Experiment(
    OutageParameters, QUICK, points, measure, summary, {"outages": outages}, claims
)
