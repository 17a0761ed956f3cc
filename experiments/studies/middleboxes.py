"""Every protocol against every middlebox: it works, it falls back at some cost, or it fails.

Each cell is the exchange of `firstflight compare` through one box, set against the same exchange
with none. A resumed client's earlier connection met the box too.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from pandas import DataFrame, isna
from pydantic import AfterValidator, Field

from experiments.contenders import NAMES, Options
from experiments.harness.errors import choose
from experiments.harness.exchange import EARLIER_FAILED, Exchange, Scenario
from experiments.harness.experiment import CpuProfile, Experiment, Parameters, Row, Several
from experiments.harness.style import ink_on
from experiments.workloads.request import WRONG_BYTES
from netmodels.middleboxes import MIDDLEBOXES
from netmodels.path import Path
from protocols.runtime import MS, SECOND
from sim import Profile, Seeds

_VARIANTS: dict[str, tuple[str, dict[str, object]]] = {
    "quic-keep-alive": ("quic", {"keep_alive": SECOND}),
    "turbotls-psk": ("turbotls", {"two_stage": True}),
}
_PROTOCOLS = tuple(
    each for name in NAMES for each in (name, *(v for v in _VARIANTS if _VARIANTS[v][0] == name))
)
_NO_BOX = "none"
_BY_CHANCE = ("attacker-alter",)
_NOTICEABLE = 0.5  # round trips
_VERDICTS = {
    "works": ("#ffffff", "Works"),
    "slower": ("#cfe5f3", "Works, with ±n round trips to the last byte"),
    "falls back": ("#f5c767", "Falls back as named (tcp is unencrypted)"),
    "sometimes": ("#d98c8f", "Works in some trials"),
    "fails": ("#8c1c21", "× Fails"),
    "corrupts": ("#1a1a1a", "≠ Hands the application wrong bytes"),
    "never resumes": ("#d9d9d9", "– Not tried: the earlier connection failed"),
}
Protocol = Annotated[str, AfterValidator(lambda name: choose("protocol", name, _PROTOCOLS))]
Box = Annotated[str, AfterValidator(lambda name: choose("middlebox", name, MIDDLEBOXES))]


class MiddleboxParameters(Parameters):
    protocols: Several[Protocol] = _PROTOCOLS
    middleboxes: Several[Box] = tuple(MIDDLEBOXES)
    states: Several[Literal["known", "resumed", "cold"]] = ("known", "resumed")
    rtt_ms: int = Field(100, ge=1, le=2000)
    request_bytes: int = Field(100, ge=1, le=10**7)
    response_bytes: int = Field(40_000, ge=1, le=10**7)
    """By default more than an initial window, so that the server must hear from the client."""
    trials: int = Field(10, ge=1, le=1000)
    """Through a box that acts at random. The others need one."""
    timeout_s: int = Field(120, ge=1, le=3600)
    cpu: CpuProfile = Profile.named("default")


def points(parameters: MiddleboxParameters) -> list[Row]:
    return [
        {"state": state, "protocol": protocol, "middlebox": box, "trial": trial}
        for state in parameters.states
        for protocol in parameters.protocols
        for box in (_NO_BOX, *parameters.middleboxes)
        for trial in range(parameters.trials if box in _BY_CHANCE else 1)
    ]


def measure(parameters: MiddleboxParameters, point: Row, seeds: Seeds) -> list[Row]:
    name, own = _VARIANTS.get(point["protocol"], (point["protocol"], {}))
    boxes = () if point["middlebox"] == _NO_BOX else (MIDDLEBOXES[point["middlebox"]][0],)
    rtt = parameters.rtt_ms * MS
    scenario = Scenario(
        replace(Path.symmetric(rtt), middleboxes=boxes), parameters.cpu, Options(own=own),
        parameters.request_bytes, parameters.response_bytes, point["state"],
        parameters.timeout_s * SECOND,
    )  # fmt: skip
    outcome = Exchange(name, scenario, seeds).run()
    trips = outcome.complete_s and round(outcome.complete_s * SECOND / rtt, 3)
    fields = {field: getattr(outcome, field) for field in ("status", "fallback", "reason")}
    return [fields | {"round_trips": trips}]


def cells(table: DataFrame) -> DataFrame:
    """`extra` is the median cost in round trips to the last byte, over the trials that worked."""
    is_bare = table["middlebox"] == _NO_BOX
    bare = table[is_bare].set_index(["state", "protocol"])["round_trips"].to_dict()
    found = []
    for key, rows in table[~is_bare].groupby(["state", "protocol", "middlebox"], sort=False):
        worked, failed = rows[rows["status"] == "ok"], rows[rows["status"] != "ok"]
        extra = worked["round_trips"].median() - bare[key[:2]]
        fallback = next(iter(worked["fallback"].dropna()), None)
        reasons = list(failed["reason"])
        if corrupted := [reason for reason in reasons if reason.startswith(WRONG_BYTES)]:
            verdict, reasons = "corrupts", corrupted
        elif reasons:
            untried = all(reason.startswith(EARLIER_FAILED) for reason in reasons)
            verdict = "sometimes" if len(worked) else "never resumes" if untried else "fails"
        else:
            verdict = "falls back" if fallback else "slower" if extra >= _NOTICEABLE else "works"
        reason = next(iter(reasons), None)
        found.append((*key, verdict, fallback, extra, len(worked), len(rows), reason))
    names = ["state", "protocol", "middlebox", "verdict", "fallback", "extra", "ok", "trials"]
    return DataFrame(found, columns=[*names, "reason"])


def summary(table: DataFrame) -> DataFrame:
    """The protocols that each box affects, with a column for each state. The others work."""
    found, rows = cells(table), []
    states = list(found["state"].unique())
    for box, through in found.groupby("middlebox", sort=False):
        for protocol, some in through.groupby("protocol", sort=False):
            if set(some["verdict"]) != {"works"}:
                effects = map(_effect, some.to_dict("records"))
                rows.append((box, protocol, *effects, next(iter(some["reason"].dropna()), "")))
        if set(through["verdict"]) == {"works"}:
            rows.append((box, "all", *["works"] * len(states), ""))
    return DataFrame(rows, columns=["middlebox", "protocol", *states, "reason for failing"])


def _effect(cell: Mapping[Hashable, Any]) -> str:
    cost = f"{_signed(cell['extra'])} RTT"
    effects = {
        "slower": cost,
        "falls back": f"to {cell['fallback']}, {cost}",
        "sometimes": f"{cell['ok']} of {cell['trials']}",
    }
    return effects.get(cell["verdict"], str(cell["verdict"]))


def _signed(trips: float) -> str:
    return "+?" if isna(trips) else f"{round(trips):+d}"


def _draw(axes: Axes, found: DataFrame) -> None:
    protocols, boxes = (list(found[column].unique()) for column in ("protocol", "middlebox"))
    for cell in found.to_dict("records"):
        x, y = boxes.index(cell["middlebox"]), protocols.index(cell["protocol"])
        verdict, cost = cell["verdict"], _signed(cell["extra"])
        shade, _ = _VERDICTS[verdict]
        axes.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, fc=shade, ec="#bbbbbb", lw=0.4))
        text = {
            "slower": cost,
            "falls back": f"{cell['fallback']}\n{cost}",
            "sometimes": f"{cell['ok']}/{cell['trials']}",
            "fails": "×",
            "corrupts": "≠",
            "never resumes": "–",
        }.get(verdict, "")
        ink = ink_on(shade)
        axes.text(x, y, text, ha="center", va="center", size=7, color=ink, linespacing=0.95)
    axes.set(xlim=(-0.5, len(boxes) - 0.5), ylim=(len(protocols) - 0.5, -0.5))
    axes.set_xticks(range(len(boxes)), boxes, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(protocols)), protocols)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def matrix(table: DataFrame) -> Figure:
    found = cells(table)
    states, boxes, protocols = (
        found[name].nunique() for name in ("state", "middlebox", "protocol")
    )
    figure = Figure(figsize=(max(7, 1.5 + 0.35 * states * boxes), 2.6 + 0.27 * protocols))
    panels = figure.subplots(1, states, sharey=True, squeeze=False)[0]
    for axes, (state, rows) in zip(panels, found.groupby("state", sort=False), strict=True):
        _draw(axes, rows)
        axes.set_title(f"Client's state: {state}")
    keys = [Patch(fc=shade, ec="#888888", label=label) for shade, label in _VERDICTS.values()]
    figure.legend(handles=keys, loc="outside lower center", ncols=int(figure.get_figwidth() / 3.5))
    figure.suptitle("One request and response through each middlebox")
    return figure


QUICK = {
    "protocols": ("tfo", "tls13", "quic", "minimalt", "tcpcrypt", "turbotls", "turbotls-psk"),
    "trials": 2,
}
EXPERIMENT = Experiment(
    MiddleboxParameters, QUICK, points, measure, summary, {"middleboxes": matrix}
)
