"""A run's folder: `manifest.json`, `trials.csv`, `scorecard.json` and the figures."""

import json
import platform
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from experiments.harness.claims import Claim
from experiments.harness.errors import InputError, make_folder
from experiments.harness.experiment import Parameters, Row

FORMAT = 1
MANIFEST, TABLE, SCORECARD = "manifest.json", "trials.csv", "scorecard.json"
_LIBRARIES = ("cryptography", "matplotlib", "numpy", "pandas", "pynacl", "simpy")

Manifest = dict[str, Any]


def make_manifest(experiment: str, parameters: Parameters) -> Manifest:
    return {
        "format": FORMAT,
        "experiment": experiment,
        "version": version("firstflight"),
        "seed": parameters.seed,
        "parameters": parameters.model_dump(mode="json", exclude={"seed"}),
        "libraries": {"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
    }


def claim_folder(folder: Path, manifest: Manifest) -> None:
    """Make sure, before any work, that writing here destroys no other run."""
    if (folder / MANIFEST).exists() or (folder / TABLE).exists():
        found = read_manifest(folder)
        if any(found.get(key) != manifest[key] for key in ("experiment", "seed", "parameters")):
            raise InputError(f"{folder} holds a different run. Choose another --out, or remove it")
    make_folder("out", folder)


def write(folder: Path, manifest: Manifest, rows: Sequence[Row]) -> None:
    _write_json(folder / MANIFEST, manifest)
    pd.DataFrame(rows).to_csv(folder / TABLE, index=False, lineterminator="\n")


def write_scorecard(folder: Path, claims: Sequence[Claim]) -> None:
    _write_json(folder / SCORECARD, [asdict(claim) for claim in claims])


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} is not a run's folder: it has no {MANIFEST}")
    try:
        manifest = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not JSON: {error}") from None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise InputError(f"{path} is not a manifest of format {FORMAT}, which this version reads")
    return manifest


def read_table(folder: Path) -> pd.DataFrame:
    try:
        return pd.read_csv(folder / TABLE)
    except ValueError as error:
        raise InputError(f"{folder / TABLE} is not a table that a run wrote: {error}") from None


def _write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", "utf-8")
