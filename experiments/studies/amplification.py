"""What a server sends to a victim whose address an attacker has borrowed, for each byte sent.

The attacker sends one flight of a real client's packets, once. The victim never answers, so all
that the server sends again is counted too. docs/attacks.md has the method.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Annotated, Literal

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from pandas import DataFrame
from pydantic import Field

from experiments.contenders import NAMES, Options, Unsupported, contender
from experiments.harness.experiment import Experiment, Parameters, Row, Several
from experiments.harness.style import INK, colour, log_scale
from experiments.studies.defences import DEFENCES, ProtocolName, SuiteName, has_switches, title
from experiments.workloads.attackers import crowd
from experiments.workloads.request import Requester, Service
from experiments.workloads.visits import visit_and_close
from netmodels.path import Path
from protocols.ip.wire import TCP, UDP, Packet, destination_of
from protocols.runtime import SECOND
from sim import Network, Profile, Seeds

Flight = list[bytes]

_ON = {**DEFENCES["on"], "full_requests": True}
SETTINGS: dict[str, tuple[str, Mapping[str, object]]] = {
    "off": ("Defences off", DEFENCES["off"]),
    "on": ("Defences on", _ON),
    "any": ("No defences to switch", {}),
    "engaged": ("Defences on, and under load", {**_ON, "syn_queue": 0}),
}
"""SYN cookies and puzzles wait for a flood, which an amplifying attacker need not cause."""
CASES = {
    "first": ("A stranger's first flight", "o"),
    "resumed": ("An unused one with the victim's cookie or ticket", "^"),
    "replayed": ("A flight that the victim really sent", "x"),
}
_TRANSPORTS = {"tcp": TCP, "udp": UDP}
_OPENING = 3  # flights; a cookie that a server hands out at once comes back in the second
_REQUEST = 100
_VISIT_TIMEOUT = 600 * SECOND
_QUIC_LIMIT = 3  # RFC 9000 §8


class AmplificationParameters(Parameters):
    protocols: Several[ProtocolName] = NAMES
    suites: Several[SuiteName] = ("p256", "pq")
    defences: Several[Literal["off", "on", "engaged"]] = ("off", "on", "engaged")
    cases: Several[Literal["first", "resumed", "replayed"]] = ("first", "resumed", "replayed")
    response: int = Field(100_000, ge=1, le=10**7)
    """In bytes. The attacker would ask for the largest that the server has."""
    issuers: int = Field(1, ge=0, le=10)
    delays_s: Several[Annotated[int, Field(ge=0, le=3600)]] = (0, 65)
    """From the end of a connection to its replay. The second outlasts TCP's TIME-WAIT."""
    wait_s: int = Field(600, ge=1, le=3600)


def points(parameters: AmplificationParameters) -> list[Row]:
    """Without the suites and the settings that make no difference to a protocol."""
    found = []
    for protocol in parameters.protocols:
        kind = contender(protocol)
        suites = {kind(Options(suite=s), Seeds()).suite: s for s in reversed(parameters.suites)}
        settings = parameters.defences if has_switches(protocol) else ("any",)
        found += [
            {"protocol": protocol, "asked": suite, "defences": defences, "case": case}
            for suite in parameters.suites
            if suite in suites.values()
            for defences in settings
            for case in parameters.cases
        ]
    return found


def measure(parameters: AmplificationParameters, point: Row, seeds: Seeds) -> list[Row]:
    """A row for each flight that the attacker could choose, with its TCP and its UDP apart."""
    delays = parameters.delays_s if point["case"] == "replayed" else (0,)
    try:
        return [row for delay in delays for row in _try_each(parameters, point, seeds, delay)]
    except Unsupported:
        return []


def _try_each(
    parameters: AmplificationParameters, point: Row, seeds: Seeds, delay_s: int
) -> Iterator[Row]:
    """Each try has a new server. One more gets nothing, to show what it would send anyway."""
    control = _Reflector(parameters, point, seeds, delay_s)
    common = {"delay_s": delay_s, "background": control.reflect([])["drawn"]}
    for name, flight in control.flights.items():
        for transport, number in _TRANSPORTS.items():
            if _only(number, flight):
                reflector = _Reflector(parameters, point, seeds, delay_s)
                row = reflector.reflect(_only(number, reflector.flights[name]))
                yield {"flight": name, "transport": transport} | row | common


def _only(transport: int, flight: Flight) -> Flight:
    return [packet for packet in flight if Packet.decode(packet).protocol == transport]


