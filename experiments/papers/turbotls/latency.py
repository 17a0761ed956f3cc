"""Figure 8 and Appendix A, for the P-256 suite: the time until a client can send.

Four clients each connect again as soon as they can send. That number is inferred: the paper's
throughput is four over its latency.
"""

from collections.abc import Generator
from typing import Literal

import simpy
from matplotlib.figure import Figure
from pandas import DataFrame
from pydantic import Field

from experiments.contenders import Contender, Options, contender
from experiments.harness.claims import Claim, Kind, judge
from experiments.harness.experiment import Experiment, Parameters, ProfileName, Row, Several
from experiments.harness.stats import percentile
from experiments.harness.style import FAILURE, INK, colour
from experiments.workloads.request import Service
from netmodels.presets import PATHS
from protocols.ip import Address
from protocols.runtime import SECOND, US
from protocols.streams import StreamProtocol, Transport
from sim import Host, Network, Profile, Seeds

Place = Literal["paris", "belgium", "oregon", "australia"]
PROTOCOLS = ("tls13", "turbotls")
PERCENTS = (50, 90, 99)

# Appendix A: the median, P90 and P99 in µs, and handshakes a second.
PAPER = {
    ("paris", "tls13"): (1_299, 1_608, 1_935, 2_901),
    ("paris", "turbotls"): (1_057, 1_274, 1_634, 3_461),
    ("belgium", "tls13"): (9_507, 10_493, 10_647, 421),
    ("belgium", "turbotls"): (5_207, 5_650, 5_893, 745),
    ("oregon", "tls13"): (266_984, 268_386, 268_540, 16),
    ("oregon", "turbotls"): (133_981, 135_450, 135_583, 32),
    ("australia", "tls13"): (540_036, 540_370, 540_464, 8),
    ("australia", "turbotls"): (270_276, 270_506, 270_792, 16),
}


class LatencyParameters(Parameters):
    paths: Several[Place] = ("paris", "belgium", "oregon", "australia")
    clients: int = Field(4, ge=1, le=1000)
    handshakes: int = Field(250, ge=1, le=10_000)
    """For each client."""
    cpu: ProfileName = "turbotls-2023"


def points(parameters: LatencyParameters) -> list[Row]:
    return [{"path": path, "protocol": name} for path in parameters.paths for name in PROTOCOLS]


def measure(parameters: LatencyParameters, point: Row, seeds: Seeds) -> list[Row]:
    network = Network(PATHS[f"turbotls-{point['path']}"][0], Profile.named(parameters.cpu), seeds)
    protocol = contender(point["protocol"])(Options(suite="p256", issuers=0), seeds)
    server, clock = network.add_server(), network.clock
    protocol.serve(server, Service(b"unanswered", b""))
    rows: list[Row] = []

    def client(number: int, host: Host) -> Generator[simpy.Event, int | None, None]:
        for _ in range(parameters.handshakes):
            start = clock.now
            sent = yield _Handshake(protocol, host, server.address).ended
            latency = None if sent is None else (sent - start) / SECOND
            rows.append({"client": number, "start_s": start / SECOND, "latency_s": latency})

    hosts = [network.add_client() for _ in range(parameters.clients)]
    clock.run(clock.all_of([clock.process(client(*numbered)) for numbered in enumerate(hosts)]))
    return rows


class _Handshake(StreamProtocol):
    """Connects, sends one byte and closes. `ended` gives the time at which the byte left."""

    def __init__(self, protocol: Contender, host: Host, server: Address) -> None:
        self._host, self._reported = host, False
        self.ended = host.clock.event()
        host.run(lambda: protocol.connect(host, server, self))

    def connection_made(self, transport: Transport) -> None:
        super().connection_made(transport)
        transport.write(b"u", lambda: self._report(self._host.now))
        transport.close()

    def connection_lost(self, error: Exception | None) -> None:
        self._report(None)

    def _report(self, sent: int | None) -> None:
        if not self._reported:
            self._reported = True
            self._host.clock.call_at(self._host.now, self.ended.succeed, sent)


