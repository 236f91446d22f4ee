"""Whether samples are in time order, or come as if shuffled."""

import math

from shoal_algorithms.arrays import Floats
from shoal_algorithms.compiling import kernel
from shoal_algorithms.moments import updated_moments

ALIKE = 0.5  # the correlation of a reading with the one before it that shows time order


@kernel
def is_ordered(rows: Floats) -> bool:
    """Whether some reading is clearly like the one before it (von Neumann, 1941).

    The rows (n, d) must be clean, since a counter is in order whatever the other readings do.
    """
    for j in range(rows.shape[1]):
        count, pairs, mean, variance, successive = 0, 0, 0.0, 0.0, 0.0
        for i in range(len(rows)):
            if math.isnan(rows[i, j]):
                continue
            count += 1
            mean, variance = updated_moments(mean, variance, rows[i, j], 1 / count)
            if i and not math.isnan(rows[i - 1, j]):
                pairs, successive = pairs + 1, successive + (rows[i, j] - rows[i - 1, j]) ** 2
        if pairs and successive / pairs < 2 * variance * (1 - ALIKE - 1 / math.sqrt(pairs)):
            return True
    return False
