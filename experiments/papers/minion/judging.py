"""What the claims share: the extremes of estimates, and the variants that most of them have."""

from collections.abc import Iterable

from experiments.experiment import Control, Estimate, Variant


def greatest(estimates: Iterable[Estimate]) -> Estimate:
    """It is above a bound if any of them is, and below it if all are."""
    return Estimate(*map(max, zip(*estimates, strict=True)))


def least(estimates: Iterable[Estimate]) -> Estimate:
    return Estimate(*map(min, zip(*estimates, strict=True)))


def rounded(value: Estimate, digits: int) -> Estimate:
    return Estimate(*(round(float(number), digits) for number in value))


def without_utcp(*claims: str, **smaller: object) -> Control:
    return Control("plain TCP in place of uTCP", claims, {"utcp": "off"}, smaller)


def counting_buffers(*claims: str, **smaller: object) -> Variant:
    """§8.1: the paper's results include this penalty wherever they use uTCP's sender."""
    return Variant(
        "the prototype's sender, which counts buffers", claims, {"count_buffers": "on"}, smaller
    )


def dummynet_queue(*claims: str, **smaller: object) -> Variant:
    return Variant("dummynet's default queue of 50 packets", claims, {"queue": 50}, smaller)
