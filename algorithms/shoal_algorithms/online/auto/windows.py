"""Windows of recent readings, and how far one is from a regime's.

A window is described by each reading's level, and by its activity: the log of its mean size in
each octave of a filter bank. Long windows add how peaked each octave is.
"""

import math

from shoal_algorithms.arrays import Floats
from shoal_algorithms.compiling import helper, inline
from shoal_algorithms.online.auto.constants import (
    FAINT,
    LEAST_ACTIVITY,
    LEAST_LEVEL,
    PRIOR,
    WANDER,
)
from shoal_algorithms.online.auto.readings import ROUNDING, TINY, least_variance, surplus
from shoal_algorithms.online.auto.state import BLOCKS, SPANS, State

FIRST_GUESS = 0.15  # of the variance of log activity


@helper
def empty(state: State) -> None:
    """Start the windows anew."""
    run, block = state.run[0], state.sums[0, BLOCKS]
    run["filled"] = 0
    for span in range(SPANS):
        run["blocks"][span] = run["strikes"][span] = 0
    for j in range(len(state.row)):
        for band in range(len(state.filters)):
            state.filters[band, j] = math.nan
        for f in range(len(block)):
            block[f, j] = 0.0


@inline
def add(state: State, j: int, value: float) -> None:
    """Add a reading to the open block."""
    block, bands, rate = state.sums[0, BLOCKS], len(state.filters), 1.0
    block[0, j] += 1
    block[1, j] += value
    for band in range(bands):
        if math.isnan(state.filters[band, j]):
            state.filters[band, j] = value
        detail = value - state.filters[band, j]
        state.filters[band, j] += rate * detail
        value, rate = state.filters[band, j], rate / 2
        block[2 + band, j] += abs(detail)
        if len(block) > 2 + bands:
            block[2 + bands + band, j] += detail * detail


@inline
def close_block(state: State, span: int) -> bool:
    """File the open block of a span, and say whether it has a whole window.

    That window is then the open block of the next span, and is described in `state.window`.
    """
    run, sums = state.run[0], state.sums[span]
    place = run["blocks"][span] % BLOCKS
    run["blocks"][span] += 1
    for f in range(sums.shape[1]):
        for j in range(sums.shape[2]):
            sums[place, f, j], sums[BLOCKS, f, j] = sums[BLOCKS, f, j], 0.0
    if run["blocks"][span] < BLOCKS:
        return False
    means, bands = state.window[0], len(state.filters)
    least = LEAST_ACTIVITY**2 * (16 / (run["block"] * BLOCKS**span)) ** (2 / 3)
    for j in range(sums.shape[2]):
        count, reading = 0.0, state.readings[j]
        for f in range(sums.shape[1]):
            total = sums[0, f, j] + sums[1, f, j] + sums[2, f, j] + sums[3, f, j]
            if span + 1 < SPANS:
                state.sums[span + 1, BLOCKS, f, j] = total
            if f:
                means[f - 1, j] = total / count if count and not reading["counter"] else math.nan
            else:
                count = total
        rounding = ROUNDING * reading["step"] ** 2
        faint = FAINT * math.sqrt(reading["variance"]) + math.sqrt(rounding) + TINY
        reading["faint"] = math.log(faint)
        state.window[1, 0, j] = least_variance(state, j) + rounding / 4
        for f in range(1, len(means)):
            if f <= bands:
                means[f, j], state.window[1, f, j] = math.log(means[f, j] + faint), least
            else:
                peak = math.log(math.sqrt(means[f, j]) + faint) - means[f - bands, j]
                means[f, j], state.window[1, f, j] = peak, least / 4
    return True


@inline
def pool(state: State) -> None:
    """Bring up to date the variances that all regimes share, and how far each reading wanders.

    A span that has had few windows is taken to vary as much as the one below it. A reading
    wanders as far as averaging it over the longest span leaves its variance, unless it is one
    that keeps leaping from regime to regime.
    """
    features = state.window.shape[1]
    for j in range(len(state.row)):
        reading = state.readings[j]
        white = reading["jitter"] / 2  # the part of its variance that averages out
        for f in range(features):
            below = FIRST_GUESS if f else max(reading["within"] - white, reading["within"] / 8)
            for span in range(SPANS):
                count, measured = state.pooled[span, 0, j], state.pooled[span, 1 + f, j]
                below = (PRIOR / 2 * below + count * measured) / (PRIOR / 2 + count)
                state.pooled[span, 1 + features + f, j] = below
        left = state.pooled[SPANS - 1, 1 + features, j] / (reading["within"] + TINY)
        leaps = reading["leaps"] / (PRIOR * reading["variance"] + TINY)
        reading["wander"] = min(left, 1.0) ** 4 / (1 + leaps * leaps)


