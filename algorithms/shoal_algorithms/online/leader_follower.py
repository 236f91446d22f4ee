"""Leader-follower clustering (Duda, Hart and Stork, Pattern Classification, section 10.11)."""

import math

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.online.answers import Found
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.rows import advance, found, must_pause, pull, reach, tally
from shoal_algorithms.online.search import nearest
from shoal_algorithms.online.table import Table, inlined, lean

RATE_FLOOR = 1e-3  # so that an old centre can still follow drift


class LeaderFollower(Learner):
    """The nearest centre within the threshold follows a sample; otherwise the sample leads."""

    @property
    def threshold(self) -> float:
        return self.settings.threshold or float(np.sqrt(self.n_features))

    def learn(self, x: Floats, times: Floats, start: int, stop: int, found: Found) -> int:
        return _learn(self.table, self.threshold, x, times, start, stop, found)

    def predict(self, x: Floats, found: Found) -> None:
        _predict(self.table, self.threshold, x, found)


@inlined
def _is_novel(table: Table, threshold: float, row: int, far: float) -> bool:
    return row < 0 or (far > threshold and far > reach(table, row))


@lean
def _learn(
    table: Table, threshold: float, x: Floats, times: Floats, start: int, stop: int, out: Found
) -> int:
    rules = table.rules[0]
    for i in range(start, stop):
        advance(table, times[i])
        row, far = nearest(table, x[i])
        novel = _is_novel(table, threshold, row, far)
        leader = found(table, x[i]) if novel else -1
        if leader >= 0:
            row = leader
        else:
            weight = tally(table, row)
            if not (novel or rules["gated"]):
                share = rules["rate"] if rules["rate"] > 0 else max(1 / weight, RATE_FLOOR)
                pull(table, row, x[i], share)
        out.cluster[i] = table.rows[row]["cluster"]
        out.distance[i] = far if far < math.inf else 0.0
        out.novel[i] = novel
        if must_pause(table):
            return i + 1
    return stop


@lean
def _predict(table: Table, threshold: float, x: Floats, out: Found) -> None:
    for i in range(len(x)):
        row, far = nearest(table, x[i])
        out.cluster[i] = table.rows[row]["cluster"]
        out.distance[i] = far if far < math.inf else math.nan
        out.novel[i] = _is_novel(table, threshold, row, far)