def summary(table: DataFrame) -> DataFrame:
    rows = []
    for (path, protocol), group in table.groupby(["path", "protocol"], sort=False):
        paper, latency = PAPER[str(path), str(protocol)], group["latency_s"]
        times = [percentile(latency, percent) for percent in PERCENTS]
        median, p90, p99 = (None if time is None else round(time * SECOND / US) for time in times)
        rate = round(latency.count() / (group["start_s"] + latency).max(), 1)
        rows.append(
            (path, protocol, median, paper[0], p90, p99, rate, paper[3], latency.isna().sum())
        )
    columns = ["path", "protocol", "median µs", "paper µs", "P90 µs", "P99 µs"]
    return DataFrame(rows, columns=[*columns, "a second", "paper a second", "failed"])


def figure_8(table: DataFrame) -> Figure:
    found = summary(table)
    places = list(found["path"].unique())
    figure = Figure(figsize=(max(2.3 * len(places), 6), 3.2))
    panels = figure.subplots(1, len(places), squeeze=False)[0]
    for axes, place in zip(panels, places, strict=True):
        for shift, (_, row) in zip(
            (-0.2, 0.2), found[found["path"] == place].iterrows(), strict=False
        ):
            protocol, spots = row["protocol"], [spot + shift for spot in range(len(PERCENTS))]
            ours = row[["median µs", "P90 µs", "P99 µs"]].astype(float) / 1000
            hatch = "//" if protocol == "turbotls" else ""
            title = contender(protocol).title
            axes.bar(
                spots, ours, 0.38, color=colour(protocol), hatch=hatch, ec="white", label=title
            )
            paper = [time / 1000 for time in PAPER[place, protocol][:3]]
            label = "The paper's value" if shift > 0 else None
            axes.plot(spots, paper, "D", ms=4.5, mfc="white", mec=INK, label=label)
            if row["failed"]:
                axes.text(spots[0], 0, f" {row['failed']} failed", color=FAILURE, rotation=90)
        ping = PATHS[f"turbotls-{place}"][0].rtt / US / 1000
        axes.set_title(f"Paris–{place.title()}, ping {ping:.3g} ms")
        axes.set_xticks(range(len(PERCENTS)), ["Median", "P90", "P99"])
        axes.grid(axis="y")
    panels[0].set_ylabel("Time until the client can send (ms)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.suptitle("Handshake latency with ECDSA and ECDH on P-256 (TurboTLS, Figure 8)")
    return figure


def claims(table: DataFrame) -> list[Claim]:
    found = summary(table).set_index(["path", "protocol"])

    def claim(
        name: str, kind: Kind, tolerance: float, note: str, *keys: tuple[str, str]
    ) -> list[Claim]:
        if not all(key in found.index for key in keys):
            return []  # this run left the path out
        ours, theirs = ("a second", 3) if name == "throughput" else ("median µs", 0)
        labels = {key: f"{key[0].title()}, {key[1]}, {ours}" for key in keys}
        paper = {labels[key]: PAPER[key][theirs] for key in keys}
        values = found[ours].dropna().to_dict()
        measured = {labels[key]: values.get(key) for key in keys}
        note = f"{note} P-256 only: the post-quantum suite is not built.".strip()
        return [judge(f"turbotls.{name}", kind, paper, measured, tolerance, note)]

    far = [key for key in PAPER if key[0] in ("oregon", "australia")]
    near = [key for key in PAPER if key[0] == "belgium"]
    return [
        *claim("local", "calibrated", 0.01, _CALIBRATED, ("paris", "tls13")),
        *claim("local-turbo", "predicted", 0.15, "", ("paris", "turbotls")),
        *claim("continental", "predicted", 0.20, _BELOW_PING, *near),
        *claim("intercontinental", "predicted", 0.02, "", *far),
        *claim("throughput", "predicted", 0.10, "", *far),
    ]


_CALIBRATED = "This value set the speed of the turbotls-2023 profile, so it is no evidence."
_BELOW_PING = "The paper's time for TLS is less than two of its own pings."

EXPERIMENT = Experiment(
    LatencyParameters, {"handshakes": 10}, points, measure, summary, {"figure-8": figure_8}, claims
)
