"""The scorecard's rows: a paper's result beside ours."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Kind = Literal["exact", "predicted", "shape", "calibrated"]
Verdict = Literal["holds", "differs", "not modelled"]


@dataclass(frozen=True)
class Claim:
    id: str
    kind: Kind
    paper: Mapping[str, float]
    measured: Mapping[str, float | None]
    verdict: Verdict
    note: str


def judge(
    name: str,
    kind: Kind,
    paper: Mapping[str, float],
    measured: Mapping[str, float | None],
    tolerance: float,
    note: str,
) -> Claim:
    """It holds if each of the paper's values was measured, and is within `tolerance` of ours."""
    ours = {label: measured.get(label) for label in paper}
    errors = {label: value / paper[label] - 1 for label, value in ours.items() if value is not None}
    if missing := ours.keys() - errors.keys():
        return Claim(name, kind, paper, ours, "differs", f"No value for {min(missing)}. {note}")
    worst = max(errors, key=lambda label: abs(errors[label]))
    verdict: Verdict = "holds" if abs(errors[worst]) <= tolerance else "differs"
    furthest = f"Furthest: {worst}, {errors[worst]:+.1%} against a tolerance of {tolerance:.0%}."
    return Claim(name, kind, paper, ours, verdict, f"{furthest} {note}")
