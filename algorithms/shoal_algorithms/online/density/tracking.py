"""Components follow drift, each with a position and a velocity, as in an alpha-beta filter.

The gain is zero until the recent residuals sum to more than chance explains. The component then
moves by their mean, and they start again. So the faster the drift, the shorter the window.
"""

import math

from shoal_algorithms.compiling import helper, inline
from shoal_algorithms.online.density.constants import (
    AT_REST,
    BLOCK,
    DOUBT,
    FRICTION,
    INERTIA,
    OVERDUE,
    PLAY,
    SIGNIFICANT,
    TRACKING,
)
from shoal_algorithms.online.density.gaussians import move_to, squared_length
from shoal_algorithms.online.density.scoring import project, project_vector
from shoal_algorithms.online.density.state import IGNORED, State, hasten, put_off, slot_of
from shoal_algorithms.online.table import Table


@inline(fastmath=True)
def track(table: Table, state: State, row: int) -> None:
    """Take `state.row` as a sample of the component in that row."""
    k = slot_of(table, row) - 1
    component, now = state.components[k], state.progress[0]["rows"]
    waited, component["latest"] = now - component["latest"], now
    if waited > OVERDUE * component["interval"]:
        component["mass"] = AT_REST
        for j in range(len(state.row)):
            state.residuals[k, j] = 0.0
            state.velocities[k, j] *= DOUBT  # or it would run on where there are no samples
    for j in range(len(state.row)):
        gap = state.row[j] - table.center[row, j]
        state.residuals[k, j] += 0.0 if math.isnan(gap) or not table.coverage[row, j] else gap
    component["mass"] += 1
    component["steps"] += 1
    if component["steps"] % BLOCK == 0:
        _move(table, state, row, k)
        _carry_along(table, state, row, k)


@helper(fastmath=True)
def _move(table: Table, state: State, row: int, k: int) -> None:
    """Move component k by its velocity, and by its mean residual if that is significant."""
    component, residual, velocity = state.components[k], state.residuals[k], state.velocities[k]
    mass, p = component["mass"], state.progress[0]["dimensions"]
    project_vector(state, residual)
    # The variance of a fading sum, and what the error of the centre adds to it.
    chance = mass * (1 - mass / TRACKING / 2) + mass * mass / component["count"]
    # A short window makes a long move, so it has to be surer.
    errors = SIGNIFICANT + math.log(TRACKING / mass) / 2
    critical = p + errors * (math.sqrt(2 * p) + 1)  # of a chi-square with p degrees of freedom
    drifted = squared_length(state.forms, k, state.point[:p]) > chance * critical
    keep = 0.0 if drifted else 1 - BLOCK / TRACKING
    for j in range(len(residual)):
        correction = residual[j] / mass if drifted else 0.0
        velocity[j] = FRICTION * velocity[j] + INERTIA * correction / (mass + BLOCK)
        table.center[row, j] += correction + BLOCK * velocity[j]
        residual[j] *= keep
    component["mass"] *= keep


@helper(fastmath=True)
def _carry_along(table: Table, state: State, row: int, k: int) -> None:
    """The mean follows the centre at once, and the remembered samples some way behind.

    With that slack, a component that only jitters leaves them where they were.
    """
    center, anchor = table.center[row], state.anchors[k + 1]
    point = state.point[: state.progress[0]["dimensions"]]
    project(state, center, state.origin)
    move_to(state.forms, k, point)
    project(state, center, anchor)
    lag = math.sqrt(squared_length(state.forms, k, point))
    if lag <= PLAY:
        return
    for j in range(len(center)):
        if state.floor[j] < IGNORED:  # or a counter would no longer be seen to rise
            anchor[j] += (center[j] - anchor[j]) * (1 - PLAY / lag)
    if state.components[k]["joined"]:  # its cluster may be coming apart, which no misfit shows
        hasten(state)
    put_off(state)  # which would merge clusters that are only passing each other
