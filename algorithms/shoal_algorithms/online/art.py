"""Fuzzy ART with complement coding (Carpenter, Grossberg and Rosen, 1991).

A complement-coded weight is a box, and its choice and match values depend only on the lengths of
the box's sides. Boxes are kept in raw units, so they mean the same when the bounds widen.

While every reading has been 0 or 1, only the ones count, as in ART1: with their zeros counted as
well, sparse patterns that have nothing in common would match.

Noise in many features soon fills a box, and then recruits a category for every other sample. So
with neither vigilance nor bounds given, a sample close to a category's centre resonates too.
"""

import math

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.compiling import inline, kernel
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.following import answer, place, redirect
from shoal_algorithms.online.learner import Learner, cover
from shoal_algorithms.online.lifecycle import create_cluster
from shoal_algorithms.online.metrics import distance as row_distance
from shoal_algorithms.online.rows import advance, must_pause, novelty_radius, pull, tally
from shoal_algorithms.online.scaling import UNMEASURED, moments, robust_range
from shoal_algorithms.online.search import ADOPTED, ALL, nearest_among
from shoal_algorithms.online.table import NOBODY, Table, per_feature, pick
from shoal_algorithms.online.threshold import Reach, ThresholdLearner
from shoal_algorithms.settings import LearnerSettings
from shoal_algorithms.signal.clock import Ticks

DEFAULT_VIGILANCE = 0.75
CHOICE = 1e-3  # alpha: near zero, so that of two boxes around a sample the smaller wins
ROUNDING = 1e-12  # so that a match equal to the vigilance passes
DEVIATIONS = 4.0  # that a feature's range is taken to span while it is new

# A row of `table.extra` is the low corner (d) and the high corner (d).
# A corner is NaN where the category has had no reading.


class State(Reach):
    inverse_range: Floats  # (d,)
    binary: Bools  # (1,), whether every reading has been 0 or 1
    declared: Floats  # (d, 2), the low and high bound of each feature; empty if they are learned
    vigilance: Floats  # (1,)


@inline(fastmath=True)
def _compare_patterns(box: Floats, x: Floats) -> tuple[float, float]:
    """ART1's choice and match values of x (d,), over the features that it and the category have."""
    sample_ones = category_ones = common = 0.0
    for j in range(len(x)):
        known = x[j] + box[j] > -math.inf  # neither is NaN, in a form that vectorises
        sample_ones += x[j] if known else 0.0
        category_ones += max(box[j], 0.0) if known else 0.0
        common += x[j] * max(box[j], 0.0) if known else 0.0
    choice = common / (1 + category_ones)
    if sample_ones == 0:
        return choice, 1.0 if category_ones == 0 else 0.0
    return choice, common / sample_ones


@inline(fastmath=True)
def _compare_box(box: Floats, x: Floats, inverse_range: Floats) -> tuple[float, float]:
    """Fuzzy ART's: |x and w| over alpha + |w|, and over |x|, for complement-coded x and w."""
    d = len(x)
    low, high = box[:d], box[d : 2 * d]
    sample_norm = category_norm = common = 0.0
    for j in range(d):
        known = x[j] + low[j] > -math.inf
        side = (high[j] - low[j]) * inverse_range[j]
        stretched = (max(high[j], x[j]) - min(low[j], x[j])) * inverse_range[j]
        sample_norm += 1.0 if known else 0.0
        category_norm += 1 - min(side, 1.0) if known else 0.0
        common += 1 - min(stretched, 1.0) if known else 0.0
    return common / (CHOICE + category_norm), common / max(sample_norm, 1.0)


@kernel
def _stretch(box: Floats, x: Floats, rate: float) -> None:
    d = len(x)
    for j in range(d):
        low, high = box[j], box[d + j]
        if math.isnan(low):
            box[j] = box[d + j] = x[j]
        else:
            box[j] = x[j] + (1 - rate) * (low - x[j]) if x[j] < low else low
            box[d + j] = x[j] + (1 - rate) * (high - x[j]) if x[j] > high else high


@inline
def _resonant(table: Table, state: State, binary: bool, x: Floats) -> int:
    """The row that takes x (d,), or -1. What a refit has shaped is not a box, and goes first."""
    if table.rules[0]["adopted"]:
        row, distance = nearest_among(table, x, NOBODY, ADOPTED)
        if row >= 0 and distance <= novelty_radius(table, row):
            return row
    best, highest, inverse_range = -1, -1.0, state.inverse_range
    for row in range(table.head[0]["size"]):
        box = table.extra[row]
        choice, match = _compare_patterns(box, x) if binary else _compare_box(box, x, inverse_range)
        if choice > highest and match + ROUNDING >= state.vigilance[0]:
            best, highest = row, choice
    return best


@inline
def _is_binary(x: Floats) -> bool:
    binary = True
    for value in x:
        binary &= value == 0 or value == 1 or math.isnan(value)
    return binary


