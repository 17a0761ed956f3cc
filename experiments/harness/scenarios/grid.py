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
from experiments.harness.scenarios.plan import Entrant, Plan, Values
from experiments.harness.units import DURATION, RATE, SHARE, SIZE
from protocols.runtime import SECOND
from sim import Seeds

# An axis of quantities is stored as numbers, with the unit in its column's name.
_UNITS = {"s": (DURATION, SECOND), "bps": (RATE, 1), "bytes": (SIZE, 1), "share": (SHARE, 1)}
_TAKEN = {"label", "replay", *(field.name for field in fields(Outcome))}
_FLAGS = {field.name: field.name for field in fields(Conditions)} | {
    "preset": "path",
    "middleboxes": "middlebox",
}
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
    flags = {_FLAGS[key]: value for key, value in values.items() if key in _FLAGS}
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


def _column(key: str, values: Sequence[Any]) -> tuple[str, list[Any]]:
    name, stored = key.replace(".", "_"), list(values)
    if not all(type(value) in (int, float) for value in values):
        stored = [
            " + ".join(map(str, v)) or "none" if isinstance(v, list) else str(v) for v in values
        ]
        for unit, (dimension, base) in _UNITS.items():
            if all(map(dimension.reads, stored)):
                name = f"{name}_{unit}"
                stored = [float(dimension.read(key, text) / base) for text in stored]
                break
    if len(set(stored)) < len(stored):
        twice = next(values[at] for at, value in enumerate(stored) if value in stored[:at])
        raise InputError(f"[sweep]: {key} has the value {twice!r} twice")
    return (f"asked_{name}" if name in _TAKEN else name), stored
