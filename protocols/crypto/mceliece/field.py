"""GF(2^13), as GF(2)[z] / (z^13 + z^4 + z^3 + z + 1), on whole arrays at a time."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Elements = NDArray[np.integer[Any]]

BITS = 13
SIZE = 1 << BITS
_MODULUS = 0b10_0000_0001_1011
_ORDER = SIZE - 1


def _tables() -> tuple[Elements, Elements]:
    """Zero's logarithm is so large that any sum with it indexes a zero."""
    cycle = [1]
    for _ in range(_ORDER - 1):
        doubled = cycle[-1] << 1
        cycle.append(doubled ^ _MODULUS if doubled & SIZE else doubled)
    logarithms = np.full(SIZE, 2 * _ORDER)
    logarithms[cycle] = np.arange(_ORDER)
    return np.array(2 * cycle + [0] * (2 * _ORDER + 1)), logarithms


_EXP, _LOG = _tables()


def multiply(left: ArrayLike, right: ArrayLike) -> Elements:
    product: Elements = _EXP.take(_LOG.take(np.asarray(left)) + _LOG.take(np.asarray(right)))
    return product


def invert(elements: ArrayLike) -> Elements:
    inverses: Elements = _EXP.take(_ORDER - _LOG.take(np.asarray(elements)))
    return inverses


def total(elements: Elements) -> Elements:
    """The sum along the last axis."""
    sums: Elements = np.bitwise_xor.reduce(elements, axis=-1)
    return sums


def evaluate(polynomial: Elements, points: Elements) -> Elements:
    """The constant coefficient comes first."""
    values = np.zeros_like(points)
    for coefficient in polynomial[::-1]:
        values = multiply(values, points) ^ coefficient
    return values


def powers(points: Elements, scales: Elements, count: int) -> Elements:
    """Row i is scale * point^i, for each point."""
    rows = [scales]
    for _ in range(count - 1):
        rows.append(multiply(rows[-1], points))
    return np.array(rows)


def solve(system: Elements) -> Elements | None:
    """The one solution of a square system with its right side as a last column, if it has one."""
    for column in range(len(system)):
        candidates = np.flatnonzero(system[column:, column])
        if not candidates.size:
            return None
        pivot = column + candidates[0]
        row = multiply(system[pivot], invert(system[pivot, column]))
        system[pivot] = system[column]
        system ^= multiply(system[:, column, None], row)
        system[column] = row
    return system[:, -1]
