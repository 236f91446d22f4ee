"""A Gaussian mixture learned by recursive Bayes (Duda, Hart and Stork, section 10.5).

Each component has a normal-inverse-gamma posterior per feature. A sample's true posterior is a
mixture over who produced it; that is collapsed back by matching moments. So an ambiguous sample
adds less certainty about a mean than its weight, and the stated uncertainty stays honest.
"""

import math

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.compiling import helper, inline, kernel
from shoal_algorithms.errors import Refused
from shoal_algorithms.native import Native
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.following import answer, is_novel, redirect, winner
from shoal_algorithms.online.learner import SPARE_ROWS, Learner
from shoal_algorithms.online.lifecycle import create_cluster
from shoal_algorithms.online.metrics import straight_distance
from shoal_algorithms.online.reseeding import UnitLearner, Units, heeds, seed
from shoal_algorithms.online.rows import TRACE, advance, must_pause, tally, weight_now
from shoal_algorithms.online.scaling import UNMEASURED, moments
from shoal_algorithms.online.search import moved
from shoal_algorithms.online.table import Arrays, Table, living, per_feature, pick, weights
from shoal_algorithms.settings import LearnerSettings
from shoal_algorithms.signal.clock import Ticks

PRIOR_SAMPLES = 3.0  # that the prior on a variance is worth
FIRST_GUESS = 0.1  # of a component's variance, as a share of the whole stream's
FLOOR = 0.02  # of the prior variance, so that a stuck reading cannot outvote all the others
VAGUE = 0.98  # the loss of a seed among known components, which may have produced that sample
NEGLIGIBLE = 1e-3  # a membership that teaches nothing
UNLIKELY = 40.0  # the log odds against a component at which its membership is 0
MOVES = 4  # ids for each component, after which only novel samples may move one
LEAST_CERTAINTY = 1e-6  # in samples, so that an empty component's mean has a finite variance
PRODUCT_RANGE = 1e150  # within which a product of variances is safe to multiply by another

# Columns of `table.extra`: the row's entry in `known` (0 for none), and for each feature the
# share of its weight that was lost to ambiguity.
SLOT, LOSS = 1, 2
PRIOR, HAS_MEAN, VARIANCE = range(3)  # columns of `known`, which are 0 where there is no value
WITHIN, OVERALL = range(2)


class State(Units):
    variances: Floats  # (2, d), WITHIN components and OVERALL
    known: Floats  # (1 + components with known values, VARIANCE + d)
    shares: Floats  # (max_rows,), scratch


@kernel
def _create_at(table: Table, mean: Floats) -> int:
    return create_cluster(table, mean)


@inline
def _belief(table: Table, state: State, row: int, weight: float, j: int) -> tuple[float, float]:
    """A component's variance in feature j, and the variance of its mean as a multiple of that."""
    held, weight = state.known[int(table.extra[row, SLOT])], weight * table.coverage[row, j]
    variance = held[VARIANCE + j]
    if variance == 0:
        scatter = weight * table.variance[row, j] + PRIOR_SAMPLES * state.variances[WITHIN, j]
        variance = scatter / (max(weight - 1, 0.0) + PRIOR_SAMPLES)
    certainty = max(weight * (1 - table.extra[row, LOSS + j]), LEAST_CERTAINTY)
    return variance, 0.0 if held[HAS_MEAN] else 1 / certainty


