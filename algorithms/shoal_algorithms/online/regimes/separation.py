"""How far apart the profiles of two regimes are."""

import itertools

import numpy as np

from shoal_algorithms.arrays import TINY, Floats
from shoal_algorithms.online.regimes.constants import (
    DISTINCT,
    LASTING,
    MOST_REGIMES,
    RAW_BONUS,
    RUN,
    TRIAL,
)
from shoal_algorithms.online.regimes.state import NEVER, State
from shoal_algorithms.online.regimes.windows import noise_floors


def separations(state: State, first: int, second: int) -> Floats:
    """For each feature (f, d), the gap between two regimes over the sum of their deviations."""
    pair = state.profiles[[first, second]]
    span = state.readings["span"]
    floors = np.vstack([noise_floors(length, span) for length in state.scales["length"].tolist()])
    deviations = np.sqrt(pair["variance"] + floors**2 + TINY).sum(axis=0)
    gaps = np.abs(pair["mean"][0] - pair["mean"][1]) / deviations
    return np.where((pair["count"] >= RUN).all(axis=0), gaps, 0.0)


def is_distinct(state: State, slot: int, other: int) -> bool:
    """Whether a regime is parted from another: in all levels together, or in one window feature.

    One that the stream keeps passing through may be only a phase of a movement, however narrow.
    So short stays need a wider gap, and windows count only if the stays outlast them.
    """
    own, scales = state.marks["slot"][: state.progress["stored"][0]] == slot, state.scales
    stay = np.count_nonzero(own) / np.count_nonzero(np.diff(own, prepend=False) & own)
    gaps = separations(state, slot, other) * (state.readings["telling"] != NEVER)
    levels = np.sqrt(np.maximum(gaps[0] ** 2 - 1, 0).sum())  # levels that overlap add nothing
    if levels * min(stay / LASTING, 1) > DISTINCT:
        return True
    lengths = np.repeat(scales["length"], scales["end"] - scales["first"])
    outlasted = (lengths > 1) & (TRIAL * lengths <= stay)
    return bool((gaps[outlasted] > state.progress["tolerance"][0] ** 2).any())


def find_telling(state: State, first_slot: int = 0) -> None:
    """For regimes that no tree has cut: mark the reading that best tells each two apart."""
    telling, scales = state.readings["telling"], state.scales
    counts = state.profiles["count"][first_slot:, 0].sum(axis=1)
    largest = first_slot + np.argsort(-counts, kind="stable")[:MOST_REGIMES]
    for first, second in itertools.combinations(largest.tolist(), 2):
        gaps = separations(state, first, second)
        gaps[0] *= RAW_BONUS
        feature, reading = np.unravel_index(gaps.argmax(), gaps.shape)
        scale = np.searchsorted(scales["end"], feature, "right")
        telling[reading] = min(telling[reading], scale)
