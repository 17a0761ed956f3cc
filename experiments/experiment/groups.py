"""The estimates of `stats`, for each group of a table's rows."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pandas import DataFrame, Series

from experiments.experiment.stats import estimate, share

if TYPE_CHECKING:
    from pandas.api.typing import DataFrameGroupBy


def each_trial(rows: DataFrame, reduce: Callable[[DataFrame], float | None]) -> list[float | None]:
    return [reduce(trial) for _, trial in rows.groupby("trial")]


def medians(
    groups: "DataFrameGroupBy[Any, Any]",
    name: str,
    of_trial: Callable[[DataFrame], float | None],
    digits: int = 1,
    *,
    more_is_better: bool = False,
) -> DataFrame:
    """The median of a group's trials, with its interval. `of_trial` gets each trial's rows."""

    def columns(rows: DataFrame) -> "Series[float]":
        values = each_trial(rows, of_trial)
        return Series(estimate(values, more_is_better=more_is_better).columns(name, digits))

    return DataFrame(groups.apply(columns))


def percentages(name: str, counts: "Series[int]", trials: "Series[int]") -> DataFrame:
    """Each count as a share of its trials, with its interval."""
    shares = (share(int(count), int(total)) for count, total in zip(counts, trials, strict=True))
    return DataFrame([each.scaled(100).columns(name, 1) for each in shares], counts.index)