@inline(fastmath=True)
def _log_joint(table: Table, state: State, x: Floats, row: int, hopeless: float) -> float:
    """The log of a row's prior times its predictive density at x (d,), less a constant.

    It is -inf once the chi-square passes `hopeless`.
    """
    weight, slot = weight_now(table, row), int(table.extra[row, SLOT])
    floor = FLOOR if state.known[slot, VARIANCE] == 0 else 0.0
    product, logs, chi_square = 1.0, 0.0, 0.0
    for j in range(len(x)):
        if math.isnan(x[j]):
            continue
        variance, inflation = _belief(table, state, row, weight, j)
        variance = max(variance, floor * state.variances[WITHIN, j]) * (1 + inflation)
        variance = variance if table.coverage[row, j] else state.variances[OVERALL, j]
        chi_square += (x[j] - table.center[row, j]) ** 2 / variance
        if floor and chi_square > hopeless:
            return -math.inf
        product *= variance / state.variances[WITHIN, j]
        if not 1 / PRODUCT_RANGE < product < PRODUCT_RANGE:  # logarithms are slow, so take few
            product, logs = 1.0, logs + math.log(product)
    prior = state.known[slot, PRIOR] if state.known[slot, PRIOR] else weight + 1
    return float(math.log(prior / math.sqrt(product)) - (logs + chi_square) / 2)


@helper(fastmath=True)
def _posterior(table: Table, state: State, x: Floats, nearest: int, shares: Floats) -> int:
    """Fill `shares` with each row's probability for x (d,), and return the likeliest row."""
    size, best, hopeless = table.head[0]["size"], nearest, math.inf
    for step in range(size):
        # The nearest row goes first, as its score lets most others be given up early.
        row = nearest if step == 0 else step - (step <= nearest)
        if table.rows[nearest]["adopted"] and not table.rows[row]["adopted"]:
            shares[row] = -math.inf
        elif table.rows[nearest]["tile"]:
            # Tiles have too few samples for variances of their own, and the nearest one wins.
            width = table.rows[nearest]["mean_distance"] + 1e-100
            shares[row] = -len(x) * (straight_distance(table, x, row) / width) ** 2 / 2
        else:
            shares[row] = _log_joint(table, state, x, row, hopeless)
            best = row if shares[row] > shares[best] else best
            # Past this no prior, and no variance at its floor, can bring a row back.
            hopeless = 4 * UNLIKELY - 2 * shares[best] - len(x) * math.log(FLOOR)
    _softmax(shares[:size], best)
    return best


@inline(fastmath=True)
def _softmax(scores: Floats, best: int) -> None:
    """Turn logs into probabilities, in place. If none is finite, `best` takes all."""
    highest, total = scores[best], 0.0
    for row in range(len(scores)):
        scores[row] = math.exp(scores[row] - highest) if scores[row] - highest > -UNLIKELY else 0.0
        total += scores[row]
    if total == 0:
        scores[best] = total = 1.0
    for row in range(len(scores)):
        scores[row] /= total


@inline(fastmath=True)
def _update(table: Table, state: State, row: int, x: Floats, share: float) -> None:
    """Learn x (d,) with the probability `share` that this row produced it."""
    entry, before = table.rows[row], weight_now(table, row)
    after = before + share
    for j in range(len(x)):
        had = before * table.coverage[row, j]
        if math.isnan(x[j]):
            entry["gappy"] = True
            table.coverage[row, j] = max(had / after, min(table.coverage[row, j], TRACE))
            continue
        variance, inflation = _belief(table, state, row, before, j)
        gap, gain = x[j] - table.center[row, j], inflation / (1 + inflation)
        if table.coverage[row, j] == 0:
            table.center[row, j] = x[j]
        else:
            table.center[row, j] += share * gain * gap
            scatter = had * table.variance[row, j] + share * gap * gap * (1 - gain)
            table.variance[row, j] = scatter / (had + share)
            inflation += share * gain * ((1 - share) * gain * gap * gap / variance - inflation)
            if inflation > 0:
                table.extra[row, LOSS + j] = 1 - 1 / (inflation * (had + share))
        table.coverage[row, j] = (had + share) / after
    entry["weight"], entry["stamp"] = after, table.head[0]["clock"]
    moved(table, row)


@inline
def _take_free_slot(table: Table, state: State, row: int) -> None:
    """Give a new row the first known values, without a mean, that no other row has."""
    for slot in range(len(state.known) - 1, 0, -1):
        if state.known[slot, HAS_MEAN]:
            table.extra[row, LOSS:] = VAGUE
            continue
        free = True
        for other in range(table.head[0]["size"]):
            free &= table.extra[other, SLOT] != slot
        if free and not table.rules[0]["adopted"]:
            table.extra[row, SLOT] = slot


