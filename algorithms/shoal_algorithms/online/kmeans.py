"""Sequential k-means (MacQueen, 1967), with forgetting."""

import math

from shoal_algorithms.arrays import Floats
from shoal_algorithms.online.answers import Found
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.rows import (
    advance,
    found,
    must_pause,
    note_distance,
    pull,
    reach,
    tally,
)
from shoal_algorithms.online.search import nearest
from shoal_algorithms.online.table import Table, lean

DEFAULT_K = 8


class KMeans(Learner):
    """The first k distinct samples seed the centres; then the nearest follows each sample."""

    def learn(self, x: Floats, times: Floats, start: int, stop: int, found: Found) -> int:
        k = self.settings.k or min(DEFAULT_K, self.settings.max_clusters)
        return _learn(self.table, k, x, times, start, stop, found)

    def predict(self, x: Floats, found: Found) -> None:
        _predict(self.table, x, found)


@lean
def _learn(
    table: Table, k: int, x: Floats, times: Floats, start: int, stop: int, out: Found
) -> int:
    rules = table.rules[0]
    for i in range(start, stop):
        advance(table, times[i])
        row, far = nearest(table, x[i])
        novel = row < 0 or far > reach(table, row)
        if novel and table.head[0]["size"] < k:
            row = found(table, x[i])
        else:
            weight = tally(table, row)
            note_distance(table, row, far)
            if not rules["gated"]:
                pull(table, row, x[i], rules["rate"] if rules["rate"] > 0 else 1 / weight)
        out.cluster[i] = table.rows[row]["cluster"]
        out.distance[i] = far if far < math.inf else 0.0
        out.novel[i] = novel
        if must_pause(table):
            return i + 1
    return stop


@lean
def _predict(table: Table, x: Floats, out: Found) -> None:
    for i in range(len(x)):
        row, far = nearest(table, x[i])
        out.cluster[i] = table.rows[row]["cluster"]
        out.distance[i] = far if far < math.inf else math.nan
        out.novel[i] = far > reach(table, row)
