"""Every experiment by name. A module is imported only when its experiment is used.

A package of experiments lists them in `EXPERIMENTS`, each with its module and a line about it.
"""

from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any

from experiments import papers, studies
from experiments.harness.errors import choose

if TYPE_CHECKING:
    from experiments.harness.experiment import Experiment

_PAPERS = {
    found.name: import_module(f"{papers.__name__}.{found.name}")
    for found in iter_modules(papers.__path__)
    if found.ispkg
}
PAPERS: dict[str, list[str]] = {name: [*package.EXPERIMENTS] for name, package in _PAPERS.items()}
EXPERIMENTS: dict[str, tuple[str, str]] = {
    name: (f"{package.__name__}.{module}", summary)
    for package in (*_PAPERS.values(), studies)
    for name, (module, summary) in package.EXPERIMENTS.items()
}


def experiment(name: str) -> "Experiment[Any]":
    module = EXPERIMENTS[choose("experiment", name, EXPERIMENTS)][0]
    found: Experiment[Any] = import_module(module).EXPERIMENT
    return found