@inline
def _update_all(table: Table, state: State, likeliest: int, x: Floats, shares: Floats) -> None:
    """Each row learns x (d,) by its share, but a tile that wins takes all of it."""
    if table.rows[likeliest]["tile"]:
        shares[: table.head[0]["size"]] = 0
        shares[likeliest] = 1
    for row in range(table.head[0]["size"]):
        if shares[row] > NEGLIGIBLE:
            _update(table, state, row, x, shares[row])


@kernel
def _arrive(
    table: Table, state: State, x: Floats, ticks: Ticks, start: int, stop: int, out: Assignments
) -> int:
    trial, shares, k = state.trial, state.shares, state.k[0]
    if not table.head[0]["next_id"] and state.known[:, HAS_MEAN].sum():
        return start  # for the known means to be placed
    for i in range(start, stop):
        advance(table, ticks[i])
        nearest, distance = winner(table, x[i])
        novel = is_novel(table, 0.0, nearest, distance)
        # Squared error is not what a mixture lowers, so it gets only so many moves on its account.
        may_move = novel or table.head[0]["next_id"] < MOVES * k
        row = seed(table, trial, k, x[i], distance, novel) if may_move else -1
        if row >= 0:
            _take_free_slot(table, state, row)
        else:
            row = _posterior(table, state, x[i], nearest, shares)
            row = redirect(table, x[i], row, novel)
            weight, size = weight_now(table, row), table.head[0]["size"]
            tally(table, row)
            if row < size:
                table.rows[row]["weight"] = weight  # which each row gains by its share instead
                if heeds(table, k, nearest, distance, novel):
                    _update_all(table, state, row, x[i], shares)
        answer(table, out, i, row, distance, novel)
        if must_pause(table):
            return i + 1
    return stop


@kernel
def _classify(table: Table, state: State, x: Floats, out: Assignments, shares: Floats) -> None:
    """Replace each sample's nearest row by its likeliest. `shares` has n rows, or one to reuse."""
    for i in range(len(x)):
        at = min(i, len(shares) - 1)
        out.cluster[i] = _posterior(table, state, x[i], out.cluster[i], shares[at])


@kernel
def _center_variances(table: Table, state: State, out: Floats) -> None:
    for row in range(len(out)):
        for j in range(out.shape[1]):
            variance, inflation = _belief(table, state, row, weight_now(table, row), j)
            out[row, j] = variance * inflation