@inline
def _search(table: Table, state: State, binary: bool, x: Floats) -> tuple[int, float, bool, bool]:
    """The row for x (d,), its distance, whether x fits no category, and whether x is novel."""
    row, outside = _resonant(table, state, binary, x), False
    for j in range(len(state.declared)):
        if x[j] < state.declared[j, 0] or x[j] > state.declared[j, 1]:
            outside = True
            # One reading can lower a match by only 1/d, however far out it is.
            if row >= 0 and abs(x[j] - table.center[row, j]) * state.inverse_range[j] > 1:
                row = -1
    if row >= 0:
        return row, row_distance(table, x, row), False, outside
    row, distance = nearest_among(table, x, NOBODY, ALL)
    unmatched = binary or not distance < state.threshold[0]
    return row, distance, unmatched, unmatched or outside


@kernel
def _locate(table: Table, state: State, x: Floats, out: Assignments) -> None:
    for i in range(len(x)):
        binary = state.binary[0] and _is_binary(x[i])
        row, distance, _, novel = _search(table, state, binary, x[i])
        place(out, i, row, distance, novel)


@kernel
def _arrive(
    table: Table, state: State, x: Floats, ticks: Ticks, start: int, stop: int, out: Assignments
) -> int:
    rules, d = table.rules[0], x.shape[1]
    for i in range(start, stop):
        state.binary[0] = state.binary[0] and _is_binary(x[i])
        row, distance, unmatched, novel = _search(table, state, state.binary[0], x[i])
        advance(table, ticks[i])
        row = redirect(table, x[i], row, novel)
        recruit = create_cluster(table, x[i]) if unmatched else -1
        if recruit >= 0:
            row = recruit
            for j in range(d):
                table.extra[row, j] = table.extra[row, d + j] = x[i, j]
        else:
            weight = tally(table, row)
            if row < table.head[0]["size"] and not (unmatched or rules["gated"]):
                pull(table, row, x[i], 1 / weight)
                _stretch(table.extra[row], x[i], rules["rate"] if rules["rate"] > 0 else 1.0)
        answer(table, out, i, row, distance, novel)
        if must_pause(table):
            return i + 1
    return stop


class Art(ThresholdLearner):
    """The best choice among the categories that pass the vigilance learns, or a new one does."""

    arrive = staticmethod(_arrive)
    state: State
    unsaved = "declared", "vigilance"

    def blank_state(self) -> State:
        d, given = self.n_features, self.settings.bounds
        bounds = np.array(given or (0.0, 1.0))
        if bounds.ndim > 1:  # a pair for each feature
            bounds = per_feature("bounds", bounds, d) if d else bounds[:0]
        return State(
            threshold=np.zeros(1),
            inverse_range=np.ones(d) / (bounds[..., 1] - bounds[..., 0]),
            binary=np.array([(bounds == (0, 1)).all()]),
            declared=np.broadcast_to(bounds, (d, 2)).copy() if given else np.empty((0, 2)),
            vigilance=np.zeros(1),
        )

    @staticmethod
    def extra_columns(n_features: int) -> int:
        return 2 * n_features

    def configure(self, settings: LearnerSettings) -> None:
        super().configure(settings)
        given = settings.vigilance
        self.state.vigilance[0] = DEFAULT_VIGILANCE if given is None else given

    def carry_over(self, old: Learner, columns: Ints) -> None:
        assert isinstance(old, Art)
        super().carry_over(old, columns)
        self.state.binary[:] = old.state.binary
        if self.settings.bounds is None:
            self.state.inverse_range[:] = pick(old.state.inverse_range, columns, 1 / UNMEASURED)
        corners = np.split(old.table.extra, 2, axis=1)
        self.table.extra[:] = np.hstack([pick(corner, columns, np.nan) for corner in corners])

    def locate(self, x: Floats, out: Assignments) -> None:
        _locate(self.table, self.state, x, out)

    def rescale(self) -> None:
        super().rescale()
        table = self.table
        if self.settings.bounds is None:
            extent = robust_range(table.reservoir)
            if table.added.any():
                extent = np.where(table.added, DEVIATIONS * moments(table)[1], extent)
            self.state.inverse_range[:] = 1 / extent

    def adopt(self, x: Floats, clusters: Ints, budget: int) -> None:
        """Each row's box is the one around its members."""
        rows = cover(self, x, clusters, budget)
        members = np.flatnonzero(rows >= 0)
        order = members[np.argsort(rows[members])]
        filled, starts = np.unique(rows[order], return_index=True)
        corners = np.fmin.reduceat(x[order], starts), np.fmax.reduceat(x[order], starts)
        self.table.extra[filled] = np.hstack(corners)

    def shift(self, x: Floats, row: int, share: float) -> None:
        super().shift(x, row, share)
        if share > 0 and self.settings.critic == "gated":
            _stretch(self.table.extra[row], x, self.settings.rate or 1.0)
