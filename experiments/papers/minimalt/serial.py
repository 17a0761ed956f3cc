"""Figure 6: a client connects, sends 28 bytes, receives 58, closes, and connects again.

A full MinimaLT connection has a new tunnel and a user authenticator. An abbreviated one has
neither, as §6.2 says that it needs no DH. Nothing here is left to chance, so one run is enough.
"""

from fractions import Fraction
from math import inf, nan
from typing import Annotated

from pandas import DataFrame
from pydantic import Field

from experiments import plotting as plot
from experiments.config.keys import Several
from experiments.config.readers import quantity, switch
from experiments.config.units import DURATION
from experiments.experiment import (
    Claim,
    Control,
    Experiment,
    Kind,
    Row,
    Variant,
    decide,
    grid,
    judge,
    today,
)
from experiments.papers.minimalt.testbed import (
    ADAPTERS,
    ALWAYS_PUZZLES,
    CALIBRATED,
    TestbedParameters,
    add_client,
    serve,
    system,
)
from experiments.workloads import Service
from experiments.workloads.visits import Visit, visit_repeatedly
from protocols.runtime import MS, SECOND
from sim import Seeds

KINDS = ("full", "abbreviated")
NEAR = 1 / 16
FAR = 256.0
PAPER_MS: dict[float, dict[tuple[str, str], float]] = {
    NEAR: {("full", "minimalt"): 1.32, ("full", "tcp"): 0.68, ("full", "tls12"): 7.63,
           ("abbreviated", "minimalt"): 1.03, ("abbreviated", "tls12"): 1.67},
    FAR: {("full", "minimalt"): 530, ("full", "tcp"): 1000, ("full", "tls12"): 2130,
          ("abbreviated", "minimalt"): 520, ("abbreviated", "tls12"): 1600},
}  # fmt: skip
CROSSOVER_MS = {"full": 1 / 2, "abbreviated": 1 / 4}
_DELAYS = tuple(round(2.0**power * MS) for power in range(-4, 9))


class SerialParameters(TestbedParameters):
    delays: Several[Annotated[int, quantity(DURATION, "1us", "400ms")]] = _DELAYS
    """Each way."""
    connections: int = Field(10, ge=1, le=1000)
    """After the first, which is left out."""
    puzzles: Annotated[bool, switch] = False
    """Whether every new tunnel must solve one."""


def points(parameters: SerialParameters) -> list[Row]:
    return grid(kind=KINDS, protocol=ADAPTERS, delay_ms=[delay / MS for delay in parameters.delays])


def measure(parameters: SerialParameters, point: Row, seeds: Seeds) -> list[Row]:
    service = Service.draw(seeds.stream("payload"), 28, 58)
    full = point["kind"] == "full"
    delay = round(point["delay_ms"] * MS)
    own = ALWAYS_PUZZLES if parameters.puzzles else {}
    conditions = system(point["protocol"]).given(parameters).at(resume=not full, own=own)
    bed = serve(point["protocol"], conditions, seeds, service.accept, delay, users=full)
    log = list[Visit]()
    bed.clock.process(visit_repeatedly(*add_client(bed), service, 30 * SECOND, log))
    while len(log) <= parameters.connections:
        bed.clock.step()
    return [{"time_s": visit.complete_s} for visit in log[1:]]


def summary(table: DataFrame) -> DataFrame:
    """The mean time of a connection in ms, which is undefined if any failed."""
    times = table.groupby(["kind", "delay_ms", "protocol"], sort=False)["time_s"]
    found = (times.mean(skipna=False) * 1000).unstack()
    for peer in ("tcp", "tls12"):
        found[f"{peer} / minimalt"] = found[peer] / found["minimalt"]
    found["failed"] = table["time_s"].isna().groupby([table["kind"], table["delay_ms"]]).sum()
    return found.round(3).rename_axis(columns=None).reset_index()


