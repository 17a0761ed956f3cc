"""What an experiment is. The harness does the rest: sweep, workers, storage and scorecard."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from matplotlib.figure import Figure
from pandas import DataFrame
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from experiments.harness.claims import Claim
from experiments.harness.errors import InputError, choose
from sim import Profile, Seeds

Row = dict[str, Any]
T = TypeVar("T")


def _split(value: object) -> object:
    items = [item.strip() for item in value.split(",")] if isinstance(value, str) else value
    return tuple(dict.fromkeys(items)) if isinstance(items, Iterable) else (items,)


Several = Annotated[tuple[T, ...], BeforeValidator(_split), Field(min_length=1)]
"""A list, which `--set` takes with commas."""


ProfileName = Annotated[str, AfterValidator(lambda name: choose("profile", name, Profile.names()))]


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

    def configure(self, quick: bool, settings: Mapping[str, object]) -> P:
        values = dict(self.quick) if quick else {}
        for key, value in settings.items():
            values[choose("parameter", key.replace("-", "_"), self.parameters.model_fields)] = value
        try:
            return self.parameters.model_validate(values)
        except ValidationError as invalid:
            error = invalid.errors()[0]
            which = f"{error['loc'][0]} is {error['input']!r}: " if error["loc"] else ""
            raise InputError(which + error["msg"].removeprefix("Value error, ")) from None