class _Reflector:
    """A server, and a real client at the victim's address whose packets the attacker records."""

    def __init__(
        self, parameters: AmplificationParameters, point: Row, seeds: Seeds, delay_s: int
    ) -> None:
        self._network = network = Network(Path.symmetric(), Profile.named("free"), seeds)
        self._victim, self._server = network.add_client(), network.add_server()
        self._attacker, self._wait = network.add_client("attacker"), parameters.wait_s * SECOND
        own, resume = SETTINGS[point["defences"]][1], point["case"] != "first"
        options = Options(suite=point["asked"], issuers=parameters.issuers, resume=resume, own=own)
        self._used = contender(point["protocol"])(options, seeds)
        self._service = Service.draw(seeds.stream("payload"), _REQUEST, parameters.response)
        self._used.serve(self._server, self._service)
        if point["defences"] == "engaged":
            crowd(self._server)
        self._suite, self._path = self._used.suite, network.clients.into_path
        self._connect = partial(self._used.connect, self._victim, self._server.address)
        self._flights: list[Flight] = []
        network.clients.on_send.append(lambda packet: self._flights[-1].append(packet))
        network.clients.on_receive.append(lambda _: self._flights.append([]))
        self.flights = self._record(point["case"])
        # From here on the victim is silent, and no longer has the address.
        network.clients.into_path = _drop
        del network.clients.hosts[self._victim.address]
        network.clock.run(network.clock.now + max(delay_s * SECOND, 1))

    def _record(self, case: str) -> dict[str, Flight]:
        if case == "first":
            return {"full 1": self._withhold()}
        full = self._visit()
        if case == "resumed":
            return {"resumed 1": self._withhold()}
        opening = {f"full {n}": flight for n, flight in enumerate(full[:_OPENING], 1)}
        return opening | {"resumed 1": self._visit()[0]}

    def reflect(self, packets: Flight) -> Row:
        clients, drawn = self._network.clients, list[int]()

        def count(packet: bytes) -> None:
            if destination_of(packet) == self._victim.address:
                drawn.append(len(packet))

        clients.on_receive.append(count)
        clients.into_path = self._path
        for packet in packets:
            self._attacker.ip.send_raw(packet)
        clients.into_path = _drop
        self._network.clock.run(self._network.clock.now + self._wait)
        return {
            "suite": self._suite,
            "post_quantum": self._used.post_quantum,
            "packets_sent": len(packets),
            "sent": sum(map(len, packets)),
            "packets_drawn": len(drawn),
            "drawn": sum(drawn),
        }

    def _visit(self) -> list[Flight]:
        self._begin()
        visit = visit_and_close(self._victim, self._connect, self._service, _VISIT_TIMEOUT, [])
        self._network.clock.run(self._network.clock.process(visit))
        self._network.run_until_quiet()
        return [flight for flight in self._flights if flight]

    def _withhold(self) -> Flight:
        self._begin()
        self._network.clients.into_path = _drop
        self._connect(Requester(self._victim, self._service, lambda: None))
        return self._flights[0].copy()

    def _begin(self) -> None:
        self._used.prepare(self._victim, self._server.address)
        self._flights = [[]]


def _drop(_: bytes) -> None:
    pass


def ratios(table: DataFrame) -> DataFrame:
    """For each case, the flight that drew the most for its size."""
    caused = (table["drawn"] - table["background"]).clip(lower=0)
    rows = table.assign(ratio=caused / table["sent"], suite=table["suite"].fillna("none"))
    case = ["protocol", "suite", "defences", "case"]
    ranked = rows.sort_values("ratio", ascending=False, kind="stable")
    return ranked.drop_duplicates(case).sort_index()


def summary(table: DataFrame) -> DataFrame:
    found = ratios(table).pivot_table(
        "ratio", ["protocol", "suite", "defences"], "case", sort=False
    )
    return found.round(2).reset_index().rename_axis(columns=None)


def amplification(table: DataFrame) -> Figure:
    found = ratios(table)
    servers = found.drop_duplicates(["protocol", "suite"])
    rows = {(run.protocol, run.suite): row for row, run in enumerate(servers.itertuples())}
    settings = [name for name in found["defences"].unique() if name != "any"] or ["any"]
    figure = Figure(figsize=(9, 1.7 + 0.24 * len(rows)))
    panels = figure.subplots(1, len(settings), sharex=True, sharey=True, squeeze=False)[0]
    for axes, defences in zip(panels, settings, strict=True):
        for run in found[found["defences"].isin([defences, "any"])].to_dict("records"):
            row, mark = rows[run["protocol"], run["suite"]], CASES[run["case"]][1]
            ratio = run["ratio"] or None
            axes.plot([ratio], [row], mark, color=colour(run["protocol"]), mfc="none", ms=7)
        axes.axvline(1, color=INK, lw=0.8)
        axes.axvline(_QUIC_LIMIT, color=INK, ls="--", lw=0.8)
        log_scale(axes, "x")
        axes.set_title(SETTINGS[defences][0])
        axes.grid()
    several = servers["protocol"].duplicated(keep=False)
    names = [
        title(str(protocol)) + f" ({suite!s})" * has_several
        for (protocol, suite), has_several in zip(rows, several, strict=True)
    ]
    panels[0].set_yticks(range(len(rows)), names)
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    panels[len(panels) // 2].set_xlabel("Bytes to the victim for each byte sent; no mark if none")
    keys = [
        Line2D([], [], ls="", marker=CASES[case][1], mec=INK, mfc="none", label=CASES[case][0])
        for case in found["case"].unique()
    ]
    keys.append(Line2D([], [], color=INK, ls="--", lw=0.8, label="QUIC's limit for a stranger"))
    figure.legend(handles=keys, loc="outside lower center", ncols=2)
    figure.suptitle("What one spoofed flight draws, retransmissions included")
    return figure


QUICK = {
    "protocols": ("tfo", "quic", "minimalt", "turbotls"),
    "suites": ("p256",),
    "response": 30_000,
}
EXPERIMENT = Experiment(
    AmplificationParameters, QUICK, points, measure, summary, {"amplification": amplification}
)
