"""The same experiment with one thing changed, judged by the same check.

A control takes a claim's mechanism away, so the check must fail. Any other variant shows the cause
of a difference, or the other side of a choice of ours.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from experiments.experiment.claims import Beside, Claim


@dataclass(frozen=True)
class Variant:
    change: str
    """In words that follow "With", such as "a queue of 50 packets"."""
    claims: Collection[str]
    """The ids of those that it bears on."""
    settings: Mapping[str, object]
    """The parameters that make the change, as a user would write them."""
    smaller: Mapping[str, object] = field(default_factory=dict)
    """Parameters that only save time. Those of `--quick` and of the user come before them."""
    if_holds: str = ""
    """What follows, for the note, if the claim holds here."""

    def add_to(self, claim: Claim, here: Claim) -> Claim:
        """`here` is the claim as judged on this variant's run."""
        outcome = f"is {here.verdict}" if here.verdict == "undecided" else here.verdict
        remark = self.if_holds if here.verdict == "holds" else ""
        note = f"{claim.note} With {self.change}, it {outcome}. {remark}".strip()
        beside = Beside(change=self.change, verdict=here.verdict, measured=here.measured)
        return replace(claim, note=note, variants=[*claim.variants, beside])


class Control(Variant):
    def add_to(self, claim: Claim, here: Claim) -> Claim:
        """A claim that its control does not refute is no evidence, and so cannot hold."""
        fails = here.verdict == "differs"
        claim = replace(claim, control=self.change, control_fails=fails)
        if fails or claim.verdict != "holds":
            return claim
        note = f"{claim.note} The check passes, but its control does not fail it."
        return replace(claim, verdict="undecided", note=note.strip())


def today(*claims: str, **smaller: object) -> Variant:
    """For claims that are judged on the TCP of their paper's time."""
    return Variant("today's kernel", claims, {"kernel": "today"}, smaller)
