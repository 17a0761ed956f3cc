"""What an experiment is: parameters, points, a measure, a summary, figures and claims."""

from experiments.experiment.claims import (
    Claim,
    Kind,
    at_least,
    at_most,
    between,
    decide,
    every,
    judge,
)
from experiments.experiment.experiment import Experiment, Row, grid
from experiments.experiment.parameters import Parameters, PathParameters
from experiments.experiment.stats import Estimate, difference, estimate, percentile, share
from experiments.experiment.variants import Control, Variant, today

__all__ = [
    "Claim",
    "Control",
    "Estimate",
    "Experiment",
    "Kind",
    "Parameters",
    "PathParameters",
    "Row",
    "Variant",
    "at_least",
    "at_most",
    "between",
    "decide",
    "difference",
    "estimate",
    "every",
    "grid",
    "judge",
    "percentile",
    "share",
    "today",
]
