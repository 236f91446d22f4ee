"""`auto` chooses between two learners by one test: do the remembered samples interleave?

They do if they form several clusters, and neither a reading nor the cluster is like the one before
it. Then `density` answers. Otherwise `regimes` does, and every stream starts with it.
"""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.imputation import fill_missing
from shoal_algorithms.online.clusters import ESTABLISHED
from shoal_algorithms.online.density.learner import Density
from shoal_algorithms.online.density.search import find_clusters
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.regimes.learner import Regimes
from shoal_algorithms.signal.order import ALIKE, is_ordered
from shoal_algorithms.signal.readings import cleaned, measure
from shoal_algorithms.signal.rounding import dither

FIRST_CHOICE = 24  # samples
YOUNG = 768  # samples until which the test is made twice as often, and one cluster is borne
FEWEST = 12  # remembered samples, under which there is no test
LONGEST_WAIT = 2**14  # samples between tests
RARELY = 0.15  # switches for each sample, under which the other clusters are only outliers
FEW_LEVELS = 8  # equally common ones, or as many as repeat that often
SEARCHED = 512  # of the latest samples, in which clusters are looked for


def next_choice(seen: int) -> int:
    """The first count of samples past `seen` at which the test is made: 24, 36, 48, 72, ..."""
    if seen >= LONGEST_WAIT:
        return (seen // LONGEST_WAIT + 1) * LONGEST_WAIT
    doubled = FIRST_CHOICE << (seen // FIRST_CHOICE).bit_length()
    between = doubled * 3 // 4
    return min(between if FIRST_CHOICE <= seen < between < YOUNG else doubled, LONGEST_WAIT)


def choose(learner: Learner) -> Learner:
    """The learner that goes on: this one, or the other, which then has its clusters."""
    assert isinstance(learner, Regimes | Density)
    x, clusters = learner.remembered()
    if len(x) < FEWEST or learner.settings.context:
        return learner
    if isinstance(learner, Regimes):
        if _come_in_runs(clusters) or not _hold_mixed_clusters(x, learner.settings.k):
            return learner
        (density := Density(learner.settings, learner.registry)).take_over(x, clusters)
        return density
    lone = learner.registry.seen >= YOUNG and not _interleave(clusters)
    if not (lone or _come_in_runs(clusters) or is_ordered(cleaned(x[-SEARCHED:])[0])):
        return learner
    # Its memory is thinned and moved along with drift, which would mislead windows.
    (regimes := Regimes(learner.settings, learner.registry)).take_over()
    return regimes


def _switching(clusters: Ints) -> float:
    """How often the cluster changes, as a share of that after a shuffle.

    That is 1 less the clusters' autocorrelation. For one cluster and a few outliers it is NaN, so
    that they neither interleave nor come in runs.
    """
    counts = np.unique(clusters, return_counts=True)[1]
    shuffled = len(clusters) - counts @ counts / len(clusters)
    return np.count_nonzero(np.diff(clusters)) / shuffled if shuffled >= ESTABLISHED else np.nan


def _interleave(clusters: Ints) -> bool:
    return _switching(clusters) > 1 - ALIKE and np.mean(np.diff(clusters) != 0) > RARELY


def _come_in_runs(clusters: Ints) -> bool:
    return _switching(clusters) <= 1 - ALIKE


def _hold_mixed_clusters(x: Floats, k: int | None) -> bool:
    """Judged by the latest samples, in which neither a counter nor a gauge's steps make any."""
    rows, span = cleaned(x)
    if is_ordered(rows):
        return False
    rng = np.random.default_rng(0)
    rows = fill_missing(rows[-SEARCHED:], np.where(span > 0, span, 1.0), rng)[0]
    steps = np.maximum(measure(rows)[0], [_widest_step(values) for values in rows.T])
    return _interleave(find_clusters(dither(rows, steps, rng), k))


def _widest_step(values: Floats) -> float:
    """Of a reading that has few levels, or else 0.

    An idle machine's gauge flickers among a few. If they are exact states, `regimes` parts them.
    """
    levels, counts = np.unique(values, return_counts=True)
    few = FEW_LEVELS * (counts @ counts) > len(values) ** 2
    return float(np.diff(levels[counts > 1]).max(initial=0)) if few else 0.0
