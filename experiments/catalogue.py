"""Every experiment by name. A module is imported only when its experiment is used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from experiments.harness.errors import choose

if TYPE_CHECKING:
    from experiments.harness.experiment import Experiment

EXPERIMENTS = {
    "turbotls-latency": (
        "papers.turbotls.latency",
        "TurboTLS's Figure 8 and Appendix A, for P-256: handshake latency on four paths",
    ),
    "linux-tcp": ("studies.linux_tcp", "Our TCP against 146 timings of Linux's"),
}
PAPERS = {"turbotls": ["turbotls-latency"]}


def experiment(name: str) -> "Experiment[Any]":
    module = EXPERIMENTS[choose("experiment", name, EXPERIMENTS)][0]
    found: Experiment[Any] = import_module(f"experiments.{module}").EXPERIMENT
    return found
