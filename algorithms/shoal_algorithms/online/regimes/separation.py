"""How far apart the profiles of two regimes are."""

import itertools

import numpy as np

from shoal_algorithms.arrays import TINY, Floats
from shoal_algorithms.online.regimes.constants import (
    DISTINCT,
    HOPS,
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
    """Whether a regime is parted from another, in windows that its stays outlast.

    One that the stream keeps passing through is only a phase of a movement, however narrow.
    """
    own = state.marks["slot"][: state.progress["stored"][0]] == slot
    visits, scales = np.count_nonzero(np.diff(own, prepend=False) & own), state.scales
    lengths = np.repeat(scales["length"], scales["end"] - scales["first"])
    gaps = separations(state, slot, other) * (state.readings["telling"] != NEVER)
    lasting = TRIAL * np.maximum(lengths, HOPS) * visits <= np.count_nonzero(own)
    limits = np.where(lengths > 1, state.progress["tolerance"][0] ** 2, DISTINCT)
    return bool((gaps.max(axis=1) > limits)[lasting].any())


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
