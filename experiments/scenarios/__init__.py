"""Scenario files: a user's question in TOML, made into an experiment. See docs/scenarios.md."""

from functools import partial

from experiments.experiment import Experiment
from experiments.scenarios import search, views
from experiments.scenarios.grid import Grid, written
from experiments.scenarios.plan import Plan
from experiments.scenarios.reading import read

NAME = "scenario"
"""What the manifest calls such an experiment."""


def experiment(plan: Plan) -> Experiment[Plan]:
    if plan.search is not None:
        return search.experiment(plan)
    grid = Grid()
    summary = partial(views.summary, plan)
    figures = views.figures(plan)
    return Experiment(Plan, {}, grid.points, grid.measure, summary, figures, counts_broken=True)


__all__ = ["NAME", "Plan", "experiment", "read", "written"]
