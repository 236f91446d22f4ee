"""How far apart the profiles of two regimes are."""

import numpy as np

from shoal_algorithms.arrays import TINY, Floats, Ints
from shoal_algorithms.online.regimes.constants import (
    DISTINCT,
    FAR,
    FEWEST_SAMPLES,
    LASTING,
    MOST_REGIMES,
    RAW_BONUS,
    TRIAL,
)
from shoal_algorithms.online.regimes.state import NEVER, State
from shoal_algorithms.online.regimes.windows import noise_floors


def _floors(state: State) -> Floats:
    """The least difference (f, d) that counts."""
    span = state.readings["span"]
    return np.vstack([noise_floors(length, span) for length in state.scales["length"].tolist()])


def _deviations(state: State, slots: Ints) -> Floats:
    """Those (k, f, d) of some regimes, at least the noise. Infinite where too few were seen."""
    profiles = state.profiles[slots]
    deviations = np.sqrt(profiles["variance"] + _floors(state) ** 2 + TINY)
    return np.where(profiles["count"] >= FEWEST_SAMPLES, deviations, np.inf)


def _gaps(means: Floats, deviations: Floats) -> Floats:
    """From the first of k regimes to the others (k - 1, f, d), in the sum of their deviations."""
    gaps: Floats = np.abs(means[1:] - means[0]) / (deviations[1:] + deviations[0])
    return gaps


def is_distinct(state: State, slot: int, others: Ints) -> bool:
    """Whether a regime is parted from each other: in all levels together, or in a window feature.

    One that the stream keeps passing through may be only a phase of a movement, however narrow.
    So short stays need a wider gap, and windows count only if the stays outlast them.
    """
    own, scales = state.marks["slot"][: state.progress["stored"][0]] == slot, state.scales
    stay = np.count_nonzero(own) / np.count_nonzero(np.diff(own, prepend=False) & own)
    slots = np.append(slot, others)
    gaps = _gaps(state.profiles["mean"][slots], _deviations(state, slots))
    gaps *= state.readings["telling"] != NEVER
    beyond = np.maximum(gaps[:, 0] ** 2 - 1, 0)  # under 1 they overlap, and add nothing
    by_levels = np.sqrt(beyond.sum(axis=1)) * min(stay / LASTING, 1) > DISTINCT
    lengths = np.repeat(scales["length"], scales["end"] - scales["first"])
    outlasted = (lengths > 1) & (TRIAL * lengths <= stay)
    least = state.progress["tolerance"][0] ** 2  # which rises fast beside a strong distinction
    by_windows = (gaps[:, outlasted] > least).any(axis=(1, 2))
    return bool((by_levels | by_windows).all())


def matching(state: State, slot: int, others: Ints) -> Ints:
    """The others that match a regime in every feature that it has seen.

    Means and deviations may differ by the noise floor and `FAR` standard errors.
    """
    own, theirs = state.profiles[slot], state.profiles[others]
    deviations = np.sqrt(theirs["variance"])
    gaps = np.maximum(abs(theirs["mean"] - own["mean"]), abs(deviations - np.sqrt(own["variance"])))
    errors = FAR * deviations / np.sqrt(np.maximum(own["count"], 1))
    matches = (gaps <= _floors(state) + errors) & (theirs["count"] > 0)
    alike: Ints = others[(matches | (own["count"] == 0)).all(axis=(1, 2))]
    return alike


def find_telling(state: State, first_slot: int = 0) -> None:
    """For regimes that no tree has cut: mark the reading that best tells each two apart."""
    telling = state.readings["telling"]
    counts = state.profiles["count"][first_slot:, 0].sum(axis=1)
    largest = first_slot + np.argsort(-counts, kind="stable")[:MOST_REGIMES]
    means, deviations = state.profiles["mean"][largest], _deviations(state, largest)
    for first in range(len(largest) - 1):
        gaps = _gaps(means[first:], deviations[first:])
        gaps[:, 0] *= RAW_BONUS
        features, readings = np.divmod(gaps.reshape(len(gaps), -1).argmax(axis=1), len(telling))
        np.minimum.at(telling, readings, np.searchsorted(state.scales["end"], features, "right"))
