"""An experiment. The runner does the rest: the sweep, workers, storage and the scorecard."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from experiments.config.tables import parse, spell
from experiments.experiment.claims import Claim
from experiments.experiment.parameters import Parameters, move_units
from experiments.experiment.variants import Variant
from sim import Seeds

if TYPE_CHECKING:  # `compare` starts without them
    from matplotlib.figure import Figure
    from pandas import DataFrame

MAX_POINTS = 1_000_000
Row = dict[str, Any]
P = TypeVar("P", bound=Parameters)


def grid(**axes: Iterable[object]) -> list[Row]:
    """A point for every combination. The last axis changes fastest."""
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


@dataclass(frozen=True)
class Experiment(Generic[P]):
    parameters: type[P]
    quick: Mapping[str, object]
    """The parameters that `--quick` changes, as a user would write them."""
    points: Callable[[P], Sequence[Row]]
    """What to measure. A point's `trial`, if it has one, selects its random streams."""
    measure: Callable[[P, Row, Seeds], Sequence[Row]]
    """The rows of one point. The point's own fields are added to each."""
    summary: Callable[["DataFrame"], "DataFrame"]
    figures: Mapping[str, Callable[["DataFrame"], "Figure | None"]]
    """By file name. A function's docstring is its figure's caption, and says what to see."""
    claims: Callable[["DataFrame"], Sequence[Claim]] = lambda _: ()
    counts_broken: bool = False
    """Whether the summary and figures get the failed rows of points that raised or never ended."""
    variants: Mapping[str, Variant] = field(default_factory=dict)
    """By the name of its folder. A quick run has only the controls."""

    def configure(
        self, quick: bool, settings: Mapping[str, object], variant: Variant | None = None
    ) -> P:
        known = self.parameters.readers()
        changes = spell(move_units(settings, known), known, "parameter")
        given = {**(self.quick if quick else {}), **changes}
        if variant:
            given = {**variant.smaller, **given, **variant.settings}
        return parse(self.parameters, given)
