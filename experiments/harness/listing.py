"""Every name that a user can choose, with a line on each."""

from experiments.catalogue import EXPERIMENTS
from experiments.contenders import NAMES, contender
from experiments.harness.conditions import describe_path
from experiments.workloads.attackers import ATTACKS
from netmodels.middleboxes import MIDDLEBOXES
from netmodels.presets import PATHS
from sim import Profile


def listing() -> dict[str, dict[str, str]]:
    return {
        "protocols": {name: contender(name).summary for name in NAMES},
        "options": {name: ", ".join(keys) for name in NAMES if (keys := contender(name).knobs)},
        "experiments": {name: summary for name, (_, summary) in EXPERIMENTS.items()},
        "paths": {name: f"{describe_path(path)}. {note}" for name, (path, note) in PATHS.items()},
        "middleboxes": {name: summary for name, (_, summary) in MIDDLEBOXES.items()},
        "attacks": ATTACKS,
        "profiles": {name: Profile.named(name).description for name in Profile.names()},
    }
