"""The slides' three charts of a saturated server: connections, authentications and requests.

A request is 100 bytes and its response 1,000, on a connection of their own. No web server's work is
priced, so the protocols differ by more than they would under Apache.
"""

from functools import partial
from typing import Annotated

from pandas import DataFrame

from experiments import plotting as plot
from experiments.config.keys import Several
from experiments.config.readers import one_of, whole
from experiments.experiment import Claim, Control, Experiment, Row, Variant, judge
from experiments.papers.tcpcrypt.connect import TCP_RATE
from experiments.papers.tcpcrypt.load import PING, MachineParameters, deploy, saturate
from experiments.papers.tcpcrypt.setups import SETUPS, TITLES, bars
from experiments.workloads import Service
from protocols.runtime import SECOND, US
from sim import Seeds

CHARTS = {
    "connections": ("tcp", "tcpcrypt-cached", "tcpcrypt", "ssl-cached", "ssl", "rfc-cached", "rfc"),
    "authentications": ("tcpcrypt", "cmac", "batch", "password", "signature"),
    "requests": ("tcp", "tcpcrypt-cached", "tcpcrypt", "ssl-cached", "ssl"),
}
PAPER = {"tcp": TCP_RATE, "ssl": 737}


class RateParameters(MachineParameters):
    charts: Several[Annotated[str, one_of(CHARTS, "chart")]] = tuple(CHARTS)
    clients: Annotated[int, whole(1, 1000)] = 64
    batch_clients: Annotated[int, whole(1, 1000)] = 900
    """More, since each spends most of its time waiting for a signature."""
    rounds: Annotated[int, whole(1, 1000)] = 6
    """How many of each client's connections are timed."""


def points(parameters: RateParameters) -> list[Row]:
    return [
        {"chart": chart, "setup": name} for chart in parameters.charts for name in CHARTS[chart]
    ]


def measure(parameters: RateParameters, point: Row, seeds: Seeds) -> list[Row]:
    requests = point["chart"] == "requests"
    service = Service.draw(seeds.stream("payload"), 100, 1000) if requests else PING
    clients = parameters.batch_clients if point["setup"] == "batch" else parameters.clients
    bed = deploy(SETUPS[point["setup"]], service, parameters.conditions, seeds)
    return [{"clients": clients} | saturate(bed, clients, parameters.rounds)]


def summary(table: DataFrame) -> DataFrame:
    busy = table["rate"] * table["server_cpu_us"] * US / SECOND / table["cores"]
    found = table[["chart", "setup"]].copy()
    found["a second"] = table["rate"].round().astype(int)
    found["server µs each"] = table["server_cpu_us"].round().astype(int)
    found["public-key µs"] = table["public_key_us"].round().astype(int)
    found["busy %"] = (100 * busy).round().astype(int)
    return found.assign(failed=table["failed"])


def figure(chart: str, table: DataFrame) -> plot.Figure:
    """A setup's rate falls with the public-key work that it asks of the server, and tcpcrypt leaves
    the dear half of RSA to the client.
    """
    rows = table[table["chart"] == chart].round({"rate": 0})
    heading = f"{chart.title()} at a loaded server with {table['cores'].max()} cores"
    figure, axes = plot.panel(heading, bars=len(rows))
    bars(axes, rows, "rate", PAPER if chart == "connections" else {})
    crowds = " or ".join(str(clients) for clients in rows["clients"].unique())
    axes.set_xlabel(f"{chart.title()} a second, from {crowds or 'no'} clients")
    return plot.legend(figure)


def claims(table: DataFrame) -> list[Claim]:
    rows = table[table["chart"] == "connections"].set_index("setup")
    if rows.empty:
        return []
    rate = rows["rate"]
    cost = rows["server_cpu_us"]

    def ratio(name: str, quick: str, slow: str, paper: int, note: str) -> Claim:
        label = f"{TITLES[quick]} over {TITLES[slow]}"
        ours = round(rate[quick] / rate[slow], 2) if rate[slow] else None
        costs = (
            f"{TITLES[each]} accepts {rate[each]:,.0f} a second, at {cost[each]:,.0f} µs each."
            for each in (quick, slow)
        )
        note = " ".join([*costs, note])
        return judge(f"tcpcrypt.{name}", "predicted", {label: paper}, {label: ours}, 0.15, note)

    fitted = "TCP's rate is fitted, so only the other is predicted."
    quotient = (
        "It is the quotient of the two rows before it. The slides' own 80 and 3 give 27, so their "
        "36 is not of the same benchmark."
    )
    return [
        ratio("ssl-rate", "tcp", "ssl", 80, f"{fitted} The authors' talk has 737."),
        ratio("rate", "tcp", "tcpcrypt", 3, fitted),
        ratio("vs-ssl", "tcpcrypt", "ssl", 36, quotient),
    ]


QUICK = {"clients": 40, "batch_clients": 80, "rounds": 1}
FIGURES = {chart: partial(figure, chart) for chart in CHARTS}
_AGAINST_TCP = ["tcpcrypt.ssl-rate", "tcpcrypt.rate"]
_AGAINST_SSL = ["tcpcrypt.vs-ssl"]
_ONE_CHART = {"charts": "connections"}
_ONLY_RSA = {"other_speed": 10_000, **_ONE_CHART}
VARIANTS = {
    "cheap-rsa": Control(
        "RSA at half its cost", _AGAINST_TCP, {"rsa_speed": 2, **_ONE_CHART}, QUICK
    ),
    "symmetric-rsa": Control(
        "an RSA that decrypts as fast as it encrypts, even with next to no other cost",
        _AGAINST_SSL,
        {"decrypt_speed": 40, **_ONLY_RSA},
        QUICK,
    ),
    "only-rsa": Variant(
        "next to no cost but RSA's",
        _AGAINST_TCP + _AGAINST_SSL,
        _ONLY_RSA,
        {"rounds": 2},
        if_holds="So 36 is near what RSA alone gives, while 80 and 3 need all of the costs.",
    ),
}
EXPERIMENT = Experiment(
    RateParameters, QUICK, points, measure, summary, FIGURES, claims, variants=VARIANTS
)
