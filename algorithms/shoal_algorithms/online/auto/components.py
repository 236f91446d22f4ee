"""Samples that interleave: each goes to the likeliest Gaussian, and the Gaussians follow drift."""

import math

from shoal_algorithms.compiling import inline
from shoal_algorithms.online.auto.constants import TRACKING, UNUSUAL
from shoal_algorithms.online.auto.readings import closest, excess
from shoal_algorithms.online.auto.state import State, slot_of
from shoal_algorithms.online.table import Table

NEGLIGIBLE = 4.0  # in log likelihood


@inline(fastmath=True)
def choose(table: Table, state: State, chance: float) -> tuple[int, float, int]:
    """The likeliest row for `state.row`, its excess there, and the row that is to learn from it.

    That is the runner-up as often as the runner-up is right, by `chance` from 0 to 1. Always
    taking the winner would pull overlapping components apart.
    """
    point, size = state.point[0], table.head[0]["size"]
    for a in range(len(point)):
        total = 0.0
        for j in range(len(state.row)):
            total += state.basis[a, j] * (state.row[j] - state.origin[j])
        point[a] = total
    best = second = -1
    top = runner_up = -math.inf
    nearest = 0
    for k in range(len(state.gaps)):
        total = 0.0
        for a in range(len(point)):
            total += (point[a] - state.means[k, a]) ** 2
        state.gaps[k] = total
        nearest = k if total < state.gaps[nearest] else nearest
    # The nearest sets a bar, under which most others lie by their distance alone.
    bar = _score(state, nearest) - NEGLIGIBLE if len(state.gaps) else math.nan
    for row in range(0 if math.isnan(bar) else size):
        k = slot_of(table, row) - 1
        if 0 <= k < len(state.gaps):
            component = state.components[k]
            if component["height"] - component["sharpness"] * state.gaps[k] / 2 < bar:
                continue
            score = bar + NEGLIGIBLE if k == nearest else _score(state, k)
            if score > top:
                best, top, second, runner_up = row, score, best, top
            elif score > runner_up:
                second, runner_up = row, score
    far = excess(table, state, best) if best >= 0 else math.inf
    if far > UNUSUAL:  # it has gaps, or is of a cluster that is younger than the fit, or of none
        other, nearer = closest(table, state)
        if best < 0 or (nearer < far and slot_of(table, other) > len(state.components)):
            return other, nearer, other
        return best, nearer if nearer < UNUSUAL else far, best
    doubtful = top - runner_up < NEGLIGIBLE and chance * (1 + math.exp(top - runner_up)) < 1
    return best, far, second if doubtful else best


@inline(fastmath=True)
def _score(state: State, k: int) -> float:
    """The log likelihood, up to a constant. It leaves the whitened residual in `state.point`."""
    total = 0.0
    for a in range(state.point.shape[1]):
        white = 0.0
        for b in range(state.point.shape[1]):
            white += state.whiteners[k, a, b] * (state.point[0, b] - state.means[k, b])
        state.point[1, a] = white
        total += white * white
    return float(state.components[k]["height"] - total / 2)


@inline(fastmath=True)
def track(table: Table, state: State, row: int) -> None:
    """Move a component by as much of its recent mean residual as chance cannot explain."""
    slot, p = slot_of(table, row), state.point.shape[1]
    if slot > len(state.components) or math.isnan(state.point[0, 0]):
        return
    component, pull, keep = state.components[slot - 1], state.pulls[slot - 1], 1 - 1 / TRACKING
    length = math.sqrt(2 * (component["height"] - _score(state, slot - 1)))
    weight, squares = min(1.0, (math.sqrt(p) + 2) / length), 0.0
    for a in range(p):
        pull[a] = keep * pull[a] + weight * state.point[1, a]
        squares += pull[a] * pull[a]
    for j in range(len(state.row)):
        pull[p + j] = keep * pull[p + j] + weight * (state.row[j] - state.anchors[slot, j])
    mass = component["mass"] = keep * component["mass"] + 1
    chance = mass * (1 - mass / TRACKING / 2) + mass * mass / component["count"]
    limit = chance * (p + 3 * math.sqrt(2 * p) + 3)
    if squares <= limit:
        return
    share = 1 - math.sqrt(limit / squares)
    state.run[0]["drift"] += share * math.sqrt(squares) / mass * component["share"]
    for j in range(len(state.row)):
        shift = share * pull[p + j] / mass
        state.anchors[slot, j] += shift
        table.center[row, j] += shift
        for a in range(p):
            state.means[slot - 1, a] += state.basis[a, j] * shift
    for a in range(len(pull)):
        pull[a] *= 1 - share
