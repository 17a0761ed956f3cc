"""Every experiment by name. A module is imported only when its experiment is used.

A package of experiments lists them in `EXPERIMENTS`, each with its module and a line about it.
"""

from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any

from experiments import papers, studies
from experiments.harness import plugins
from experiments.harness.errors import InputError

if TYPE_CHECKING:
    from experiments.harness.experiment import Experiment

_PAPERS = {
    found.name: import_module(f"{papers.__name__}.{found.name}")
    for found in iter_modules(papers.__path__)
    if found.ispkg
}
PAPERS: dict[str, list[str]] = {name: [*package.EXPERIMENTS] for name, package in _PAPERS.items()}
GROUPS = PAPERS | {"studies": [*studies.EXPERIMENTS]}
"""What `reproduce` can be asked for."""
TITLES = {name: str(package.TITLE) for name, package in _PAPERS.items()} | {"studies": "Studies"}
EXPERIMENTS: dict[str, tuple[str, str]] = {
    name: (f"{package.__name__}.{module}", summary)
    for package in (*_PAPERS.values(), studies)
    for name, (module, summary) in package.EXPERIMENTS.items()
}


def choose_experiment(name: str) -> str:
    return plugins.choose_or_plugin("experiment", name, EXPERIMENTS)


def experiment(name: str) -> "Experiment[Any]":
    from experiments.harness.experiment import Experiment

    name = choose_experiment(name)
    found = plugins.load(f"{EXPERIMENTS[name][0]}:EXPERIMENT" if name in EXPERIMENTS else name)
    if not isinstance(found, Experiment):
        raise InputError(f"{name} must be an Experiment")
    return found
