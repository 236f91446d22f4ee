"""The online step: which regime each row is in, and whether it fits none.

At each scale the latest window goes to the regime that it favours. A window that has leapt away
from that regime is novel. A run of those goes to a regime that fits it, or asks for a new one.
"""

import math
from typing import NamedTuple

from shoal_algorithms.compiling import helper, inline, kernel, seldom
from shoal_algorithms.online.regimes.constants import (
    FAR,
    FAR_EARLY,
    FAR_WINDOW,
    FEWEST_SAMPLES,
    HOPS,
    MAJOR,
    MARGIN,
    RUN,
    SETTLED,
)
from shoal_algorithms.online.regimes.profiles import (
    abrupt_misfit,
    describe,
    deviance,
    leapt_gap,
    log_ratio,
    misfit,
    squared_z,
    window_ends,
)
from shoal_algorithms.online.regimes.slots import slot_at
from shoal_algorithms.online.regimes.state import NONE, SINGLE, State
from shoal_algorithms.online.regimes.windows import hop_of
from shoal_algorithms.online.table import Table


class Step(NamedTuple):
    """What a row showed. Its regime is that of `state.progress`."""

    fitted: int  # the scales below this one have a new window that is of the regime
    novel: bool
    lag: int  # rows since the stay began, if that was noticed only now
    birth: int  # the scale at which a run fits no regime, or NONE


@helper
def follow(table: Table, state: State) -> Step:
    """Take the latest row of the memory."""
    progress, fitted, novel = state.progress[0], 0, False
    progress["age"] += 1
    for scale in range(len(state.scales)):
        if not window_ends(state, scale, progress["age"]):
            break
        describe(state, scale, progress["stored"], state.features)
        rival = favourite(table, state, scale, 0.0 if scale == SINGLE else MARGIN)
        if rival != progress["slot"]:
            if scale != SINGLE:
                return _move(state, rival, _since_change(state, scale, 1))
            run = state.scales[scale]["run"]  # which goes on, whichever regime is nearest
            enter(state, rival, 0)
            state.scales[scale]["run"] = run
        if _has_leapt(state, scale):
            novel = True
            state.scales[scale]["run"] += 1
            if _is_long(state, scale):
                return _end_run(table, state, scale)
        else:
            state.scales[scale]["run"] = 0
            if not novel:  # a longer window holds the novel one, so it is not learned
                fitted += 1
    return Step(fitted, novel, 0, NONE)


@helper
def favourite(table: Table, state: State, scale: int, margin: float) -> int:
    """The regime that the latest window favours by a margin, or else the present one."""
    best: int = state.progress[0]["slot"]
    if best == NONE:
        best = _likeliest(table, state)
    for row in range(table.head[0]["size"]):
        rival = slot_at(table, row)
        favoured = rival not in (NONE, best) and log_ratio(state, best, rival, scale) > margin
        if favoured and (scale == SINGLE or _fits(state, rival, scale)):
            best = rival
    return best


@inline
def _fits(state: State, rival: int, scale: int) -> bool:
    _describe_before(state, scale)
    return abrupt_misfit(state, rival, scale) < limit(scale)


@helper
def _likeliest(table: Table, state: State) -> int:
    best, least = NONE, math.inf
    for row in range(table.head[0]["size"]):
        slot = slot_at(table, row)
        own = math.inf if slot == NONE else deviance(state, slot)
        if own < least:
            best, least = slot, own
    return best


@inline
def limit(scale: int) -> float:
    return FAR if scale == SINGLE else FAR_WINDOW


@inline
def _has_leapt(state: State, scale: int) -> bool:
    """Whether the latest window is far from the regime, and got there abruptly."""
    progress, entry = state.progress[0], state.scales[scale]
    if progress["slot"] == NONE:
        return scale == SINGLE
    if not misfit(state, progress["slot"], scale) > limit(scale):
        return False
    _describe_before(state, scale)
    has_before = scale == SINGLE or progress["stored"] >= 2 * entry["length"]
    return has_before and still_far(state, scale)


