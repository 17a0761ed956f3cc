"""What an experiment is. The harness does the rest: sweep, workers, storage and scorecard."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Annotated, Any, Generic, TypeVar

from matplotlib.figure import Figure
from pandas import DataFrame
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
)

from experiments.harness.claims import Claim
from experiments.harness.conditions import choose_profile
from experiments.harness.documents import spell, validate
from sim import Profile, Seeds

MAX_POINTS = 1_000_000
Row = dict[str, Any]
T = TypeVar("T")


def _split(value: object) -> object:
    items = [item.strip() for item in value.split(",")] if isinstance(value, str) else value
    return tuple(dict.fromkeys(items)) if isinstance(items, Iterable) else (items,)


Several = Annotated[tuple[T, ...], BeforeValidator(_split), Field(min_length=1)]
"""A list, which `--set` takes with commas."""


CpuProfile = Annotated[Profile, PlainValidator(choose_profile), PlainSerializer(attrgetter("name"))]
"""Given by name or file, and held whole, so that a worker needs no file."""


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    seed: int = 0


P = TypeVar("P", bound=Parameters)


@dataclass(frozen=True)
class Experiment(Generic[P]):
    parameters: type[P]
    quick: Mapping[str, object]
    """The parameters that `--quick` changes."""
    points: Callable[[P], Sequence[Row]]
    """What to measure. A point's `trial`, if it has one, selects its random streams."""
    measure: Callable[[P, Row, Seeds], Sequence[Row]]
    """The rows of one point. The point's own fields are added to each."""
    summary: Callable[[DataFrame], DataFrame]
    figures: Mapping[str, Callable[[DataFrame], Figure]]
    claims: Callable[[DataFrame], Sequence[Claim]] = lambda _: ()
    counts_broken: bool = False
    """Whether the summary and figures get the failed rows of points that raised or never ended."""

    def configure(self, quick: bool, settings: Mapping[str, object]) -> P:
        changes = spell(settings, self.parameters.model_fields, "parameter")
        return validate(self.parameters, {**(self.quick if quick else {}), **changes})