@inline
def _usual(state: State, profile: Floats, f: int, j: int) -> float:
    """A regime's mean of a feature. Activity that was learned may since have become faint."""
    least = state.readings[j]["faint"] if 0 < f <= len(state.filters) else -math.inf
    return float(max(profile[1 + f, j], least))


@inline
def _widened(state: State, f: int, j: int, variance: float, noise: float) -> float:
    """With the least variance that matters. `noise` is the variance of single readings."""
    least = state.window[1, f, j] + (0.0 if f else LEAST_LEVEL**2 * noise)
    return float(
        (variance + least) * (1 + (WANDER / 2 if f else WANDER) * state.readings[j]["wander"])
    )


@inline
def window_excess(state: State, slot: int, span: int, noise: Floats) -> float:
    """How far the latest window is from those of a regime, or NaN if that has had none."""
    profile, pooled, features = state.profiles[slot, span], state.pooled[span], len(state.window[0])
    total, used = 0.0, 0
    for j in range(len(state.row)):
        n = profile[0, j]
        if n and not math.isnan(state.window[0, 0, j]):
            used += features
            for f in range(features):
                at = 1 + features + f
                own = (PRIOR * pooled[at, j] + n * profile[at, j]) / (PRIOR + n) * (1 + PRIOR / n)
                gap = state.window[0, f, j] - _usual(state, profile, f, j)
                total += surplus(gap * gap, _widened(state, f, j, own, noise[j]))
    return math.sqrt(max(total, 0.0) / math.sqrt(used)) if used else math.nan


@inline
def learn_window(state: State, slot: int, span: int, most: float) -> None:
    """Average the latest window into a regime's, of which at most `most` count."""
    profile, pooled, features = state.profiles[slot, span], state.pooled[span], len(state.window[0])
    for j in range(len(state.row)):
        if math.isnan(state.window[0, 0, j]):
            continue
        known = profile[0, j] >= 1
        profile[0, j] = min(profile[0, j] + 1 / BLOCKS, most)  # the windows overlap
        pooled[0, j] += known / BLOCKS
        share = 1 / BLOCKS / profile[0, j]
        for f in range(features):
            gap, at = state.window[0, f, j] - profile[1 + f, j], 1 + features + f
            profile[1 + f, j] += share * gap
            profile[at, j] = (1 - share) * (profile[at, j] + share * gap * gap)
            if known:
                pooled[1 + f, j] += (gap * gap - pooled[1 + f, j]) / BLOCKS / pooled[0, j]


@helper
def are_alike(state: State, a: int, b: int, noise: Floats) -> bool:
    """Whether two regimes have windows in common, and no span tells them apart."""
    features, shared = len(state.window[0]), False
    for span in range(SPANS):
        first, second, total = state.profiles[a, span], state.profiles[b, span], 0.0
        for j in range(len(state.row)):
            n, m = first[0, j], second[0, j]
            if n and m and not state.readings[j]["counter"]:
                shared = True
                for f in range(features):
                    gap = _usual(state, first, f, j) - _usual(state, second, f, j)
                    at = 1 + features + f
                    both = 2 * PRIOR * state.pooled[span, at, j] + n * first[at, j]
                    both = (both + m * second[at, j]) / (2 * PRIOR + n + m)
                    total += surplus(gap * gap, _widened(state, f, j, both, noise[j]))
        if total > 0:
            return False
    return shared


@helper
def join_profiles(state: State, keep: int, gone: int) -> None:
    features = len(state.window[0])
    for span in range(SPANS):
        first, second = state.profiles[keep, span], state.profiles[gone, span]
        for j in range(len(state.row)):
            first[0, j] += second[0, j]
            share = second[0, j] / (first[0, j] + TINY)
            for f in range(features):
                gap, at = second[1 + f, j] - first[1 + f, j], 1 + features + f
                first[1 + f, j] += share * gap
                within = (1 - share) * (first[at, j] + share * gap * gap)
                first[at, j] = within + share * second[at, j]
