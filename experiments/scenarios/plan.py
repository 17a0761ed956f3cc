"""What a scenario file asks for, with each key in its one spelling."""

import re
from math import prod
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from experiments import config
from experiments.config import (
    InputError,
    Machine,
    Options,
    Table,
    choose,
)
from experiments.config.keys import Trials
from experiments.config.tables import plain, spell
from experiments.exchange.setups import (
    EVENT_KEYS,
    FLOW_KEYS,
    WORKLOAD_KEYS,
    kind_of,
)
from experiments.experiment import Parameters
from experiments.workloads import WORKLOADS
from experiments.workloads.fields import TITLES

Values = dict[str, Any]
VIEWS = ("cdf", "tail", "heatmap")
SECTIONS = {
    "": tuple(Machine.readers()),
    "workload": WORKLOAD_KEYS,
    "path": tuple(config.Path.readers()),
    "options": tuple(Options.readers()),
    "server": tuple(config.Server.readers()),
}
"""Their keys are all different, so a plan holds them in one table."""
OTHERS = {"flows": FLOW_KEYS, "events": EVENT_KEYS, "attacker": tuple(config.Attacker.readers())}
"""An axis names a key of these after its table."""
SEARCH_KEYS = ("vary", "served", "most", "steps")
_Text = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$")]


def _plot(given: object) -> str:
    """From `"cdf"`, `"cdf first_byte_s"`, or a table with `view` and `field`."""
    parts = spell(given, ("view", "field")).values() if isinstance(given, dict) else listed(given)
    text = re.sub(r"heat[ _-]map", "heatmap", " ".join(map(str, parts)), flags=re.IGNORECASE)
    words = [choose("plot", word, (*VIEWS, *TITLES)) for word in re.findall(r"[^\s,:]+", text)]
    views, fields = ([word for word in words if word in kind] for kind in (VIEWS, TITLES))
    if not words or len(views) > 1 or len(fields) > 1:
        raise InputError(
            f'plot is {given!r}: give a view, a field, or one of each, as "cdf stall_s"'
        )
    return " ".join(views + fields)


class Entrant(Table):
    name: str
    label: _Text
    options: Values


class Plan(Parameters):
    format: Literal[1] = 1
    title: _Text
    protocols: list[Entrant]
    trials: Trials = 1
    plot: Annotated[str, BeforeValidator(_plot)] | None = None
    """A view, a field, or both with a space between."""
    baseline: _Text | None = None
    settings: Values
    """The keys of `SECTIONS`, and the protocols' own options."""
    flows: list[Values]
    events: list[Values] = Field(default=[])
    attacker: Values
    sweep: dict[str, list[Any]]
    """By a key of `settings`, or one such as `flows.count` or `attacker.bandwidth`."""
    search: Values | None = None

    @property
    def kind(self) -> str:
        return kind_of(self.settings)

    @property
    def field(self) -> str:
        """The one to draw."""
        named = (word for word in (self.plot or "").split() if word in TITLES)
        return next(named, WORKLOADS[self.kind].shown[0])

    @property
    def view(self) -> str | None:
        return next((word for word in (self.plot or "").split() if word in VIEWS), None)

    @property
    def varied(self) -> list[int]:
        """Which axes have more than one value."""
        return [at for at, values in enumerate(self.sweep.values()) if len(values) > 1]

    @property
    def reference(self) -> str | None:
        """The label of the baseline, which is given by that or by its protocol's name."""
        if self.baseline is None:
            return None
        labels = [each.label for each in self.protocols]
        wanted = plain(self.baseline)
        found = (
            [label for label in labels if label == self.baseline]
            or [label for label in labels if plain(label) == wanted]
            or [each.label for each in self.protocols if plain(each.name) == wanted]
        )
        if len(found) != 1 or len(labels) == 1:
            raise InputError(
                f"baseline is {self.baseline!r}, but must be one of two or more protocols, by its "
                f"label or a name that it alone has. The labels are {', '.join(map(repr, labels))}"
            )
        return found[0]

    @model_validator(mode="after")
    def _can_be_shown(self) -> Self:
        if self.search is not None and (self.view or self.baseline):
            raise InputError("[search] has a figure of its own: leave out plot and baseline")
        if self.view == "heatmap" and len(self.varied) < 2:
            raise InputError("plot is heatmap, which needs two axes with several values in [sweep]")
        _ = self.reference
        return self

    @property
    def cells(self) -> int:
        return prod(map(len, self.sweep.values()))


def changed_by(key: str, name: str, tables: list[Values]) -> list[Values]:
    """A key changes every flow, and those events that have it if any does."""
    return [each for each in tables if key in each and name == "events"] or tables


def is_none(value: object) -> bool:
    """How an axis of traces says that a point has none."""
    return isinstance(value, str) and value.strip().lower() == "none"


def listed(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