class Mixture(UnitLearner):
    """Every component learns from a sample, as far as it is likely to have produced it."""

    arrive = staticmethod(_arrive)
    state: State
    unsaved = "k", "known", "shares"

    def blank_state(self) -> State:
        units, known = super().blank_state(), _known_values(self.settings, self.n_features)
        k = np.array([len(known) - 1]) if len(known) > 1 else units.k
        shares = np.empty(self.settings.max_clusters + SPARE_ROWS)
        return State(k, units.trial, np.ones((2, self.n_features)), known, shares)

    def restored(self, saved: Arrays) -> Native:
        state = super().restored(saved)
        assert isinstance(state, State)
        if not np.isin(self.table.extra[:, SLOT], range(len(state.known))).all():
            raise Refused("its components do not match its settings")
        return state

    @staticmethod
    def extra_columns(n_features: int) -> int:
        return LOSS + n_features

    def carry_over(self, old: Learner, columns: Ints) -> None:
        assert isinstance(old, Mixture)
        super().carry_over(old, columns)
        self.state.variances[:] = pick(old.state.variances, columns, UNMEASURED**2)
        extra = old.table.extra
        self.table.extra[:] = np.hstack([extra[:, :LOSS], pick(extra[:, LOSS:], columns, 0.0)])

    def resume(self, ticks: Ticks, at: int, out: Assignments) -> int:
        """Give each known mean a cluster, before the first sample."""
        means = {slot: mean for slot, mean in enumerate(self.settings.means or (), 1) if mean}
        self.registry.make_room(len(means) + 1)
        for slot, mean in means.items():
            row = _create_at(self.table, np.array(mean))
            self.table.extra[row, SLOT] = slot
            entry = self.table.rows[row]
            entry["count"], entry["weight"], entry["pinned"] = 0, 0.0, True
        return at

    def locate(self, x: Floats, out: Assignments) -> None:
        super().locate(x, out)
        _classify(self.table, self.state, x, out, np.empty((1, len(self.table.rows))))

    def memberships(self, x: Floats) -> Floats:
        """The probability (n, rows in use) that each sample came from each prototype."""
        size = len(living(self.table))
        out, shares = Assignments.empty(len(x)), np.empty((len(x), size))
        if size:
            super().locate(x, out)
            _classify(self.table, self.state, x, out, shares)
        return shares

    def center_variances(self) -> Floats:
        """The variance (rows in use, d) of the estimate of each centre."""
        variances = np.empty((len(living(self.table)), self.n_features))
        _center_variances(self.table, self.state, variances)
        return variances

    def rescale(self) -> None:
        """Also take the prior on variances from the components at large (empirical Bayes)."""
        super().rescale()
        if self.table.rules["adopted"][0]:
            return
        weight = weights(self.table)
        overall = moments(self.table)[1] ** 2
        scatter = weight @ np.minimum(self.table.variance[: len(weight)], overall)
        within = (scatter + FIRST_GUESS * overall) / (np.maximum(weight - 1, 0).sum() + 1)
        self.state.variances[:] = within, overall
        if len(self.state.known) > 1:
            self._sort_slots(weight)

    def shift(self, x: Floats, row: int, share: float) -> None:
        if not self.state.known[int(self.table.extra[row, SLOT]), HAS_MEAN]:
            super().shift(x, row, share)

    def _sort_slots(self, weight: Floats) -> None:
        """Seeds come in any order: let two swap their known values if that fits both better."""
        slots = self.table.extra[:, SLOT]
        rows = np.flatnonzero((slots > 0) & (self.state.known[slots.astype(int), HAS_MEAN] == 0))
        rows = rows[rows < len(weight)]
        if len(rows) <= 1:
            return
        known = self.state.known[slots[rows].astype(int)]
        own = (self.table.variance[rows] + FLOOR * self.state.variances[WITHIN])[:, None]
        held = np.where(known[:, VARIANCE:] > 0, known[:, VARIANCE:], own)
        # fit[a, b] is the log-likelihood of row a under the known values of row b.
        fit = np.log(known[:, PRIOR] + 1e-300) - (np.log(held) + own / held).sum(axis=2) / 2
        fit *= weight[rows, None]
        for _ in rows:
            gain = fit + fit.T - fit.diagonal() - fit.diagonal()[:, None]
            a, b = np.unravel_index(gain.argmax(), gain.shape)
            if gain[a, b] < 1:
                break
            slots[rows[[a, b]]], fit[:, [a, b]] = slots[rows[[b, a]]], fit[:, [b, a]]


def _known_values(settings: LearnerSettings, d: int) -> Floats:
    """`State.known`, whose first row is for components of which nothing is known."""
    given = settings.priors or settings.means or settings.variances or ()
    known = np.zeros((len(given) + 1, VARIANCE + d))
    if settings.priors:
        known[1:, PRIOR] = np.array(settings.priors) / sum(settings.priors)
    for slot, mean in enumerate(settings.means or (), 1):
        if mean is not None and d:
            per_feature("a mean", mean, d)  # refuses one of another length
            known[slot, HAS_MEAN] = True
    for slot, variance in enumerate(settings.variances or (), 1):
        if isinstance(variance, float):
            known[slot, VARIANCE:] = variance
        elif variance is not None and d:
            known[slot, VARIANCE:] = per_feature("a variance", variance, d)
    return known