def figure_6(table: DataFrame) -> plot.Figure:
    """On a short path the CPU decides, and plain TCP is the fastest. As the delay grows round trips
    decide, and MinimaLT, which needs the fewest, passes it.
    """
    heading = "Serial connections (MinimaLT, Figure 6)"
    figure, panels = plot.panels(heading, 2, 2, sharex=True, sharey="row")
    found = summary(table).sort_values("delay_ms")
    for kind, (ratios, times), letters in zip(KINDS, panels.T, ("ac", "bd"), strict=True):
        rows = found[found["kind"] == kind]
        for protocol, adapter in ADAPTERS.items():
            look = plot.Look.of(protocol, adapter.title).style
            times.plot(rows["delay_ms"], rows[protocol], **look)
            if protocol != "minimalt":
                ratios.plot(rows["delay_ms"], rows[f"{protocol} / minimalt"], **look)
        for delay, values in PAPER_MS.items():
            paper = {name: ms for (of, name), ms in values.items() if of == kind}
            paper.setdefault("tcp", values["full", "tcp"])
            plot.paper(times, [delay] * 3, paper.values())
            ours = paper.pop("minimalt")
            plot.paper(ratios, [delay] * 2, [ms / ours for ms in paper.values()])
        ratios.axhline(1, color=plot.colour("minimalt"), lw=1)
        plot.failures(times, rows["failed"].sum())
        plot.label(ratios, title=f"({letters[0]}) {kind.title()} connections: ratio")
        title = f"({letters[1]}) {kind.title()} connections: time"
        plot.label(times, "Delay added each way (ms)", log="xy", title=title)
        ticks = [4.0**power for power in range(-2, 5)]
        times.set_xticks(ticks, [str(Fraction(tick)) for tick in ticks])
    panels[0, 0].set(ylabel="Time, as a multiple of MinimaLT's", ylim=(0, None))
    panels[1, 0].set_ylabel("Time for a connection (ms)")
    return plot.legend(figure)


def claims(table: DataFrame) -> list[Claim]:
    found = summary(table).set_index(["kind", "delay_ms"])
    delays = set(table["delay_ms"])
    result = []

    def at(kind: str, delay: float, column: str) -> float:
        return float(found[column].to_dict().get((kind, delay), nan))

    def times(name: str, kind: Kind, delay: float, note: str = "") -> Claim:
        paper = {f"{of} {protocol}, ms": ms for (of, protocol), ms in PAPER_MS[delay].items()}
        ours = (at(of, delay, protocol) for of, protocol in PAPER_MS[delay])
        return judge(name, kind, paper, dict(zip(paper, ours, strict=True)), 0.05, note)

    if NEAR in delays:
        note = f"{CALIBRATED} MinimaLT's 1.32 ms set none, but chose how Ethos is modelled."
        result.append(times("minimalt.lan-times", "calibrated", NEAR, note))
    if FAR in delays:
        result.append(times("minimalt.wan-times", "predicted", FAR))
    if delays >= {NEAR, FAR, *CROSSOVER_MS.values()}:
        # The least delay from which on MinimaLT is always the faster.
        first = {}
        for of in KINDS:
            slower = max((d for d in delays if not at(of, d, "tcp / minimalt") > 1), default=0)
            first[of] = min((d for d in delays if d > slower), default=inf)
        holds = all(1 / 2 <= first[of] / CROSSOVER_MS[of] <= 2 for of in KINDS)
        note = (
            "In ms each way, to within a factor of 2. It follows from the calibrated times at "
            "1/16 ms, so it is no evidence."
        )
        result.append(decide("minimalt.crossover", "calibrated", CROSSOVER_MS, first, holds, note))
    if delays >= {NEAR, 4, FAR}:
        over_tcp = [at("full", delay, "tcp / minimalt") for delay in delays if delay >= 4]
        over_tls = sorted(at("full", delay, "tls12 / minimalt") for delay in delays)
        ratios = {
            "full, TCP from 4 ms, least": (2, min(over_tcp)),
            "full, TCP from 4 ms, most": (2, max(over_tcp)),
            "full, TLS, least": (4, over_tls[0]),
            "full, TLS, most": (6, over_tls[-1]),
            "abbreviated, TCP, far": (2, at("abbreviated", FAR, "tcp / minimalt")),
            "abbreviated, TLS, far": (3, at("abbreviated", FAR, "tls12 / minimalt")),
        }
        paper, ours = ({label: pair[side] for label, pair in ratios.items()} for side in (0, 1))
        note = "These are ratios of the data that set the profile's costs, so they are no evidence."
        result.append(judge("minimalt.speedup", "calibrated", paper, ours, 0.15, note))
    return result


QUICK = {"connections": 2, "delays": "62.5us,250us,500us,4ms,256ms"}
FIGURES = {"figure-6": figure_6}
_FAR_CLAIM = ["minimalt.wan-times"]
VARIANTS = {
    "puzzles": Control(
        "a puzzle, and so one more round trip, for each tunnel",
        _FAR_CLAIM,
        {"puzzles": "on", "delays": "256ms"},
    ),
    "free-cpu": Variant(
        "a CPU that is 10,000 times as fast",
        _FAR_CLAIM,
        {"cpu_speed": 10_000, "delays": "256ms"},
        if_holds="So it tests only round trips.",
    ),
    "today": today(*_FAR_CLAIM, delays="256ms"),
}
EXPERIMENT = Experiment(
    SerialParameters, QUICK, points, measure, summary, FIGURES, claims, variants=VARIANTS
)