@helper
def _describe_before(state: State, scale: int) -> None:
    """Describe the window before the latest, unless a run has begun and keeps the one before it."""
    stored, entry = state.progress[0]["stored"], state.scales[scale]
    if entry["run"]:
        return
    follows = stored >= 2 * entry["length"] and state.marks[stored - entry["length"]]["follows"]
    describe(state, scale, stored - entry["length"] if follows else 0, state.before)


@kernel
def still_far(state: State, scale: int) -> bool:
    return abrupt_misfit(state, state.progress[0]["slot"], scale) > limit(scale)


@inline
def _is_long(state: State, scale: int) -> bool:
    """Whether a run is more than a spike, or samples in passing, could make."""
    progress, run = state.progress[0], state.scales[scale]["run"]
    if scale != SINGLE:
        return bool(run > HOPS)  # its first and last windows share no sample
    if progress["slot"] == NONE:
        return bool(run >= RUN or progress["rows"] <= RUN)
    if progress["context"]:
        return False  # one sample says nothing of a waveform
    if progress["rows"] == FEWEST_SAMPLES + 1:  # so early, it is as likely the rule as a spike
        return abrupt_misfit(state, progress["slot"], scale) > FAR_EARLY
    return bool(run >= RUN and _is_major(state) and _has_settled(state))


@seldom
def _is_major(state: State) -> bool:
    """Whether a reading is off by much of its range. A minor step is left to the windows."""
    means = state.profiles[state.progress[0]["slot"], 0]
    for j in range(len(state.readings)):
        gap = abs(state.features[0, j] - means[j]["mean"])
        far = squared_z(state, state.progress[0]["slot"], SINGLE, SINGLE, j, gap) > FAR**2
        if far and gap > MAJOR * state.readings[j]["span"]:
            return True
    return False


@seldom
def _has_settled(state: State) -> bool:
    """Whether the readings that leapt have moved little in the later half of the run."""
    slot, last = state.progress[0]["slot"], state.progress[0]["stored"] - 1
    middle = max(last - max(state.scales[0]["run"] // 2, RUN - 1), 0)
    moved = leapt = 0.0
    for j in range(len(state.readings)):
        leap = abs(state.features[0, j] - state.before[0, j])  # NaN if nothing came before
        gap = leapt_gap(state, slot, SINGLE, j)
        step = state.samples[last, j] - state.samples[middle, j]
        if squared_z(state, slot, SINGLE, SINGLE, j, gap) > FAR**2 and not math.isnan(step):
            leapt += squared_z(state, slot, SINGLE, SINGLE, j, leap if leap > 0 else gap)
            moved += squared_z(state, slot, SINGLE, SINGLE, j, step)
    return moved <= SETTLED**2 * leapt


@seldom
def _end_run(table: Table, state: State, scale: int) -> Step:
    """Go to the regime that fits best. Even one sample must fit it as well as a window would."""
    lag = _since_change(state, scale, state.scales[scale]["run"])
    best, least = NONE, FAR_WINDOW
    for row in range(table.head[0]["size"]):
        slot = slot_at(table, row)
        own = math.inf if slot == NONE else abrupt_misfit(state, slot, scale)
        if own < least:
            best, least = slot, own
    return Step(scale, True, lag, scale) if best == NONE else _move(state, best, lag)


@inline
def _since_change(state: State, scale: int, run: int) -> int:
    """Rows since a change that so many windows have shown. It is half way through the first."""
    length, progress = state.scales[scale]["length"], state.progress[0]
    lag = (run - 1) * hop_of(length) + length // 2
    whole_stay = progress["age"] == length + (run - 1) * hop_of(length)
    if scale != SINGLE and whole_stay:
        lag = progress["age"] - 1
    return int(min(lag, progress["stored"] - 1))


@inline
def _move(state: State, slot: int, lag: int) -> Step:
    enter(state, slot, lag)
    return Step(0, False, lag, NONE)


@kernel
def enter(state: State, slot: int, lag: int) -> None:
    """Go to a regime whose stay began `lag` rows before the latest."""
    progress = state.progress[0]
    progress["slot"], progress["age"] = slot, lag + 1
    for i in range(progress["stored"] - 1 - lag, progress["stored"]):
        state.marks[i]["slot"] = slot
    for scale in range(len(state.scales)):
        state.scales[scale]["run"] = 0
