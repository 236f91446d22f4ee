"""Sequential k-means (MacQueen, 1967), and competitive learning, which is its twin on a sphere.

For the latter see Duda, Hart and Stork, Pattern Classification, section 10.11.
"""

import math

from shoal_algorithms.arrays import Floats
from shoal_algorithms.compiling import inline, kernel
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.following import answer, is_novel, redirect, winner
from shoal_algorithms.online.reseeding import UnitLearner, Units, heeds, seed
from shoal_algorithms.online.rows import advance, must_pause, pull, tally
from shoal_algorithms.online.table import LIFTED, Table
from shoal_algorithms.settings import LearnerSettings
from shoal_algorithms.signal.clock import Ticks


@inline(fastmath=True)
def _share_on_sphere(table: Table, row: int, x: Floats, weight: float) -> float:
    """The pull that equals adding rate times the sample to the unit, and renormalising."""
    unit = sample = 1.0
    for j in range(len(x)):
        center = table.center[row, j]
        value = center if math.isnan(x[j]) else x[j]
        unit += ((center - table.location[j]) * table.inverse_scale[j]) ** 2
        sample += ((value - table.location[j]) * table.inverse_scale[j]) ** 2
    rate = table.rules[0]["rate"]
    inertia = 1 / rate if rate > 0 else weight - 1
    return float(1 / (1 + inertia * math.sqrt(sample / unit)))


@kernel
def _arrive(
    table: Table,
    state: Units,
    x: Floats,
    ticks: Ticks,
    start: int,
    stop: int,
    out: Assignments,
) -> int:
    rules, trial, k = table.rules[0], state.trial, state.k[0]
    for i in range(start, stop):
        advance(table, ticks[i])
        row, distance = winner(table, x[i])
        novel = is_novel(table, 0.0, row, distance)
        taker = redirect(table, x[i], row, novel)
        seeded = seed(table, trial, k, x[i], distance, novel) if taker == row else -1
        if seeded >= 0:
            row = seeded
        elif taker != row:
            row = taker
            tally(table, row)
        else:
            weight = tally(table, row)
            share = rules["rate"] if rules["rate"] > 0 else 1 / weight
            if rules["metric"] == LIFTED:
                share = _share_on_sphere(table, row, x[i], weight)
            if heeds(table, k, row, distance, novel):
                pull(table, row, x[i], share)
        answer(table, out, i, row, distance, novel)
        if must_pause(table):
            return i + 1
    return stop


class KMeans(UnitLearner):
    """The first k distinct samples seed the centres; then the nearest follows each sample."""

    arrive = staticmethod(_arrive)


class Competitive(KMeans):
    """Samples and units get a leading 1 and unit length, and the largest dot product wins.

    A unit is kept as the point in raw units that it is the direction of.
    """

    def configure(self, settings: LearnerSettings) -> None:
        super().configure(settings)
        self.table.rules["metric"] = LIFTED
