"""The online step's answer: the likeliest row for a sample, and whether the sample fits it."""

import math
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import TINY, Floats, Singles
from shoal_algorithms.compiling import helper, inline, kernel
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.clusters import ESTABLISHED
from shoal_algorithms.online.density.constants import (
    CHANCE,
    DIMENSIONS,
    NEGLIGIBLE,
    ORDINARY,
    PRIOR,
    YOUTH,
)
from shoal_algorithms.online.density.gaussians import LAST_RANK, named, ranked, write_costs
from shoal_algorithms.online.density.space import FARTHEST
from shoal_algorithms.online.density.state import ADOPTED, State, is_fitted, slot_of
from shoal_algorithms.online.following import place
from shoal_algorithms.online.metrics import straight_distance
from shoal_algorithms.online.table import Table
from shoal_algorithms.online.tiling import nearest_adopted
from shoal_algorithms.simd import WIDTH, add_product, broadcast, load, maximum, minimum, store


class Choice(NamedTuple):
    row: int  # -1 if the table has none
    z: float
    square: float  # the squared Mahalanobis distance, or NaN if no component chose
    rival: int  # the runner-up
    lead: float  # over it, in log likelihood


@kernel
def locate(table: Table, state: State, x: Floats, out: Assignments) -> None:
    """Give each sample of x (n, d) a row."""
    for i in range(len(x)):
        choice = choose(table, state, x[i])
        row = max(choice.row, 0)  # there is none if no row that a refit made has its readings
        novel = choice.z > state.progress[0]["limit"]
        place(out, i, row, straight_distance(table, x[i], row), novel)


@helper
def choose(table: Table, state: State, x: Floats) -> Choice:
    """A refit's row that holds x (d,), else the likeliest component, else the likeliest row."""
    tile, radii = nearest_adopted(table, x)
    if radii < math.inf:
        return Choice(tile, state.progress[0]["limit"] * radii, math.nan, tile, math.inf)
    choice = _likeliest_component(table, state, x)
    born_since_fit = state.progress[0]["slots"] > 1 + len(state.components)
    if choice.row >= 0 and not born_since_fit:
        return choice
    row = _likeliest_row(table, state, x, choice.row)
    if row < 0:
        return Choice(tile, math.inf, math.nan, tile, math.inf)
    if row == choice.row:
        return choice
    return Choice(row, z_score(table, state, x, row), math.nan, row, math.inf)


@inline
def _likeliest_component(table: Table, state: State, x: Floats) -> Choice:
    """By full covariances, which need every reading: with a gap, the row is -1."""
    point, row, rival = state.point[: state.progress[0]["dimensions"]], -1, -1
    project(state, x, state.origin)
    if len(point) and not math.isnan(point[0]):
        row, rival = _likeliest_two(table, state, point)
    if row < 0:
        return Choice(-1, math.inf, math.nan, -1, math.inf)
    own, other = slot_of(table, row) - 1, slot_of(table, rival) - 1
    square = np.float64(state.costs[own] - state.forms[0, own])
    lead = (state.costs[other] - state.costs[own]) / 2
    return Choice(row, z_score(table, state, x, row), square, rival, lead)


@inline
def _likeliest_two(table: Table, state: State, point: Singles) -> tuple[int, int]:
    """The rows of the likeliest component of a point (p,) and of the runner-up, or -1.

    Most samples cost far less than the `ceiling`, so the first try gives up on components that
    reach it. A runner-up that far behind gets no share.
    """
    bound = state.progress[0]["ceiling"]
    while True:
        write_costs(state.forms, point, bound + 2 * NEGLIGIBLE, state.costs)
        best = second = LAST_RANK
        for row in range(table.head[0]["size"]):
            slot = slot_of(table, row)
            if is_fitted(state, slot):
                best, second = ranked(best, second, state.costs[slot - 1], row)
        if best == LAST_RANK:
            return -1, -1
        if not state.costs[slot_of(table, named(best)) - 1] > bound:
            return named(best), named(best if second == LAST_RANK else second)
        bound = math.inf


@helper
def project(state: State, x: Floats, about: Floats) -> None:
    """Make `state.point` the way from `about` to x in the mixture's space: NaN if x has a gap."""
    for j in range(len(x)):
        state.gap[j] = x[j] - about[j]
    project_vector(state, state.gap)


@inline
def project_vector(state: State, vector: Floats | Singles) -> None:
    for first in range(0, state.progress[0]["dimensions"], WIDTH):
        total = broadcast(0.0)
        for j in range(len(vector)):
            column = load(state.basis, j * DIMENSIONS + first)
            total = add_product(total, column, broadcast(np.float64(vector[j])))
        clipped = maximum(broadcast(-FARTHEST), minimum(broadcast(FARTHEST), total))  # NaN stays
        store(state.point, first, clipped)


@helper
def _likeliest_row(table: Table, state: State, x: Floats, chosen: int) -> int:
    """By each feature's own variance. A component that was `chosen` stands for all components."""
    best, least, limit = -1, math.inf, state.progress[0]["limit"]
    for row in range(table.head[0]["size"]):
        slot = slot_of(table, row)
        if slot == ADOPTED:
            continue
        # Only a row that is younger than the fit, and not far from x, can take it from `chosen`.
        challenges = chosen >= 0 and row != chosen
        if challenges and (is_fitted(state, slot) or z_score(table, state, x, row) > 2 * limit):
            continue
        cost = 0.0
        for j in range(len(x)):
            if not math.isnan(x[j]):
                known = is_known(table, row, j)
                spread = variance(table, state, row, j) if known else table.inverse_scale[j] ** -2
                square = (x[j] - table.center[row, j]) ** 2 / spread if known else ORDINARY
                cost += math.log(spread) + square
        if cost < least or best < 0:
            best, least = row, cost
    return best


@inline(fastmath=True)
def z_score(table: Table, state: State, x: Floats, row: int) -> float:
    """How far x is from a row: near 0 for its own, and about z for one reading off by z.

    Readings that agree add nothing, so that one which does not is seen among hundreds.
    """
    total = used = 0.0
    for j in range(len(x)):
        square = (x[j] - table.center[row, j]) ** 2 / variance(table, state, row, j)
        known = (square >= 0) & is_known(table, row, j)
        total += max(square - ORDINARY, 0.0) - CHANCE if known else 0.0
        used += 1.0 if known else 0.0
    return math.sqrt(total / math.sqrt(math.sqrt(used))) if total > 0 else 0.0


@inline
def is_known(table: Table, row: int, j: int) -> bool:
    """Whether a row has had reading j in most of its samples, or else in enough."""
    share = table.coverage[row, j]
    return bool((2 * share > 1) | (share * table.rows[row]["count"] >= ESTABLISHED))


@inline(fastmath=True)
def variance(table: Table, state: State, row: int, j: int) -> float:
    """Of the next reading j about a row's centre. A young row borrows from the others."""
    n = max(table.rows[row]["count"] * table.coverage[row, j], 1.0)
    own = n * table.variance[row, j] + PRIOR * state.pooled[j]
    inflation = 1 + (YOUTH / (state.progress[0]["rows"] + 1.0)) ** 2
    return float((own * (n + 2) / (n * (n + PRIOR)) + state.floor[j] + TINY) * inflation)
