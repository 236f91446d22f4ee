"""Getting rows ready for a kernel: checked, safe to square, and with repeats set aside."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.compiling import kernel
from shoal_algorithms.errors import Refused


class Distinct(NamedTuple):
    firsts: Ints
    """The first row of each different value, in order."""
    which: Ints
    """For every row, the place of its value in `firsts`."""

    def repeats(self) -> Ints:
        """Shape (repeats, 2): each row that repeats an earlier one, after the first such."""
        first = self.firsts[self.which]
        rows = np.flatnonzero(first != np.arange(len(first)))
        return np.column_stack((first[rows], rows))


def checked(x: Floats) -> tuple[Floats, float]:
    """The rows as kernels take them, and their largest magnitude."""
    x = np.require(x, np.float64, ("C", "W", "A"))
    if x.ndim != 2 or not x.size:
        raise Refused(f"expected at least one row of at least one feature, not shape {x.shape}")
    largest = max(float(x.max()), -float(x.min()))
    if not math.isfinite(largest):
        raise Refused("the rows hold NaN or infinity; fill or drop those readings first")
    return x, largest


def rescaled(x: Floats) -> tuple[Floats, float]:
    """A copy times a power of two, at which squares neither overflow nor vanish; and that power."""
    x, largest = checked(x)
    factor = math.ldexp(1.0, min(200 - math.frexp(largest)[1], 1000))
    return x * factor, factor


def rough_median(x: Floats) -> Floats:
    """Each feature's median over a few rows: an origin that most rows are near."""
    sample = np.sort(x[:: 1 + len(x) // 64], axis=0)
    middle: Floats = sample[len(sample) // 2]
    return middle


def distinct(x: Floats) -> Distinct:
    which = np.empty(len(x), np.int64)
    firsts = np.empty(len(x), np.int64)
    table = np.full(2 << len(x).bit_length(), -1)
    return Distinct(firsts[: _find_firsts(x, x.view(np.uint64), table, firsts, which)], which)


@kernel
def _find_firsts(
    x: Floats, bits: NDArray[np.uint64], table: Ints, firsts: Ints, which: Ints
) -> int:
    """Fill `firsts` and `which` through a hash table with linear probing; count the values."""
    n, d = x.shape
    found = 0
    for row in range(n):
        code = np.uint64(0)
        for f in range(d):
            # Doubling drops the sign of zero, so that -0.0 meets 0.0.
            word = bits[row, f] if bits[row, f] << np.uint64(1) else np.uint64(0)
            code = (code ^ word ^ (word >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            code ^= code >> np.uint64(32)
        at = int(code >> np.uint64(1)) & (len(table) - 1)
        while table[at] >= 0:
            other, f = firsts[table[at]], 0
            while f < d and x[row, f] == x[other, f]:
                f += 1
            if f == d:
                break
            at = (at + 1) & (len(table) - 1)
        if table[at] < 0:
            table[at], firsts[found] = found, row
            found += 1
        which[row] = table[at]
    return found
