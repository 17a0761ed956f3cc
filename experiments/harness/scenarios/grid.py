"""A plan's points: every combination of its axes, for each protocol and trial."""

from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from itertools import product
from typing import Any

from experiments.harness.conditions import Conditions, with_options
from experiments.harness.errors import InputError, naming
from experiments.harness.exchange import Background, Exchange, Outcome, Scenario
from experiments.harness.experiment import Row
from experiments.harness.scenarios.background import Attack, Flows
from experiments.harness.scenarios.plan import Entrant, Plan, Values, is_none
from experiments.harness.units import DURATION, RATE, SHARE, SIZE
from protocols.runtime import SECOND
from sim import Seeds

# An axis of quantities is stored as numbers, with the unit in its column's name.
_UNITS = {"s": (DURATION, SECOND), "bytes": (SIZE, 1), "bps": (RATE, 1), "share": (SHARE, 1)}
# "0" and "1kb" read in more than one unit. A protocol's own option gets the first that fits.
_UNITS_OF = {"rate": ["bps"], "bandwidth": ["bps"], "loss": ["share"], "link_trace": [], "cpu": []}
_TAKEN = {"label", "replay", *(field.name for field in fields(Outcome))}
_FLAGS = {field.name: field.name for field in fields(Conditions)} | {
    "preset": "path",
    "middleboxes": "middlebox",
}
_OPTIONAL = ("middleboxes", "drop", "link_trace")
_WARM_UP = "2s"


class Grid:
    """It holds each point's scenario, with any trace or profile, so a worker opens no file."""

    def __init__(self) -> None:
        self._scenarios: dict[tuple[object, ...], Scenario] = {}

    def points(self, plan: Plan) -> list[Row]:
        columns = dict(_column(key, values) for key, values in plan.sweep.items())
        points: list[Row] = []
        for asked, stored in zip(
            product(*plan.sweep.values()), product(*columns.values()), strict=True
        ):
            for entrant in plan.protocols:
                point = dict(zip(columns, stored, strict=True))
                point |= {"protocol": entrant.name, "label": entrant.label}
                changes = dict(zip(plan.sweep, asked, strict=True))
                self._scenarios[tuple(point.values())] = _scenario(plan, changes, entrant)
                points += [point | {"trial": trial} for trial in range(plan.trials)]
        return points

    def measure(self, _: Plan, point: Row, seeds: Seeds) -> list[Row]:
        exchange = Exchange(point["protocol"], self._scenarios[tuple(point.values())[:-1]], seeds)
        row = asdict(exchange.run())
        if exchange.stalled:
            raise exchange.stalled
        for side in ("client", "server"):
            times = row.pop(f"{side}_cpu_by_operation")
            row |= {f"{side}_cpu_s.{operation}": time for operation, time in times.items()}
        return [row]


def _scenario(plan: Plan, changes: Values, entrant: Entrant) -> Scenario:
    def changed(table: str) -> Values:
        parts = ((*key.rpartition("."), value) for key, value in changes.items())
        return {key: value for where, _, key, value in parts if where == table}

    values = plan.settings | changed("") | entrant.options
    values = {k: v for k, v in values.items() if not (k in _OPTIONAL and is_none(v))}
    flags = {_FLAGS[key]: value for key, value in values.items() if key in _FLAGS}
    for key in {"middlebox", "drop"} & flags.keys():
        flags[key] = flags[key].split("+") if isinstance(flags[key], str) else flags[key]
    with naming("[[flows]]"):
        background: list[Background] = [
            Flows.read(number, flow | changed("flows")) for number, flow in enumerate(plan.flows)
        ]
    if plan.attacker:
        with naming("[attacker]"):
            background.append(Attack.read(plan.attacker | changed("attacker")))
    start = DURATION.parse("start", values.get("start", _WARM_UP if background else 0), "0s", "1h")
    scenario = with_options(Conditions.of(flags).scenario(), entrant.name, values)
    return replace(scenario, background=tuple(background), start=round(start))


def written(value: object) -> str:
    """One value of an axis, as the table shows it and as `--set` takes it."""
    if isinstance(value, list | tuple):
        return " + ".join(map(str, value)) or "none"
    return str(value)


def _column(key: str, values: Sequence[Any]) -> tuple[str, list[Any]]:
    name, stored = key.replace(".", "_"), list(values)
    if not all(type(value) in (int, float) for value in values):
        stored = list(map(written, values))
        for unit in _UNITS_OF.get(key.rpartition(".")[2], _UNITS):
            dimension, base = _UNITS[unit]
            if all(map(dimension.reads, stored)):
                name = f"{name}_{unit}"
                stored = [float(dimension.read(key, text) / base) for text in stored]
                break
    if len(set(stored)) < len(stored):
        twice = next(values[at] for at, value in enumerate(stored) if value in stored[:at])
        raise InputError(f"[sweep]: {key} has the value {twice!r} twice")
    return (f"asked_{name}" if name in _TAKEN else name), stored
